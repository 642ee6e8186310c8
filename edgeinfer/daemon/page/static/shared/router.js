// Shows the screen that the address names, as in "#/camera?name=yard".
//
// A screen is `mount(root, { query, signal })`. It fills `root`, beginning with a `heading`, and
// stops its polls and listeners when `signal` aborts. Every new address mounts a screen afresh,
// except one that was given to `remember`.

import { address } from "./api.js";
import { el } from "./dom.js";

/** @typedef {{query: URLSearchParams, signal: AbortSignal}} Visit */
/** @typedef {(root: HTMLElement, visit: Visit) => void | Promise<void>} Screen */
/** @typedef {(path: string, query?: import("./api.js").Query) => void} Navigate */

/**
 * An address for `href`.
 * @param {string} path
 * @param {import("./api.js").Query} [query]
 */
export const link = (path, query) => `#${address(path, query)}`;

/** @type {Navigate} */
export const go = (path, query) => location.assign(link(path, query));

/** Goes there, and leaves no step for the Back button. @type {Navigate} */
export const redirect = (path, query) => location.replace(link(path, query));

/** Puts a choice into the address, so that it survives a reload. @type {Navigate} */
export const remember = (path, query) => history.replaceState(null, "", link(path, query));

export function currentAddress() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path || "/", query: new URLSearchParams(query.join("?")) };
}

/**
 * @param {HTMLElement} outlet
 * @param {Record<string, Screen>} screens
 */
export function startRouter(outlet, screens) {
  let visit = new AbortController();

  function mount() {
    visit.abort();
    visit = new AbortController();
    const { path, query } = currentAddress();
    const screen = path.startsWith("/") && screens[path];
    if (!screen) return redirect("/");
    const root = el("div", { className: "screen" });
    outlet.replaceChildren(root);
    return screen(root, { query, signal: visit.signal });
  }

  addEventListener("hashchange", () => {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    outlet.focus({ preventScroll: true });
    scrollTo(0, 0);
    mount();
  });
  mount();
}
