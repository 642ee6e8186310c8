// The camera's picture with its boxes.

import { sentence } from "../shared/api.js";
import { el, update, write } from "../shared/dom.js";
import { outline, paintFrame } from "../shared/pictures.js";
import { isLive, thingBoxes } from "../shared/places.js";
import { area, contains } from "./boxes.js";
import { pointOn } from "./drawing.js";

/** @typedef {import("../shared/site.js").Camera} Camera */
/** @typedef {import("../shared/site.js").Place} Place */

/** @param {Camera} camera */
function curtainText({ state, cause, picture_age }) {
  if (state === "off") return "Switched off";
  if (state === "offline") return `Offline. ${sentence(cause ?? "")}`;
  return picture_age === null ? "Waiting for the first picture" : "";
}

/**
 * @param {string} name
 * @param {(region: string) => void} onChoose Called when a box is clicked.
 */
export function createStage(name, onChoose) {
  const canvas = el("canvas", { id: "frame", role: "img", ariaLabel: "The latest picture" });
  const boxes = el("div", { className: "layer" });
  const curtain = el("p", { className: "curtain" });
  const picture = el("div", { className: "picture live" }, canvas, boxes);
  const element = el("div", { id: "stage" }, picture, curtain);

  /**
   * @param {Camera} camera
   * @param {Place[]} places Those that get a box.
   * @param {Place | undefined} chosen
   */
  function draw(camera, places, chosen) {
    const outlines = places.map((place) => {
      const box = outline(place.box, place.name ?? "");
      box.classList.toggle("ignore", place.job === "ignore");
      box.classList.toggle("chosen", place === chosen);
      return box;
    });
    picture.classList.toggle("stale", !isLive(camera));
    update(boxes, ...outlines, ...thingBoxes(camera));
    write(curtain, curtainText(camera));
    boxes.onclick = (event) => {
      const clicked = places.filter(({ box }) => contains(box, pointOn(boxes, event)));
      const [smallest] = clicked.toSorted((a, b) => area(a.box) - area(b.box));
      if (smallest?.name) onChoose(smallest.name);
    };
  }

  async function paint() {
    await paintFrame(canvas, name);
    element.style.setProperty("--shape", picture.style.getPropertyValue("--shape"));
  }

  return { element, draw, paint };
}
