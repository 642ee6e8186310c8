// The camera's steps, how busy each is, and the bottleneck if there is one.

import { address, get, poll } from "../shared/api.js";
import { bar, el, percent, update } from "../shared/dom.js";

/** @typedef {{name: string, p50: number, busy: number}} Step */
/** @typedef {{clock: number, chains: Step[][]}} Reading */

const PAUSE_MS = 1000;
const WINDOW_SECONDS = 10;
const SHORTEST_WINDOW_SECONDS = 3; // in less, one slow picture looks like a full load
const BOTTLENECK_LOAD = 0.8;

/**
 * A restart sets the steps' busy times back.
 * @param {Reading} old
 * @param {Reading} now
 */
function isSameRun(old, now) {
  const [before, after] = [old.chains.flat(), now.chains.flat()];
  if (before.length !== after.length || old.clock > now.clock) return false;
  return after.every((step, index) => step.busy >= (before[index]?.busy ?? 0));
}

/**
 * The share of the time between two readings for which each step was busy.
 * @param {Reading} first
 * @param {Reading} last
 */
function loadsBetween(first, last) {
  const seconds = last.clock - first.clock;
  const before = first.chains.flat();
  const loads = last.chains.flat().map((step, index) => {
    const busy = step.busy - (before[index]?.busy ?? 0);
    return /** @type {const} */ ([step, seconds ? Math.min(busy / seconds, 1) : 0]);
  });
  return new Map(loads);
}

/**
 * @param {Reading} first
 * @param {Reading} last
 */
function describe(first, last) {
  const loads = loadsBetween(first, last);
  const [busiest] = [...loads].toSorted(([, a], [, b]) => b - a);
  if (!busiest) return [el("p", { className: "quiet" }, "No step is running.")];
  const [slowest, load] = busiest;
  const isMeasured = last.clock - first.clock >= SHORTEST_WINDOW_SECONDS;
  const isBottleneck = isMeasured && load >= BOTTLENECK_LOAD;

  /** @param {Step} step */
  const item = (step) =>
    el(
      "li",
      { className: isBottleneck && step === slowest ? "bottleneck" : "" },
      el("span", { className: "name" }, step.name),
      el("span", { className: "quiet" }, `${(1000 * step.p50).toFixed(1)} ms`),
      bar(loads.get(step) ?? 0),
    );

  const pace = isBottleneck
    ? `“${slowest.name}” is the bottleneck: it is busy ${percent(load)} of the time.`
    : `It keeps up. No step is busy for more than ${percent(Math.max(load, 0.01))} of the time.`;
  return [
    el("p", { className: isBottleneck ? "problem" : "quiet" }, isMeasured ? pace : "Measuring…"),
    ...last.chains.map((chain) => el("ol", { className: "steps" }, ...chain.map(item))),
  ];
}

/**
 * It asks for nothing while it is folded.
 * @param {string} camera
 * @param {AbortSignal} signal
 */
export function createPipeline(camera, signal) {
  const body = el("div", { className: "stack live" });
  const element = el(
    "details",
    { id: "pipeline", className: "card" },
    el("summary", {}, "Pipeline"),
    body,
  );

  /** @type {Reading[]} */
  let readings = [];
  poll(signal, PAUSE_MS, async () => {
    if (!element.open) return;
    /** @type {Reading} */
    const now = await get(address("page/pipeline", { camera }));
    const recent = readings.filter((old) => now.clock - old.clock <= WINDOW_SECONDS);
    readings = [...recent.filter((old) => isSameRun(old, now)), now];
    update(body, ...describe(readings[0] ?? now, now));
  });
  return element;
}
