// Days in the reader's time zone, written "2027-01-02". With daylight saving, some have 23 hours
// and some 25, so no day is found by adding seconds.

import { dayOf } from "../shared/time.js";

/**
 * When the clock shows that hour, in epoch seconds. Hour 24 is the next day's start.
 * @param {string} day
 */
export function timeOn(day, hour = 0) {
  const [year = NaN, month = NaN, date = NaN] = day.split("-").map(Number);
  return new Date(year, month - 1, date, hour).getTime() / 1000;
}

/** @param {string} text */
export const isDay = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && dayOf(timeOn(text, 12)) === text;

/**
 * @param {string} day
 * @param {number} days
 */
export const dayAfter = (day, days) => dayOf(timeOn(day, 12 + 24 * days));

/** "Saturday, 2 January 2027". @param {string} day */
export const dayName = (day) =>
  new Date(1000 * timeOn(day, 12)).toLocaleDateString([], { dateStyle: "full" });
