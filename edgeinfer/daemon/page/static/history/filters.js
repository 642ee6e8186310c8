// The choice of camera, region, label and day.

import { get } from "../shared/api.js";
import { el, show } from "../shared/dom.js";
import { field } from "../shared/fields.js";
import { site } from "../shared/site.js";
import { dayOf } from "../shared/time.js";
import { dayAfter, isDay, timeOn } from "./days.js";

/**
 * What is null lets everything through. `whole` is "true" for the whole picture as the region.
 * @typedef {Record<"camera" | "region" | "whole" | "label" | "day", string | null>} Choice
 */
/** @typedef {{camera: string, region: string | null, labels: string[]}} PastPlace */

const WHOLE = "whole"; // the values of the named regions start with NAMED
const NAMED = "region:";

/** @param {URLSearchParams} query @returns {Choice} */
export function choiceOf(query) {
  const day = query.get("day") ?? "";
  const region = query.get("region") || null;
  return {
    camera: query.get("camera") || null,
    region,
    whole: query.get("whole") && !region ? "true" : null,
    label: query.get("label") || null,
    day: isDay(day) ? day : null,
  };
}

/** The choice as the daemon takes it. @param {Choice} choice */
export function queryOf({ day, ...names }) {
  if (!day) return names;
  const [after, before] = [0, 24].map((hour) => new Date(1000 * timeOn(day, hour)).toISOString());
  return { ...names, after, before };
}

/** @param {{camera: string | null, region?: string | null}} place */
export const placeName = ({ camera, region }) => (region ? `${camera} · ${region}` : `${camera}`);

/** @param {(change: Partial<Choice>) => void} choose */
export function filterBar(choose) {
  /** @type {PastPlace[]} */
  let places = [];
  let choice = choiceOf(new URLSearchParams());
  const camera = el("select");
  const region = el("select");
  const label = el("select");
  const day = el("input", { type: "date" });

  camera.onchange = () =>
    choose({ camera: camera.value || null, region: null, whole: null, label: null });
  region.onchange = () => {
    const whole = region.value === WHOLE ? "true" : null;
    choose({ region: whole ? null : region.value.slice(NAMED.length) || null, whole, label: null });
  };
  label.onchange = () => choose({ label: label.value || null });
  day.onchange = () => {
    if (!day.value || isDay(day.value)) choose({ day: day.value || null }); // not while it is typed
  };

  /** @param {string | null} chosen */
  function chooseDay(chosen) {
    day.value = chosen ?? "";
    choose({ day: chosen });
  }

  /** @param {number} days */
  const step = (days) => () => chooseDay(dayAfter(choice.day ?? dayOf(site.now), days));
  const steps = el(
    "div",
    { className: "row" },
    el("button", { ariaLabel: "The day before", onclick: step(-1) }, "‹"),
    el("button", { ariaLabel: "The day after", onclick: step(1) }, "›"),
    el("button", { onclick: () => chooseDay(null) }, "All days"),
  );

  function draw() {
    const ofCamera = places.filter((place) => !choice.camera || place.camera === choice.camera);
    const chosenRegion = choice.whole ? WHOLE : choice.region && NAMED + choice.region;
    const ofRegion = ofCamera.filter((place) => !chosenRegion || valueFor(place) === chosenRegion);
    const cameras = [
      ...places.map((place) => place.camera),
      ...site.cameras.map((one) => one.name),
    ];
    const regions = ofCamera.filter((place) => place.region || place.labels.length).map(valueFor);
    const labels = ofRegion.flatMap((place) => place.labels);
    offer(camera, "All cameras", cameras, choice.camera);
    offer(region, "All regions", regions, chosenRegion, regionText);
    offer(label, "All labels", labels, choice.label);
  }

  return {
    element: el(
      "div",
      { className: "history-filters", role: "search" },
      field("Camera", camera),
      field("Region", region),
      field("Label", label),
      field("Day", day),
      steps,
    ),

    /** @param {Choice} chosen */
    show(chosen) {
      choice = chosen;
      if (document.activeElement !== day) day.value = choice.day ?? "";
      draw();
    },

    async refresh() {
      ({ places } = await get("page/history/places"));
      draw();
    },
  };
}

/** @param {PastPlace} place */
const valueFor = ({ region }) => (region ? NAMED + region : WHOLE);

/** @param {string} value */
const regionText = (value) => (value === WHOLE ? "The whole picture" : value.slice(NAMED.length));

/**
 * The chosen value is offered even if the history has nothing of it.
 * @param {HTMLSelectElement} select
 * @param {string} all
 * @param {string[]} values
 * @param {string | null} chosen
 * @param {(value: string) => string} textOf
 */
function offer(select, all, values, chosen, textOf = String) {
  const sorted = [...new Set(chosen ? [...values, chosen] : values)].sort(byName);
  show(select, sorted, () => [
    el("option", { value: "" }, all),
    ...sorted.map((value) => el("option", { value }, textOf(value))),
  ]);
  if (select.value !== (chosen ?? "")) select.value = chosen ?? "";
}

export const byName = new Intl.Collator([], { numeric: true }).compare;
