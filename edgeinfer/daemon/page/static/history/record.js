// One event or visit, as the list and the opened picture both show it.

import { el } from "../shared/dom.js";
import { onRecovery } from "../shared/site.js";
import { duration } from "../shared/time.js";

/**
 * @typedef {object} PastRecord
 * @property {string} id
 * @property {string} time
 * @property {string} camera
 * @property {string} [region]
 * @property {string} label
 * @property {import("../shared/site.js").Score[]} top
 * @property {string} [previous]
 * @property {string} [changed_from]
 * @property {boolean} [first]
 * @property {number} [duration] Of a visit.
 * @property {{url: string, thumbnail: string, box: import("../shared/site.js").Box}} [picture]
 */

/** @param {PastRecord} record */
export const secondsOf = (record) => Date.parse(record.time) / 1000;

/** Only a change from one known label to another is called one. @param {PastRecord} record */
export function whatHappened(record) {
  if (record.duration !== undefined) {
    return record.duration < 1 ? "A brief visit" : `A visit of ${duration(record.duration)}`;
  }
  if (record.changed_from) return `Changed from ${record.changed_from}`;
  if (record.first || !record.previous) return "First reading";
  return `Was ${record.previous}`;
}

/**
 * An image that is hidden while it fails, and is asked for again when a lost daemon is back.
 * @param {string} path From the daemon's root, which a proxy may have put under a prefix.
 * @param {Partial<HTMLImageElement>} properties
 */
export function pictureAt(path, properties) {
  const image = el("img", { alt: "", ...properties, src: `.${path}` });
  image.addEventListener("error", () => {
    image.hidden = true;
    onRecovery(() => Object.assign(image, { hidden: false, src: `.${path}` }));
  });
  return image;
}
