// A region's classes with their examples, and the dialog that changes one.

import { button, form, submitButton } from "../shared/actions.js";
import { address } from "../shared/api.js";
import { openDialog } from "../shared/dialog.js";
import { clipped, el, icon, plural } from "../shared/dom.js";
import { field, select, textInput } from "../shared/fields.js";
import { quoted } from "./teaching.js";

/** @typedef {import("./teaching.js").Class} Class */
/** @typedef {import("./teaching.js").Suspect} Suspect */
/** @typedef {import("./teaching.js").Teaching} Teaching */
/** @typedef {import("./index.js").Panel} Panel */

const CONSEQUENCES =
  "The model in use keeps its classes until you teach again. Home Assistant and webhooks then get the new names, so change any automation that uses an old one. If you chose a class for the binary sensor, that follows a rename. The history keeps the old names.";

/**
 * @param {Panel} panel
 * @param {Teaching} teaching
 * @param {Class} one
 * @param {Suspect[]} suspects
 */
export function classRow(panel, teaching, one, suspects) {
  const { label, examples } = one;
  const { fewest } = teaching;
  const count = examples.length < fewest ? `${examples.length} of ${fewest}` : `${examples.length}`;
  const add = button("Add this view", () => panel.addView(label, true), "changes");
  add.ariaLabel = `Add this view to ${label}`;
  add.name = `add ${label}`;
  const edit = button("Edit", () => editClass(panel, one), "plain changes");
  edit.ariaLabel = `Edit the class ${label}`;
  edit.name = `edit ${label}`;
  const name = el(
    "h3",
    { className: "row" },
    clipped(label),
    el("span", { className: "badge count" }, count),
  );

  /** @param {string} id */
  const suspectOf = (id) => suspects.find((suspect) => suspect.id === id);
  const newestFirst = examples.toReversed();
  const ordered = [...newestFirst.filter(suspectOf), ...newestFirst.filter((id) => !suspectOf(id))];
  const pictures = ordered.map((id) => example(panel, label, id, suspectOf(id)));
  return el(
    "li",
    {},
    el("div", { className: "row" }, name, edit, add),
    el(
      "ul",
      { className: "examples", tabIndex: 0, ariaLabel: `Examples of ${label}` },
      ...pictures,
    ),
  );
}

/**
 * @param {Panel} panel
 * @param {string} label
 * @param {string} id
 * @param {Suspect} [suspect]
 */
function example(panel, label, id, suspect) {
  const done = `An example of ${quoted(label)} is removed.`;
  const remove = button(
    icon("close"),
    () => panel.change("DELETE", "page/examples", { id }, done),
    "changes",
  );
  remove.ariaLabel = `Remove this example of ${label}`;
  remove.name = id;
  const doubt = suspect?.is_conflict ? "Also under" : "Looks like";
  const src = address("page/examples", { ...panel.place, id });
  return el(
    "li",
    { className: suspect ? "suspect" : "" },
    el("img", { loading: "lazy", src, alt: "" }),
    suspect && clipped(`${doubt} ${suspect.looks_like}`, "doubt"),
    remove,
  );
}

/**
 * @param {Panel} panel
 * @param {Class} one
 */
function editClass(panel, { label, examples }) {
  const teaching = panel.teaching();
  const others = teaching.classes.map((one) => one.label).filter((other) => other !== label);
  const name = textInput({ value: label });
  const target = select(others.map((other) => [other, other]));

  /**
   * @param {"PUT" | "DELETE"} method
   * @param {object} fields
   * @param {string} outcome
   */
  async function change(method, fields, outcome) {
    await panel.change(
      method,
      "page/classes",
      { label, ...fields },
      `${quoted(label)} ${outcome}.`,
    );
    dialog.close();
  }
  const rename = () => change("PUT", { name: name.value }, `is now ${quoted(name.value.trim())}`);
  const merge = () =>
    change("PUT", { name: target.value, merge: true }, `is merged into ${quoted(target.value)}`);

  /** @param {HTMLElement} control @param {string} verb */
  const row = (control, verb) =>
    el("div", { className: "new-class" }, control, submitButton(verb, ""));
  const deletion = `Delete the class and its ${plural(examples.length, "example")}`;
  const dialog = openDialog(
    `The class ${quoted(label)}`,
    teaching.taught && el("p", { className: "hint" }, CONSEQUENCES),
    form(rename, row(field("Name", name), "Rename")),
    others.length > 0 && form(merge, row(field("Move its examples into", target), "Merge")),
    form(() => change("DELETE", {}, "is deleted"), submitButton(deletion, "danger")),
  );
}
