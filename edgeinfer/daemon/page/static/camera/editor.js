// The form that adds or changes a region or an area to ignore.

import { button, form, submitButton, UserError } from "../shared/actions.js";
import { send } from "../shared/api.js";
import { card, el, update } from "../shared/dom.js";
import { field, textInput } from "../shared/fields.js";
import { faultOf } from "./boxes.js";
import { createDrawing } from "./drawing.js";
import { createJobFields } from "./job.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {import("../shared/site.js").Place} Place */

/**
 * @typedef {object} Edit
 * @property {import("../shared/site.js").Camera} camera
 * @property {Place} [place] As it was when the edit began. A new one has none.
 * @property {boolean} isArea Whether it is an area to ignore.
 * @property {(name: string) => void} onSaved
 * @property {() => void} onCancel
 */

const HOW_TO_DRAW =
  "Drag across the picture to draw the box. Drag the box to move it, and a corner to resize it.";

/** @param {Edit} edit */
export function createEditor({ camera, place, isArea, onSaved, onCancel }) {
  const name = textInput({
    value: place?.name ?? (isArea ? freeAreaName(camera) : ""),
    placeholder: isArea ? "" : "gate",
    maxLength: 200,
  });
  const edges = createEdgeFields();
  const jobFields = isArea ? null : createJobFields(place);
  const notes = el("div", { className: "stack notes", role: "status" });
  const drawing = createDrawing(setBox);

  const read = () => ({
    name: name.value.trim(),
    box: edges.read(),
    ...(jobFields?.read() ?? { job: "ignore" }),
  });

  function explain() {
    const texts = place && !isArea ? consequences(place, read()) : [];
    update(notes, ...texts.map((text) => el("p", { className: "hint" }, text)));
  }

  /** @param {Box} box */
  function setBox(box) {
    edges.write(box);
    drawing.showBox(box);
    explain();
  }

  async function save() {
    const settings = read();
    const fault = faultOf(settings.box) || (settings.name ? "" : "Give it a name.");
    if (fault) throw new UserError(fault);
    const before = place && { region: place.name, revision: place.revision };
    await send(place ? "PUT" : "POST", "page/regions", {
      camera: camera.name,
      ...before,
      ...settings,
    });
    onSaved(settings.name);
  }

  const newTitle = isArea ? "New area to ignore" : "New region";
  const fields = form(
    save,
    el("p", { className: "quiet small" }, HOW_TO_DRAW, isArea && " No visitor is found inside it."),
    field(isArea ? "Area name" : "Region name", name),
    edges.element,
    !isArea && button("Use the whole picture", () => setBox([0, 0, 1, 1]), "whole"),
    jobFields?.element,
    notes,
    el("div", { className: "row end" }, button("Cancel", onCancel), submitButton("Save")),
  );
  fields.oninput = () => drawing.showBox(edges.read());
  fields.onchange = explain;
  name.oninput = explain;
  if (place) setBox(place.box);

  const element = card(place ? `Edit “${place.name}”` : newTitle, fields);
  element.id = "editor";
  for (const part of [element, drawing.surface]) {
    part.addEventListener("keydown", ({ key }) => key === "Escape" && onCancel());
  }
  return { element, surface: drawing.surface };
}

function createEdgeFields() {
  const labelled = ["Left", "Top", "Right", "Bottom"].map((label) => ({
    label,
    input: textInput({ inputMode: "decimal" }),
  }));
  const inputs = labelled.map(({ input }) => input);
  const fields = labelled.map(({ label, input }) => field(label, input));

  /** @param {HTMLInputElement} input */
  const numberIn = ({ value }) => (value.trim() ? Number(value.replace(",", ".")) : Number.NaN);

  return {
    element: el("div", { className: "edges", role: "group", ariaLabel: "Edges" }, ...fields),
    read: () => /** @type {Box} */ (inputs.map(numberIn)),
    /** @param {Box} box */
    write(box) {
      for (const [index, input] of inputs.entries()) input.value = `${box[index]}`;
    },
  };
}

/** @param {import("../shared/site.js").Camera} camera */
function freeAreaName({ places }) {
  let number = 1;
  while (places.some(({ name }) => name === `area ${number}`)) number += 1;
  return `area ${number}`;
}

/**
 * What else changes if the region is saved so.
 * @param {Place} place
 * @param {{name: string, box: Box, job: string}} settings
 */
function consequences(place, { name, box, job }) {
  const texts = [];
  if (name && name !== place.name) {
    texts.push(
      `Home Assistant will see “${name}” as a new entity, and “${place.name}” will go, so change the automations that use it. Its history and teaching follow it.`,
    );
  }
  if (place.teachable && `${box}` !== `${place.box}`) {
    texts.push(
      place.taught
        ? "Its examples and its model stay, but they show the old box, so the model will be out of date. Add views of the new box, and teach again."
        : "Any examples that it has stay, but they show the old box.",
    );
  }
  if (place.taught && job === "model") {
    texts.push("What you taught is kept, but it is not used for this job.");
  }
  return texts;
}
