// The site as the daemon last told it, read every second and after every change.
//
//   onSite(signal, () => show(list, site.cameras, ...));    // runs now, and after every reading
//
// `site` has been read before any screen is mounted. While the daemon is lost it keeps its last
// value, `connection.lost` says why, and <body> has the class "lost", which greys all that has the
// class "live". While the settings are locked, all that has the class "changes" is hidden.

import { ApiError, get, poll, refreshAfterChanges } from "./api.js";

/** @typedef {[left: number, top: number, right: number, bottom: number]} Box */
/** @typedef {{label: string, score: number}} Score */
/** @typedef {{box: Box, top: Score[], is_unknown?: boolean}} Thing */
/** @typedef {"state" | "model" | "visitors" | "ignore"} Job */

/**
 * A region, an area to ignore, or the whole picture.
 * @typedef {object} Place
 * @property {string | null} name Null for the whole picture.
 * @property {Box} box
 * @property {boolean} from_file
 * @property {string} revision
 * @property {Job} job
 * @property {string | null} model
 * @property {string | null} finder
 * @property {string | null} on The class for which the binary sensor is on.
 * @property {boolean} watched
 * @property {boolean} taught
 * @property {boolean} teachable
 * @property {string[]} classes
 * @property {string | null} label What the sinks have now.
 * @property {number | null} since
 * @property {number | null} present The number of visitors.
 * @property {string | null} trouble
 * @property {Score[]} top
 * @property {Thing[]} things
 */

/**
 * @typedef {object} Camera
 * @property {string} name
 * @property {boolean} from_file
 * @property {"off" | "starting" | "online" | "offline"} state
 * @property {string | null} cause
 * @property {string | null} hint Why its patience saves nothing.
 * @property {boolean} own_steps
 * @property {number | null} picture_age
 * @property {boolean} is_folder
 * @property {boolean} watches_whole
 * @property {Place[]} places
 */

/**
 * @typedef {object} Site
 * @property {string} name
 * @property {boolean} ready
 * @property {string | null} problem
 * @property {boolean} locked
 * @property {number} now The daemon's clock, in epoch seconds.
 * @property {{text: string, camera?: string, region?: string}[]} alerts
 * @property {import("./sinks.js").Sink[]} sinks
 * @property {{name: string, kind: "classifier" | "detector"}[]} models
 * @property {Camera[]} cameras
 */

const PAUSE_MS = 1000;

/** @type {Site} */
export const site = {
  name: "edgeinfer",
  ready: false,
  problem: null,
  locked: false,
  now: 0,
  alerts: [],
  sinks: [],
  models: [],
  cameras: [],
};

/** @type {{lost: ApiError | null}} */
export const connection = { lost: null };

const readings = new EventTarget();

/** @param {string | null} name */
export const cameraNamed = (name) => site.cameras.find((camera) => camera.name === name);

/**
 * @param {AbortSignal} signal
 * @param {() => void} view
 */
export function onSite(signal, view) {
  readings.addEventListener("reading", () => view(), { signal });
  view();
}

/**
 * Calls back once, the next time that a lost daemon answers again.
 * @param {() => void} callback
 */
export const onRecovery = (callback) =>
  readings.addEventListener("recovery", callback, { once: true });

let asked = 0;
let answered = 0;

/** Reads the site now. An answer that a later one has overtaken is dropped. */
export async function refresh() {
  asked += 1;
  const turn = asked;
  const answer = await get("page/site").catch((error) =>
    error instanceof ApiError ? error : new ApiError("The answer was not the daemon's.", 0),
  );
  if (turn < answered) return;
  answered = turn;
  const wasLost = connection.lost !== null;
  connection.lost = answer instanceof ApiError ? answer : null;
  if (!connection.lost) Object.assign(site, answer);
  document.body.classList.toggle("lost", connection.lost !== null);
  document.body.classList.toggle("locked", site.locked);
  if (wasLost && !connection.lost) readings.dispatchEvent(new Event("recovery"));
  readings.dispatchEvent(new Event("reading"));
}

/** Starts to poll, and resolves once the site has been read. */
export function watchSite() {
  refreshAfterChanges(refresh);
  poll(new AbortController().signal, PAUSE_MS, refresh);
  return new Promise((resolve) =>
    readings.addEventListener("reading", () => site.now && resolve(0)),
  );
}
