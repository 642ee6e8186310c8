// Times, given in epoch seconds, in the reader's language and time zone.

import { site } from "./site.js";

/** @param {number} seconds */
const dateOf = (seconds) => new Date(1000 * seconds);

/** "14:02:07". @param {number} seconds */
export const clock = (seconds) => dateOf(seconds).toLocaleTimeString();

/** "14:02" today, and "2 Jan, 14:02" on another day. @param {number} seconds */
export function moment(seconds) {
  const date = dateOf(seconds);
  if (dayOf(seconds) === dayOf(site.now)) return date.toLocaleString([], { timeStyle: "short" });
  const time = /** @type {const} */ ({ hour: "numeric", minute: "2-digit" });
  return date.toLocaleString([], { month: "short", day: "numeric", ...time });
}

/** "2027-01-02", as a date input has it. @param {number} seconds */
export function dayOf(seconds) {
  const offset = 60 * dateOf(seconds).getTimezoneOffset();
  return dateOf(seconds - offset)
    .toISOString()
    .slice(0, 10);
}

/** "40 s", "12 min", "3 h 5 min" or "4 days". @param {number} seconds */
export function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${Math.max(0, Math.floor(seconds))} s`;
  if (hours < 1) return `${minutes} min`;
  if (hours < 48) return minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
  return `${Math.floor(hours / 24)} days`;
}

/** "12 min ago", by the daemon's clock. @param {number} seconds */
export const ago = (seconds) => `${duration(site.now - seconds)} ago`;
