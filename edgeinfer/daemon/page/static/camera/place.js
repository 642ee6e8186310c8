// The chosen place: what it does, what its model sees, and what can be done with it.

import { button } from "../shared/actions.js";
import { address, send, sentence } from "../shared/api.js";
import { el, show, update } from "../shared/dom.js";
import { paint, scores } from "../shared/pictures.js";
import { isLive, titleOf } from "../shared/places.js";
import { link } from "../shared/router.js";
import { toastDone } from "../shared/toast.js";

/** @typedef {import("../shared/site.js").Camera} Camera */
/** @typedef {import("../shared/site.js").Place} Place */

/**
 * @param {string} camera
 * @param {boolean} watched
 */
export async function watchWhole(camera, watched) {
  await send("PUT", "page/whole", { camera, watched });
  toastDone(`The whole picture is ${watched ? "watched again" : "no longer watched"}.`);
}

/**
 * @param {string} camera
 * @param {Place} place
 */
async function remove(camera, { name, revision }) {
  const answer = await send("DELETE", "page/regions", { camera, region: name, revision });
  toastDone(`“${name}” is deleted.`, answer);
}

/** @param {Place} place */
function describeJob({ job, model, finder, taught, on }) {
  if (job === "ignore") return "No visitor is found in this area. It does not affect states.";
  const given = model ? `the model “${model}”` : "its camera's model";
  const namer = taught ? "the model that you taught" : given;
  if (job === "visitors") {
    if (!finder) return `It finds visitors with ${namer}.`;
    const how = finder === "motion" ? "by their movement" : `with ${finder}`;
    return `It finds visitors ${how}, and names them with ${namer}.`;
  }
  const what =
    job === "state" && !taught
      ? "It gives no label until it is taught."
      : `It is labelled by ${namer}.`;
  return on ? `${what} Its binary sensor is on for “${on}”.` : what;
}

/**
 * @param {Camera} camera
 * @param {Place} place
 */
function verdict(camera, place) {
  const top = place.things[0]?.top ?? place.top;
  const quiet = (/** @type {string} */ text) => el("p", { className: "quiet small" }, text);
  if (!place.watched) return [quiet("Its scores come here once it is taught.")];
  if (!top.length) {
    const isLooking = place.job === "visitors" && camera.state === "online";
    return [quiet(isLooking ? "Nothing is found at present." : "No result at present.")];
  }
  const isUnknown = place.label === "unknown";
  return [scores(top), isUnknown && quiet("No class is sure enough, so the sinks get “unknown”.")];
}

/**
 * A card for one place, whose view no other place's picture can reach.
 * @param {string} cameraName
 * @param {string | null} region
 * @param {(place: Place) => void} onEdit
 */
export function createPlaceCard(cameraName, region, onEdit) {
  const about = el("div", { className: "stack" });
  const canvas = el("canvas", { id: "view", role: "img", ariaLabel: "The model's view" });
  const figure = el(
    "figure",
    {},
    canvas,
    el("figcaption", { ariaHidden: "true" }, "The model's view"),
  );
  const top = el("div", { id: "top", className: "stack" });
  const seen = el("div", { className: "seen live" }, figure, top);
  const actions = el("div", { className: "row wrap" });
  const element = el("section", { id: "place", className: "card" }, about, seen, actions);

  /**
   * @param {Camera} camera
   * @param {Place} place
   */
  function draw(camera, place) {
    const badge =
      place.from_file &&
      region !== null &&
      el("span", { className: "badge" }, "From the config file");
    update(
      about,
      el("div", { className: "heading" }, el("h2", {}, titleOf(place)), badge),
      el("p", { className: "quiet" }, describeJob(place)),
      place.trouble && el("p", { className: "problem" }, sentence(place.trouble)),
    );
    seen.hidden = place.job === "ignore";
    figure.hidden = camera.picture_age === null;
    figure.classList.toggle("stale", !isLive(camera));
    update(top, ...verdict(camera, place));

    // What the buttons hold must be as new as what is shown.
    const { job, revision, from_file, taught, classes } = place;
    const isFixed = from_file || camera.own_steps;
    const history = link("/history", { camera: cameraName, region });
    show(actions, [job, revision, isFixed, taught, classes], () => [
      region !== null && !isFixed && button("Edit", () => onEdit(place), "changes"),
      region !== null &&
        !isFixed &&
        button("Delete", () => remove(cameraName, place), "danger changes"),
      region === null &&
        !camera.own_steps &&
        button("Stop watching it", () => watchWhole(cameraName, false), "changes"),
      job !== "ignore" &&
        region !== null &&
        el("a", { href: history, className: "button plain" }, "Its history"),
    ]);
  }

  const paintView = () => paint(canvas, address("page/view", { camera: cameraName, region }));
  return { element, draw, paintView };
}
