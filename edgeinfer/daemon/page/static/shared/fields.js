// Form fields with their labels and hints.
//
//   const name = textInput({ value: camera.name });
//   field("Name", name, "Home Assistant shows it.")

import { el } from "./dom.js";

let fields = 0;

/**
 * @param {string} label
 * @param {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  fields += 1;
  control.id ||= `field-${fields}`;
  const note = hint && el("p", { id: `${control.id}-hint`, className: "quiet small" }, hint);
  if (note) control.setAttribute("aria-describedby", note.id);
  const caption = el("label", { htmlFor: control.id }, label);
  return el("div", { className: "field" }, caption, control, note);
}

/**
 * For names and addresses, which a phone must not correct.
 * @param {Partial<HTMLInputElement>} properties
 */
export const textInput = (properties = {}) =>
  el("input", { autocomplete: "off", autocapitalize: "off", spellcheck: false, ...properties });

/**
 * @param {[value: string, text: string][]} options
 * @param {string | null} [chosen]
 */
export const select = (options, chosen) =>
  el(
    "select",
    {},
    ...options.map(([value, text]) => el("option", { value, selected: value === chosen }, text)),
  );

/**
 * A checkbox or a radio button, with its label beside it.
 * @param {string} label
 * @param {HTMLInputElement} control
 * @param {string} [hint]
 */
export function choice(label, control, hint) {
  const note = hint && el("span", { className: "quiet small" }, hint);
  return el("label", { className: "choice" }, control, el("span", {}, label, note));
}
