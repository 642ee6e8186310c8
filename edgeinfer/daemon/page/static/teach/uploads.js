// The dialog that files uploaded pictures. Each goes by itself, so a bad one fails alone.

import { form, submitButton, UserError } from "../shared/actions.js";
import { ApiError, address, upload } from "../shared/api.js";
import { openDialog } from "../shared/dialog.js";
import { el, fill, plural, write } from "../shared/dom.js";
import { choice, field, textInput } from "../shared/fields.js";
import { filedText } from "./filing.js";

const LARGEST_MIB = 64; // as the daemon has it, which would hang up before it could say so

/**
 * Asks whether the pictures still have to be cut, where that is open.
 * @param {import("./teaching.js").Teaching} teaching
 */
function framing({ has_visits, is_whole }) {
  if (has_visits) {
    const text = "Each picture is taken as it is, so cut it to the visitor first.";
    return { element: el("p", { className: "hint" }, text), shows: () => "crop" };
  }
  if (is_whole) return { element: null, shows: () => "whole" };
  const whole = el("input", { type: "radio", name: "shows", value: "whole" });
  const crop = el("input", { type: "radio", name: "shows", value: "crop" });
  const element = el(
    "fieldset",
    {},
    el("legend", {}, "The pictures show"),
    choice("The camera's whole picture", whole, "The region is cut out of each."),
    choice("Only this region", crop, "They are cut already, and are taken as they are."),
  );
  return { element, shows: () => [whole, crop].find((radio) => radio.checked)?.value };
}

/**
 * Gives what became of the file.
 * @param {File} file
 * @param {import("../shared/api.js").Query} query
 * @param {Parameters<typeof upload>[2]} options
 */
async function sendFile(file, query, options) {
  const { name } = file;
  if (file.size > LARGEST_MIB * 2 ** 20) {
    return { isNew: false, remark: `${name}: is over the limit of ${LARGEST_MIB} MiB.` };
  }
  // The daemon's words get a capital, which a file's name must not.
  const called = "This file";
  try {
    const filed = await upload(address("page/uploads", { ...query, name: called }), file, options);
    const remarks = [
      filed.was && filedText(filed),
      filed.has_other_shape && "Its shape is not the camera's, so check how it was cut.",
    ].filter(Boolean);
    return { isNew: !filed.was, remark: remarks.length ? `${name}: ${remarks.join(" ")}` : "" };
  } catch (error) {
    if (!(error instanceof ApiError) || error.isLost) throw error;
    return { isNew: false, remark: `${name}: ${error.message.replace(`${called}: `, "")}` };
  }
}

/** @param {import("./index.js").Panel} panel */
export function openUploads(panel) {
  const teaching = panel.teaching();
  const options = teaching.classes.map(({ label }) => el("option", { value: label }));
  const known = el("datalist", { id: "known-classes" }, ...options);
  const label = textInput();
  label.setAttribute("list", known.id);
  const picker = el("input", { type: "file", multiple: true, accept: "image/*" });
  const { element, shows } = framing(teaching);
  const progress = el("progress", { hidden: true, ariaLabel: "Upload" });
  const status = el("p", { role: "status" });
  const remarks = el("ul", { className: "stack" });
  const closing = new AbortController();

  async function sendAll() {
    const files = [...(picker.files ?? [])];
    if (!label.value.trim()) throw new UserError("Name the class that the pictures show.");
    if (!shows())
      throw new UserError("Say whether they show the whole picture or only this region.");
    if (!files.length) throw new UserError("Choose some pictures.");
    const query = { ...panel.place, label: label.value, shows: shows() };
    fill(remarks);
    Object.assign(progress, { hidden: false, max: files.length, value: 0 });
    try {
      const added = await sendEach(files, query);
      picker.value = "";
      write(status, `Added ${added} of ${plural(files.length, "picture")}.`);
    } catch (error) {
      // The files stay chosen. Sending one twice does no harm.
      write(status, "The upload broke off. Add the pictures again: none is filed twice.");
      if (!closing.signal.aborted) throw error;
    } finally {
      progress.hidden = true;
    }
    await panel.reload();
  }

  /**
   * Gives the number of new examples.
   * @param {File[]} files
   * @param {import("../shared/api.js").Query} query
   */
  async function sendEach(files, query) {
    const { signal } = closing;
    let added = 0;
    for (const [index, file] of files.entries()) {
      if (signal.aborted) break;
      write(status, `Sending ${index + 1} of ${files.length}: ${file.name}`);
      const onProgress = (/** @type {number} */ share) => {
        progress.value = index + share;
      };
      const { isNew, remark } = await sendFile(file, query, { onProgress, signal });
      if (isNew) added += 1;
      if (remark) remarks.append(el("li", { className: "problem" }, remark));
    }
    return added;
  }

  const fields = [field("Class", label), known, element, field("Pictures", picker)];
  const sending = form(sendAll, ...fields, submitButton("Add the pictures"));
  const dialog = openDialog("Upload pictures", sending, progress, status, remarks);
  dialog.classList.add("uploads");
  dialog.addEventListener("close", () => closing.abort());
}
