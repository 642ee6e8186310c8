// The cameras and sinks as the daemon keeps them. No secret is among them.

import { ApiError, get } from "../shared/api.js";

/**
 * @typedef {object} Stored
 * @property {string} name
 * @property {boolean} from_file
 * @property {string} url With its secrets masked.
 * @property {string | null} username
 * @property {boolean} has_password
 * @property {string} revision
 */

/** @typedef {Stored & {fps: number}} StoredCamera */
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
 * Waits for a lost daemon, of which the header tells. Gives null if the screen is left first.
 * @param {AbortSignal} signal
 */
export async function firstSettings(signal) {
  while (!signal.aborted) {
    try {
      const settings = await readSettings();
      return signal.aborted ? null : settings;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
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
