// Drawing, moving and resizing a box on the picture, by mouse, touch and keyboard.

import { el } from "../shared/dom.js";
import { placeAt } from "../shared/pictures.js";
import { contains, faultOf, moved, resized, spanning } from "./boxes.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {import("./boxes.js").Point} Point */

const KEY_STEP = 0.01;
const CORNERS = ["top left", "top right", "bottom left", "bottom right"];

/** @type {Box} */
const MIDDLE = [0.35, 0.35, 0.65, 0.65];

/** @type {Record<string, Point>} */
const ARROWS = {
  ArrowLeft: { x: -KEY_STEP, y: 0 },
  ArrowRight: { x: KEY_STEP, y: 0 },
  ArrowUp: { x: 0, y: -KEY_STEP },
  ArrowDown: { x: 0, y: KEY_STEP },
};

/**
 * @param {Element} element
 * @param {MouseEvent} event
 * @returns {Point}
 */
export function pointOn(element, { clientX, clientY }) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return { x: (clientX - left) / width, y: (clientY - top) / height };
}

/**
 * A surface to lay over the picture.
 * @param {(box: Box) => void} onDraw
 */
export function createDrawing(onDraw) {
  const handles = CORNERS.map((corner) => el("div", { className: `handle ${corner}` }));
  const outline = el("div", { className: "draft", hidden: true }, ...handles);
  const ariaLabel = "The box. Arrow keys move it, and resize it with Shift.";
  const surface = el(
    "div",
    { id: "drawing", role: "application", tabIndex: 0, ariaLabel },
    outline,
  );

  /** @type {Box | null} */
  let box = null;
  /** @type {((point: Point) => Box) | null} */
  let drag = null;

  /** A faulty box is not shown. @param {Box} next */
  function showBox(next) {
    box = faultOf(next) ? null : next;
    outline.hidden = !box;
    if (box) placeAt(outline, box);
  }

  /** A mere click or tap leaves the box as it was. @param {Box} next */
  function draw(next) {
    if (faultOf(next)) return;
    showBox(next);
    onDraw(next);
  }

  surface.onpointerdown = (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    const handle = handles.find((one) => one === event.target);
    drag = dragFrom(pointOn(surface, event), box, handle);
    surface.setPointerCapture(event.pointerId);
  };
  surface.onpointermove = (event) => {
    if (drag && event.isPrimary) draw(drag(pointOn(surface, event)));
  };
  surface.onlostpointercapture = () => {
    drag = null;
  };
  surface.onkeydown = (event) => {
    const step = ARROWS[event.key];
    if (!step) return;
    event.preventDefault();
    if (!box) draw(MIDDLE);
    else draw(event.shiftKey ? resized(box, step) : moved(box, step));
  };

  return { surface, showBox };
}

/**
 * A drag from a corner resizes the box, one from inside moves it, and any other draws it anew.
 * @param {Point} start
 * @param {Box | null} box
 * @param {HTMLElement} [handle]
 * @returns {(point: Point) => Box}
 */
function dragFrom(start, box, handle) {
  if (box && handle) {
    const [left, top, right, bottom] = box;
    const x = handle.classList.contains("left") ? right : left;
    const y = handle.classList.contains("top") ? bottom : top;
    return (point) => spanning({ x, y }, point);
  }
  if (box && contains(box, start)) {
    return (point) => moved(box, { x: point.x - start.x, y: point.y - start.y });
  }
  return (point) => spanning(start, point);
}
