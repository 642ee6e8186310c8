// Files one picture as an example of a class.
//
//   fileButtons({ camera, region, event: record.id })

import { act, button, form, problemLine, showProblem, submitButton } from "../shared/actions.js";
import { send } from "../shared/api.js";
import { clipped, el, fill, show } from "../shared/dom.js";
import { field, textInput } from "../shared/fields.js";
import { getTeaching, quoted } from "./teaching.js";

/** @typedef {{id: string, label: string, was: string | null, undo: string | null}} Filed */

/** @param {Filed} filed */
export function filedText({ label, was }) {
  if (was === label) return `It is filed under ${quoted(label)} already.`;
  if (was) return `Moved from ${quoted(was)} to ${quoted(label)}.`;
  return `Filed under ${quoted(label)}.`;
}

/**
 * A field for a new class, with its button.
 * @param {string} verb
 * @param {(label: string) => Promise<unknown>} file
 */
export function newClassForm(verb, file) {
  const name = textInput({ name: "new class" });
  async function submit() {
    await file(name.value);
    name.value = "";
  }
  const row = el(
    "div",
    { className: "new-class" },
    field("New class", name),
    submitButton(verb, ""),
  );
  return form(submit, row);
}

/**
 * @param {string} label
 * @param {() => unknown} work
 */
export function classButton(label, work) {
  const control = button(clipped(label), work);
  control.name = `file ${label}`;
  control.ariaLabel = `File under ${label}`;
  return control;
}

/**
 * A button for each class of the region, and a field for a new one. It tells the outcome itself,
 * since a toast would lie behind a dialog.
 * @param {{camera: string, region: string, event: string}} picture `event` is its id.
 */
export function fileButtons({ camera, region, event }) {
  const buttons = el("div", { className: "row wrap" });
  const outcome = el("div", { className: "row outcome", role: "status" });
  const problem = problemLine();
  const whole = el("div", { className: "stack filing changes" });

  async function load() {
    const labels = (await getTeaching({ camera, region })).classes.map(({ label }) => label);
    show(buttons, labels, () =>
      labels.map((label) => classButton(label, () => act(whole, () => file(label, true), problem))),
    );
  }
  const reload = () => load().catch((error) => showProblem(problem, error));

  /** @param {string} label */
  async function file(label, isKnown = false) {
    fill(outcome);
    fill(problem);
    /** @type {Filed} */
    const filed = await send("POST", "page/examples", {
      camera,
      region,
      event,
      label,
      is_known: isKnown,
    }).finally(reload);
    const { undo } = filed;
    const takeBack = undo && button("Undo", () => act(whole, () => unfile(undo), problem));
    fill(outcome, el("p", {}, `${filedText(filed)} The model learns it when you teach.`), takeBack);
  }

  /** @param {string} token */
  async function unfile(token) {
    await send("POST", "page/undo", { token });
    fill(outcome, el("p", {}, "Undone."));
    await reload();
  }

  const title = el("h3", {}, "File it as an example of");
  whole.append(title, buttons, newClassForm("File it", file), outcome, problem);
  reload();
  return whole;
}
