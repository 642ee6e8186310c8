// The panel that teaches a region, which the camera screen mounts.

import { card } from "../shared/dom.js";

/**
 * It is mounted afresh for each chosen region that is `teachable`, and `signal` aborts when another
 * is chosen. The region's present values are in `site`.
 * @param {HTMLElement} root
 * @param {{camera: string, region: string, signal: AbortSignal}} place
 */
export function mount(root, { region }) {
  root.append(card(`Teach “${region}”`));
}
