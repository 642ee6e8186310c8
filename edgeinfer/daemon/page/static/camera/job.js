// The fields that say what a region does.

import { el, fill } from "../shared/dom.js";
import { choice, field, select, textInput } from "../shared/fields.js";
import { site } from "../shared/site.js";

/** @typedef {import("../shared/site.js").Job} Job */
/** @typedef {import("../shared/site.js").Place} Place */

/** @type {[job: Job, title: string, hint: string][]} */
const JOBS = [
  ["state", "A state that I teach", "Such as open or closed, from a few examples."],
  ["model", "A ready-made model", "It names what it sees, with no teaching."],
  ["visitors", "Finding visitors", "It names each animal, person or thing that comes by."],
];
const ON_LABEL = "Binary sensor is on for";
const ON_HINT =
  "Optional. Home Assistant gets a sensor that is on for this class. Usual pairs, such as open and closed, get one anyway.";

/**
 * The site's models of a kind, and the chosen one even if the config no longer lists it.
 * @param {string} kind
 * @param {string | null | undefined} chosen
 * @returns {[string, string][]}
 */
function modelOptions(kind, chosen) {
  const names = site.models.filter((model) => model.kind === kind).map(({ name }) => name);
  if (chosen && !names.includes(chosen)) names.push(chosen);
  return names.map((name) => [name, name]);
}

/** @param {Place} [place] */
export function createJobFields(place) {
  let job = place?.job ?? "state";
  const detector = place?.finder === "motion" ? null : place?.finder;
  const finder = select([["motion", "Movement"], ...modelOptions("detector", detector)], detector);
  const model = select(modelOptions("classifier", place?.model), place?.model);
  const typedOn = textInput({ value: place?.on ?? "", placeholder: "open", maxLength: 200 });
  const classes = new Set([...(place?.classes ?? []), ...(place?.on ? [place.on] : [])]);
  const classOptions = [...classes].map(
    (label) => /** @type {[string, string]} */ ([label, label]),
  );
  const taughtOn = select([["", "Not chosen"], ...classOptions], place?.on);
  const details = el("div", { className: "stack" });

  const onControl = () => (job === "state" && place?.taught ? taughtOn : typedOn);

  /** @param {Job} chosen */
  function choose(chosen) {
    job = chosen;
    fill(
      details,
      job === "visitors" && field("Find them by", finder),
      job !== "state" && field(job === "model" ? "Model" : "Name them with", model),
      job !== "visitors" && field(ON_LABEL, onControl(), ON_HINT),
    );
  }

  const choices = JOBS.map(([value, title, hint]) => {
    const radio = el("input", { type: "radio", name: "job", checked: value === job });
    radio.onchange = () => choose(value);
    return choice(title, radio, hint);
  });
  choose(job);

  const jobs = el("fieldset", {}, el("legend", {}, "What it does"), ...choices);
  return {
    element: el("div", { className: "stack" }, jobs, details),
    // The daemon leaves out what the job does not use.
    read: () => ({ job, model: model.value, finder: finder.value, on: onControl().value.trim() }),
  };
}
