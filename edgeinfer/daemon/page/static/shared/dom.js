// Builds elements. Strings only ever become text nodes, so no name or label can become markup.
//
//   el("p", { className: "quiet" }, "Seen by ", camera.name, isOld && " long ago")
//   show(list, rows, () => rows.map(row))    // in a view that runs on every poll

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {"good" | "bad" | "idle"} Tone */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * Replaces the children, leaving out those that are false, null or empty.
 * @param {Element} parent
 * @param {Child[]} children
 */
export const fill = (parent, ...children) => parent.replaceChildren(...present(children));

/** @param {string} id An element of index.html. */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Leaves equal text alone, which keeps a selection and spares screen readers.
 * @param {Element} element
 * @param {string} text
 */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Rebuilds the children only when `data` has changed. The focus goes back to the control with the
 * same `name`, `href` or text.
 * @param {Element} parent
 * @param {unknown} data
 * @param {() => Child | Child[]} build
 */
export function show(parent, data, build) {
  const key = JSON.stringify(data);
  if (shown.get(parent) === key) return;
  shown.set(parent, key);
  const focused = parent.querySelector(":focus");
  fill(parent, ...[build()].flat());
  if (!focused) return;
  const controls = /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(focused.tagName)]);
  controls.find((one) => identity(one) === identity(focused))?.focus({ preventScroll: true });
}

/**
 * As `show`, for children that are cheap to build and are plainer to compare than their data.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const markup = present(children).map((child) =>
    child instanceof Element ? child.outerHTML : child,
  );
  show(parent, markup, () => children);
}

/** @param {Element} control */
const identity = (control) =>
  control.getAttribute("name") ?? control.getAttribute("href") ?? control.textContent;

/**
 * One line, which ends in an ellipsis if it is too long.
 * @param {string} text
 */
export const clipped = (text, className = "") =>
  el("span", { className: `clipped ${className}`, title: text }, text);

/**
 * A word after a coloured dot.
 * @param {string} text
 * @param {Tone} tone
 */
export function stateDot(text, tone) {
  const state = el("span", { className: "state" }, text);
  state.dataset.tone = tone;
  return state;
}

/**
 * A screen's title, with its controls on the right.
 * @param {string} title
 * @param {Child[]} controls
 */
export const heading = (title, ...controls) =>
  el("div", { className: "heading" }, el("h1", {}, title), ...controls);

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const card = (title, ...children) =>
  el("section", { className: "card" }, el("h2", {}, title), ...children);

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/**
 * @param {number} count
 * @param {string} noun
 */
export const plural = (count, noun, nouns = `${noun}s`) =>
  `${count.toLocaleString()} ${count === 1 ? noun : nouns}`;

/** @param {number} share */
export function bar(share) {
  const filled = el("div");
  filled.style.width = percent(share);
  return el("div", { className: "bar" }, filled);
}

const ICONS = {
  camera: "M3 7h12v10H3zM15 11l6-3v8l-6-3",
  check: "M4 5h16v14H4zM8.5 12l2.5 2.5 4.5-5",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2",
  close: "M6 6l12 12M18 6L6 18",
  picture: "M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 5M15 9h.01",
  plus: "M12 5v14M5 12h14",
  sliders: "M4 8h9m4 0h3M4 16h3m4 0h9M15 5v6M9 13v6",
};

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const path = document.createElementNS(svg.namespaceURI, "path");
  path.setAttribute("d", ICONS[name]);
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.ariaHidden = "true";
  svg.classList.add("icon");
  svg.append(path);
  return svg;
}
