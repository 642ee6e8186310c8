// Live pictures, the boxes on them, and the scores beside them.

import { address, cameraPath, getBlob } from "./api.js";
import { bar, clipped, el, percent } from "./dom.js";

const WIDEST = 1600;
const WIDTH_STEP = 80;

/** @param {Element} element */
function isInSight(element) {
  const { top, right, bottom, left } = element.getBoundingClientRect();
  return bottom > 0 && right > 0 && top < innerHeight && left < innerWidth;
}

/**
 * Draws the picture at `url` while the canvas is in sight, and gives its parent the picture's
 * `--shape`. If none comes, the old one stays and is greyed.
 * @param {HTMLCanvasElement} canvas
 * @param {string} url
 */
export async function paint(canvas, url) {
  if (!isInSight(canvas)) return;
  const picture = await getBlob(url)
    .then(createImageBitmap)
    .catch(() => null);
  canvas.classList.toggle("stale", !picture);
  if (!picture) return;
  canvas.width = picture.width;
  canvas.height = picture.height;
  canvas.getContext("2d")?.drawImage(picture, 0, 0);
  canvas.parentElement?.style.setProperty("--shape", `${picture.width / picture.height}`);
  picture.close();
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {string} camera
 */
export function paintFrame(canvas, camera) {
  const steps = Math.ceil((canvas.clientWidth * devicePixelRatio) / WIDTH_STEP) || 1;
  const width = Math.min(steps * WIDTH_STEP, WIDEST);
  return paint(canvas, address(cameraPath(camera, "frame"), { width }));
}

/**
 * @param {HTMLElement} element
 * @param {import("./site.js").Box} box
 */
export function placeAt(element, [left, top, right, bottom]) {
  const insets = [top, 1 - right, 1 - bottom, left];
  element.style.inset = insets.map((inset) => `${100 * inset}%`).join(" ");
}

/**
 * A box over a picture, for a parent that has the picture's size and `position: relative`.
 * @param {import("./site.js").Box} box
 */
export function outline(box, text = "", className = "") {
  const element = el("div", { className: `box ${className}` }, text && clipped(text, "tag"));
  placeAt(element, box);
  return element;
}

/** @param {import("./site.js").Score[]} top */
export function scores(top) {
  const rows = top.slice(0, 5).map(({ label, score }) => {
    const words = el("div", { className: "row" }, clipped(label), el("span", {}, percent(score)));
    return el("li", {}, words, bar(score));
  });
  return el("ol", { className: "scores" }, ...rows);
}
