// What the daemon tells of one region's teaching.

import { ApiError, address, get, send } from "../shared/api.js";

/** @typedef {{camera: string, region: string}} Place */
/** @typedef {{label: string, examples: string[]}} Class */
/** @typedef {{id: string, looks_like: string, is_conflict?: boolean}} Suspect */

/**
 * @typedef {object} Comparison
 * @property {number} scenes Those that neither model had learnt from.
 * @property {number} before How many of them the model before got right.
 * @property {number} now
 * @property {number} added The examples that the model before had not learnt from.
 * @property {number} missed How many of them it did not get right.
 */

/**
 * @typedef {object} Report
 * @property {string[]} labels
 * @property {number[]} scenes
 * @property {number | null} accuracy
 * @property {number[][]} confusion
 * @property {Suspect[]} suspects
 * @property {number} unreadable
 * @property {Comparison | null} [comparison]
 */

/**
 * @typedef {object} Teaching
 * @property {Class[]} classes
 * @property {number} fewest The examples that a class needs.
 * @property {boolean} has_visits
 * @property {boolean} is_whole Whether its box is the whole picture.
 * @property {boolean} has_new_box Whether it has moved since the last example was cut.
 * @property {string | null} on The class for which its binary sensor is on, if it has one.
 * @property {string | null} next_on The same, once it is taught again.
 * @property {boolean} taught
 * @property {Report | null} report
 * @property {("examples" | "classes" | "box" | "unrecorded")[]} outdated
 * @property {string | null} previous The id of the model before.
 * @property {boolean} teaching
 * @property {number} waiting The moments in its review queue.
 */

/**
 * @param {Place} place
 * @returns {Promise<Teaching>}
 */
export const getTeaching = (place) => get(address("page/teaching", place));

const TEACH_TIMEOUT_MS = 30 * 60_000; // 500 examples on a small board

/**
 * @param {Place} place
 * @returns {Promise<Report>}
 */
export const teach = (place) => send("POST", "page/model", place, { timeoutMs: TEACH_TIMEOUT_MS });

/**
 * Gives a function that reads and draws. An answer that a later one has overtaken is dropped, and
 * so is a failure: the header tells of a lost daemon.
 * @template T
 * @param {() => Promise<T>} read
 * @param {(answer: T) => void} draw
 */
export function reloader(read, draw) {
  let asked = 0;
  let drawn = 0;
  return async () => {
    asked += 1;
    const turn = asked;
    try {
      const answer = await read();
      if (turn < drawn) return;
      drawn = turn;
      draw(answer);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
    }
  };
}

/** @param {string} name */
export const quoted = (name) => `“${name}”`;

/** “a”, “b” and “c”. @param {string[]} names */
export const listed = (names) => new Intl.ListFormat("en-GB").format(names.map(quoted));
