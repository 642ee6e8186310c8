// A day as a strip for each place. A state is painted only where the daemon knew it. Where it did
// not, the strip gives the cause if there is one, and is otherwise bare.

import { clipped, el } from "../shared/dom.js";
import { cameraNamed } from "../shared/site.js";
import { clock, duration } from "../shared/time.js";
import { timeOn } from "./days.js";
import { byName, placeName } from "./filters.js";
import { totals } from "./totals.js";

/** @typedef {[start: number, end: number, state: string | null]} Span In milliseconds. */
/**
 * @typedef {object} Row
 * @property {string | null} camera
 * @property {string | null} region
 * @property {"daemon" | "camera" | "label" | "visitors"} kind
 * @property {Span[]} spans One without a state stands for several brief ones.
 */
/** @typedef {{start: number, end: number, text: string, paint: string}} Piece In seconds. */

const COLORS = 6;
const HOURS = [0, 6, 12, 18];

/** @type {Record<string, [text: string, paint: string]>} */
const OUTAGES = { offline: ["camera offline", "offline"], off: ["switched off", "off"] };
/** @type {Record<string, [text: string, paint: string]>} */
const PRESENCE = { present: ["visitors", "1"], clear: ["nobody there", "clear"] };

/**
 * Gives a function that builds each place's strip.
 * @param {Row[]} rows
 * @param {string} day
 * @param {number} now In milliseconds.
 * @param {import("./filters.js").Choice} choice
 */
export function timelines(rows, day, now, choice) {
  const start = timeOn(day);
  const end = Math.min(timeOn(day, 24), now / 1000);
  /** @param {Piece[]} pieces */
  const within = (pieces) =>
    pieces
      .map((one) => ({ ...one, start: Math.max(one.start, start), end: Math.min(one.end, end) }))
      .filter((one) => one.start <= one.end);

  const stops = within(stopsOf(rows.find(({ kind }) => kind === "daemon")?.spans ?? [], now));
  const cameras = rows.filter(({ kind }) => kind === "camera");
  const places = rows.filter(({ kind }) => kind === "label" || kind === "visitors");
  // A camera that was away all day has no state, but still has something to tell.
  const stateless = cameras.filter(({ camera }) => !places.some((one) => one.camera === camera));
  const shown = [...places, ...stateless.filter(() => choice.camera || !choice.region)];
  shown.sort(
    (one, other) =>
      Number(isWatched(other)) - Number(isWatched(one)) || byName(placeName(one), placeName(other)),
  );
  if (shown.length === 0 && stops.length > 0) {
    return [() => strip(choice.camera ?? "All cameras", day, end, stops)];
  }
  return shown.map((row) => () => {
    const camera = cameras.find((one) => one.camera === row.camera);
    const spans = camera?.spans.filter(isNoticeable) ?? [];
    const outages = within(piecesOf(spans, (state) => OUTAGES[state ?? ""]));
    return strip(placeName(row), day, end, [...within(statesOf(row)), ...outages, ...stops]);
  });
}

/** A place that was given up must not push a present one out of sight. @param {Row} row */
const isWatched = ({ camera, region }) =>
  cameraNamed(camera)?.places.some(({ name }) => name === (region || null)) ?? false;

/**
 * @param {Span[]} spans
 * @param {(state: string | null) => [text: string, paint: string] | undefined} lookOf
 * @returns {Piece[]}
 */
function piecesOf(spans, lookOf) {
  return spans.flatMap(([start, end, state]) => {
    const look = lookOf(state);
    return look ? [{ start: start / 1000, end: end / 1000, text: look[0], paint: look[1] }] : [];
  });
}

/**
 * The times between the daemon's runs.
 * @param {Span[]} runs
 * @param {number} now
 */
function stopsOf(runs, now) {
  /** @type {Span[]} */
  const gaps = runs.map(([, end], index) => [end, runs[index + 1]?.[0] ?? now, null]);
  return piecesOf(gaps.filter(isNoticeable), () => ["daemon not running", "stopped"]);
}

/** A camera that is renamed is away for a moment, which is no outage. @param {Span} span */
const isNoticeable = ([start, end]) => end - start >= 500;

/** @param {Row} row */
function statesOf({ kind, spans }) {
  if (kind === "camera") return [];
  const known = piecesOf(spans, (state) =>
    state && state !== "unknown" ? [state, ""] : undefined,
  );
  // The labels that lasted longest get a colour each, in an order that is the same on most days.
  const colored = totals(known, ({ text }) => text, lengthOf)
    .slice(0, COLORS)
    .map(({ text }) => text)
    .sort(byName);
  return piecesOf(spans, (state) => {
    if (state === null) return ["changing often", "mixed"];
    if (kind === "visitors") return PRESENCE[state];
    if (state === "unknown") return [state, "unknown"];
    return colored.includes(state) ? [state, `${colored.indexOf(state) + 1}`] : [state, "other"];
  });
}

/** @param {Piece} piece */
const lengthOf = ({ start, end }) => end - start;

/**
 * @param {string} name
 * @param {string} day
 * @param {number} until The day's end, or now.
 * @param {Piece[]} pieces
 */
function strip(name, day, until, pieces) {
  const start = timeOn(day);
  /** @param {number} seconds */
  const share = (seconds) => `${(100 * seconds) / (timeOn(day, 24) - start)}%`;

  const past = el("div", { className: "history-past" });
  past.style.width = share(Math.max(until - start, 0));
  const parts = pieces.map((piece) => {
    const part = painted(piece.paint);
    part.title = `${piece.text}, ${clock(piece.start)} to ${clock(piece.end)}`;
    part.style.left = share(piece.start - start);
    part.style.width = share(piece.end - piece.start);
    return part;
  });
  const hours = HOURS.map((hour) => {
    const time = timeOn(day, hour);
    const mark = el(
      "span",
      {},
      new Date(1000 * time).toLocaleTimeString([], { timeStyle: "short" }),
    );
    mark.style.left = share(time - start);
    return mark;
  });
  const legend = totals(pieces, ({ paint }) => paint, lengthOf).map(({ text, paint, total }) => {
    const time = el("span", { className: "quiet" }, duration(total));
    return el("li", {}, painted(paint), clipped(paint === "other" ? "other labels" : text), time);
  });
  return el(
    "li",
    { className: "history-place" },
    el("h3", {}, name),
    el("div", { className: "history-strip", ariaHidden: "true" }, past, ...parts),
    el("div", { className: "history-hours quiet", ariaHidden: "true" }, ...hours),
    el("ul", { className: "history-legend small" }, ...legend),
  );
}

/** @param {string} paint */
function painted(paint) {
  const element = el("span");
  element.dataset.paint = paint;
  return element;
}
