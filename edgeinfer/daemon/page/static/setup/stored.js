// The cameras and sinks as the daemon keeps them. No secret is among them.

import { ApiError, get } from "../shared/api.js";
import { el, write } from "../shared/dom.js";

/**
 * @typedef {object} Stored
 * @property {string} name
 * @property {boolean} from_file
 * @property {string} url With its secrets masked.
 * @property {string | null} username
 * @property {boolean} has_password
 * @property {string} revision
 */

/** @typedef {Stored & {fps: number, patience: number | null}} StoredCamera */
/** @typedef {"broker" | "webhook"} Kind */
/** @typedef {{connected: boolean, waiting: number}} Delivery */
/** @typedef {Stored & Delivery & {key: string, kind: Kind, pictures: boolean}} StoredSink */
/** @typedef {{url: string, name: string}} Device */

/**
 * @typedef {object} Settings
 * @property {boolean} locked
 * @property {string | null} config_file
 * @property {Device[]} devices
 * @property {StoredCamera[]} cameras
 * @property {StoredSink[]} sinks
 */

const RETRY_MS = 1000;

/** @returns {Promise<Settings>} */
export const readSettings = () => get("page/settings");

/**
 * Waits for a daemon that is lost or still starting. Gives null if the screen is left first.
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 */
export async function firstSettings(root, signal) {
  const reason = el("p", { className: "hint", role: "status" });
  root.append(reason);
  while (!signal.aborted) {
    try {
      const settings = await readSettings();
      reason.remove();
      return signal.aborted ? null : settings;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      write(reason, error.isLost ? "" : error.message); // the header tells of a lost one
      await new Promise((wake) => setTimeout(wake, RETRY_MS));
    }
  }
  return null;
}

/**
 * The revision with which to change `seen`. A restart of the daemon gives everything a new one,
 * which must not cost the user a filled form. So one that still looks the same is taken as seen.
 * @param {Stored} seen
 * @param {"cameras" | "sinks"} list
 */
export async function revisionFor(seen, list) {
  const settings = await readSettings();
  const same = settings[list].find((one) => looks(one) === looks(seen));
  return (same ?? seen).revision;
}

/** @param {Stored} stored */
const looks = (stored) => JSON.stringify({ ...stored, revision: 0, connected: 0, waiting: 0 });
