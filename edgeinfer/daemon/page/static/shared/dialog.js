// Modal dialogs. The browser keeps the focus inside, closes them on Escape and gives the focus back.
//
//   if (await confirm("Remove “yard”?", "Its history stays.", "Remove")) ...
//   await formDialog("Rename", "Rename", () => send(...), field("Name", name));
//   openDialog("yard at 14:02", image).classList.add("wide");

import { form, submitButton } from "./actions.js";
import { el, icon } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function openDialog(title, ...children) {
  const close = el("button", { ariaLabel: "Close", className: "plain" }, icon("close"));
  const top = el("div", { className: "heading" }, el("h2", {}, title), close);
  const dialog = el("dialog", { ariaLabel: title }, top, ...children);
  close.onclick = () => dialog.close();
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  dialog.querySelector("input")?.focus();
  return dialog;
}

/**
 * Stays open and shows the error if `work` fails. Resolves to whether it was done.
 * @param {string} title
 * @param {string} verb The button's label.
 * @param {() => unknown} work
 * @param {Child[]} children
 * @returns {Promise<boolean>}
 */
export function formDialog(title, verb, work, ...children) {
  async function submit() {
    await work();
    dialog.close("done");
  }
  const cancel = el("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = el("div", { className: "row end" }, cancel, submitButton(verb));
  const dialog = openDialog(title, form(submit, ...children, buttons));
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "done"));
  });
}

/**
 * @param {string} title
 * @param {string} text
 * @param {string} verb
 */
export const confirm = (title, text, verb) => formDialog(title, verb, () => {}, el("p", {}, text));
