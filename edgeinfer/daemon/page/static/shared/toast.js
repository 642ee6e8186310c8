// A short message at the foot of the page, which stays over a change of screen.
//
//   toastDone("“gate” is deleted.", await send("DELETE", ...), reload)    // offers Undo if it can

import { ApiError, send } from "./api.js";
import { byId, el, icon } from "./dom.js";
import { onRecovery } from "./site.js";

const BRIEF_MS = 5000;
const UNDO_MS = 60_000;
const MOST = 3;

/**
 * @param {string} text
 * @param {string} className
 * @param {import("./dom.js").Child} [control]
 */
function add(text, className, control) {
  const toasts = byId("toasts");
  const close = el("button", { ariaLabel: "Dismiss", className: "plain" }, icon("close"));
  const toast = el("div", { className }, el("p", {}, text), control, close);
  close.onclick = () => toast.remove();
  // A message is overtaken by the next one, but the chance to undo is not.
  for (const old of toasts.querySelectorAll(".toast:not(.undoable)")) old.remove();
  if (toasts.childElementCount >= MOST) toasts.firstElementChild?.remove();
  toasts.append(toast);
  return toast;
}

/**
 * @param {string} text
 * @param {{undo?: string} | null} [answer] The daemon's answer to the change.
 * @param {() => unknown} [onUndone]
 */
export function toastDone(text, answer, onUndone) {
  const token = answer?.undo;
  const undo = el("button", {}, "Undo");
  const toast = token ? add(text, "toast undoable", undo) : add(text, "toast");
  setTimeout(() => toast.remove(), token ? UNDO_MS : BRIEF_MS);
  undo.onclick = async () => {
    undo.disabled = true;
    try {
      await send("POST", "page/undo", { token });
    } catch (error) {
      undo.disabled = false;
      return toastProblem(/** @type {ApiError} */ (error));
    }
    toast.remove();
    toastDone("Undone.");
    await onUndone?.();
  };
}

/**
 * It stays until it is dismissed, another message comes, or a lost daemon is back.
 * @param {Error} error
 */
export function toastProblem(error) {
  const toast = add(error.message, "toast failed");
  if (error instanceof ApiError && error.isLost) onRecovery(() => toast.remove());
}
