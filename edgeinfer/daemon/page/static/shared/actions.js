// What the user does: it happens once however often it is clicked, and a failure is told.
//
//   button("Delete", async () => toastDone("Deleted.", await send(...)), "danger changes")
//   form(async () => { await send(...); }, field("Name", name), submitButton("Save"))
//
// A button's failure goes into a toast, and a form's under its fields. Throw a `UserError` to
// refuse bad input in the same way.

import { ApiError } from "./api.js";
import { el, write } from "./dom.js";
import { onRecovery } from "./site.js";
import { toastProblem } from "./toast.js";

export class UserError extends Error {}

/** The second click of a double click may land on another button, which has moved there. */
export function ignoreDoubleClicks() {
  /** @param {MouseEvent} event */
  function ignore(event) {
    if (event.detail < 2 || !(event.target instanceof Element)) return;
    if (!event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  }
  addEventListener("click", ignore, { capture: true });
}

/**
 * Runs `work`, unless `control` is still busy with the last. It is not disabled meanwhile, since
 * that would take the focus from it.
 * @param {HTMLElement} control
 * @param {() => unknown} work
 * @param {HTMLElement} [problem] A `problemLine`, to use in place of a toast.
 */
export async function act(control, work, problem) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  if (problem) write(problem, "");
  try {
    await work();
  } catch (error) {
    if (problem?.isConnected) showProblem(problem, error);
    else toastProblem(forUser(error));
  } finally {
    control.ariaBusy = null;
  }
}

/** @param {unknown} error */
function forUser(error) {
  if (error instanceof ApiError || error instanceof UserError) return error;
  reportError(error);
  return new Error("The page has a fault, so this may not be done. Reload it and check.");
}

/** It takes no room while it is empty. */
export const problemLine = () => el("p", { className: "problem", role: "alert" });

/**
 * Shows an error. One that comes from a lost daemon goes when the daemon is back.
 * @param {HTMLElement} problem
 * @param {unknown} error
 */
export function showProblem(problem, error) {
  const { message } = forUser(error);
  write(problem, message);
  if (error instanceof ApiError && error.isLost) {
    onRecovery(() => problem.textContent === message && write(problem, ""));
  }
}

/**
 * @param {import("./dom.js").Child | import("./dom.js").Child[]} label
 * @param {() => unknown} work
 * @param {string} className "primary", "plain" or "danger", and "changes" if a lock hides it.
 */
export function button(label, work, className = "") {
  const control = el("button", { type: "button", className }, ...[label].flat());
  control.onclick = () => act(control, work);
  return control;
}

/** @param {string} label */
export const submitButton = (label, className = "primary") => el("button", { className }, label);

/**
 * The browser's own checks are off, so that `work` can refuse in plain words that stay in sight.
 * @param {() => unknown} work
 * @param {import("./dom.js").Child[]} children The last is the button, or a row of buttons.
 */
export function form(work, ...children) {
  const problem = problemLine();
  const parts = children.toSpliced(-1, 0, problem);
  const element = el("form", { className: "stack", noValidate: true }, ...parts);
  element.onsubmit = (event) => {
    event.preventDefault();
    act(element, work, problem);
  };
  return element;
}
