// An opened event or visit: its whole picture with the box, its time, and a way to file it.

import { openDialog } from "../shared/dialog.js";
import { el, write } from "../shared/dom.js";
import { outline, scores } from "../shared/pictures.js";
import { cameraNamed } from "../shared/site.js";
import { fileButtons } from "../teach/filing.js";
import { placeName } from "./filters.js";
import { pictureAt, whatHappened } from "./record.js";

/** @typedef {import("./record.js").PastRecord} PastRecord */

/** @param {PastRecord} record */
export function openRecord(record) {
  const when = new Date(record.time).toLocaleString([], { dateStyle: "full", timeStyle: "long" });
  const facts = el(
    "div",
    { className: "stack" },
    el("time", { dateTime: record.time }, when),
    el("p", { className: "quiet" }, placeName(record), el("br"), whatHappened(record)),
    filing(record),
    scores(record.top),
  );
  const body = el("div", { className: "history-viewer" }, wholePicture(record), facts);
  const dialog = openDialog(record.label, body);
  dialog.classList.add("wide");
  dialog.querySelector("button")?.focus(); // in a field, a phone's keyboard would hide the picture
}

/** @param {PastRecord} record */
function wholePicture({ picture, camera }) {
  if (!picture) return el("p", { className: "empty" }, "The history has no picture of this.");
  const image = pictureAt(picture.url, { alt: `What ${camera} saw` });
  const note = el("p", { className: "empty" }, "Loading the picture…");
  const frame = el("div", { className: "history-picture", hidden: true }, image);
  frame.append(outline(picture.box, "", "thing"));
  image.onload = () => {
    frame.hidden = false;
    note.hidden = true;
  };
  image.onerror = () =>
    write(note, "The picture did not come. The daemon is away, or has since deleted it.");
  return el("div", {}, note, frame);
}

/** @param {PastRecord} record */
function filing({ id, camera, region, picture }) {
  const place = cameraNamed(camera)?.places.find(({ name }) => name === (region ?? null));
  return picture && region && place?.teachable && fileButtons({ camera, region, event: id });
}
