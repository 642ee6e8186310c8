// How a camera and its places are put into words, alike on every screen.

import { el, percent, plural, stateDot } from "./dom.js";
import { outline } from "./pictures.js";
import { connection } from "./site.js";
import { duration, moment } from "./time.js";

/** @typedef {import("./site.js").Camera} Camera */
/** @typedef {import("./site.js").Place} Place */

const STALE_PICTURE_SECONDS = 15;

/** @param {Place} place */
export const titleOf = (place) => place.name ?? "Whole picture";

/** @param {Camera} camera */
export const hasTrouble = (camera) =>
  camera.state === "offline" || camera.places.some(({ trouble }) => trouble);

/** A folder's latest picture stands until the next, however old it is. @param {Camera} camera */
export function isLive({ state, picture_age, is_folder }) {
  if (state !== "online" || picture_age === null) return false;
  return is_folder || picture_age < STALE_PICTURE_SECONDS;
}

/**
 * @param {Camera} camera
 * @returns {[string, import("./dom.js").Tone]}
 */
function cameraState(camera) {
  if (connection.lost) return ["Not known", "idle"];
  if (camera.state === "off") return ["Off", "idle"];
  if (camera.state === "offline") return ["Offline", "bad"];
  if (camera.state === "starting") return ["Starting", "idle"];
  if (camera.picture_age === null) return ["No picture yet", "idle"];
  if (isLive(camera) && !camera.is_folder) return ["Live", "good"];
  return [`Picture ${duration(camera.picture_age)} old`, isLive(camera) ? "good" : "idle"];
}

/** @param {Camera} camera */
export const cameraDot = (camera) => stateDot(...cameraState(camera));

/**
 * What the sinks have for a place, or else why they have nothing.
 * @param {Camera} camera
 * @param {Place} place
 * @returns {{text: string, kind: "known" | "unknown" | "none", since: string}}
 */
function readingOf(camera, place) {
  const since = place.since === null ? "" : `since ${moment(place.since)}`;
  if (place.job === "ignore") return { text: "Ignored", kind: "none", since: "" };
  if (!place.watched) return { text: "Not taught yet", kind: "none", since: "" };
  if (place.label !== null) {
    return { text: place.label, kind: place.label === "unknown" ? "unknown" : "known", since };
  }
  if (place.present !== null) {
    const text = place.present ? plural(place.present, "visitor") : "No visitors";
    return { text, kind: "known", since };
  }
  const isComing = !place.trouble && ["starting", "online"].includes(camera.state);
  return { text: isComing ? "No result yet" : "Unavailable", kind: "none", since: "" };
}

/**
 * A place's name and reading, as the children of a `.place`.
 * @param {Camera} camera
 * @param {Place} place
 */
export function placeSummary(camera, place) {
  const { text, kind, since } = readingOf(camera, place);
  const reading = el("span", { className: `reading live ${kind}` }, text);
  const time = since && el("span", { className: "since quiet small" }, since);
  return [
    el("span", { className: "name" }, titleOf(place)),
    " ",
    el("span", { className: "now" }, reading, " ", time),
  ];
}

/** The boxes of all that is found now. @param {Camera} camera */
export function thingBoxes(camera) {
  const things = connection.lost ? [] : camera.places.flatMap((place) => place.things);
  return things.map(thingBox);
}

/** @param {import("./site.js").Thing} thing */
export function thingBox({ box, top: [best], is_unknown }) {
  const [left, top] = box;
  // Its label goes where there is room.
  const className = `thing ${top < 0.1 ? "high" : ""} ${left > 0.6 ? "right" : ""}`;
  const guess = best && `${best.label} ${percent(best.score)}`;
  return outline(box, is_unknown ? "unknown" : guess, className);
}
