// The geometry of a box, in fractions of the picture.

/** @typedef {import("../shared/site.js").Box} Box */
/** @typedef {{x: number, y: number}} Point */

const SMALLEST_SIDE = 0.005;

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** @param {Box} box */
const rounded = (box) =>
  /** @type {Box} */ (box.map((edge) => Math.round(1000 * clamp(edge, 0, 1)) / 1000));

/**
 * The box with these opposite corners.
 * @param {Point} a
 * @param {Point} b
 */
export const spanning = (a, b) =>
  rounded([Math.min(a.x, b.x), Math.min(a.y, b.y), Math.max(a.x, b.x), Math.max(a.y, b.y)]);

/**
 * It keeps its size, and stops at the picture's edges.
 * @param {Box} box
 * @param {Point} by
 */
export function moved([left, top, right, bottom], by) {
  const x = clamp(by.x, -left, 1 - right);
  const y = clamp(by.y, -top, 1 - bottom);
  return rounded([left + x, top + y, right + x, bottom + y]);
}

/**
 * Moves the right and bottom edges.
 * @param {Box} box
 * @param {Point} by
 */
export function resized([left, top, right, bottom], by) {
  const least = 2 * SMALLEST_SIDE;
  const corner = {
    x: Math.max(right + by.x, left + least),
    y: Math.max(bottom + by.y, top + least),
  };
  return spanning({ x: left, y: top }, corner);
}

/**
 * @param {Box} box
 * @param {Point} point
 */
export const contains = ([left, top, right, bottom], { x, y }) =>
  left <= x && x <= right && top <= y && y <= bottom;

/** @param {Box} box */
export const area = ([left, top, right, bottom]) => (right - left) * (bottom - top);

/** What is wrong with a box, or "" if nothing is. @param {Box} box */
export function faultOf(box) {
  const [left, top, right, bottom] = box;
  if (box.every(Number.isNaN)) return "Drag across the picture to draw a box, or type its edges.";
  if (box.some(Number.isNaN)) return "Each of the four edges needs a number, such as 0.25.";
  if (box.some((edge) => edge < 0 || edge > 1)) {
    return "Edges are fractions of the picture, from 0 to 1, and not pixels.";
  }
  if (left >= right) return "The left edge must be left of the right edge.";
  if (top >= bottom) return "The top edge must be above the bottom edge.";
  return Math.min(right - left, bottom - top) < SMALLEST_SIDE ? "The box is too small." : "";
}
