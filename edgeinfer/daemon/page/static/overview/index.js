// Every camera and region at a glance, with those in trouble first.

import { poll, sentence } from "../shared/api.js";
import { el, heading, icon, show, update, write } from "../shared/dom.js";
import { outline, paintFrame } from "../shared/pictures.js";
import { cameraDot, hasTrouble, isLive, placeSummary, thingBoxes } from "../shared/places.js";
import { link, redirect } from "../shared/router.js";
import { cameraNamed, connection, onSite, site } from "../shared/site.js";

/** @typedef {import("../shared/site.js").Camera} Camera */

const PICTURE_PAUSE_MS = 1000;
const MOST_LARGE_TILES = 2;

/** @type {import("../shared/router.js").Screen} */
export function mount(root, { signal }) {
  const add = el(
    "a",
    { href: link("/add"), className: "button changes" },
    icon("plus"),
    "Add a camera",
  );
  const list = el("ul", { id: "tiles" });
  const empty = el("p", { className: "empty" });
  root.append(heading("Cameras", add), list, empty);

  /** @type {Map<string, ReturnType<typeof createTile>>} */
  const tiles = new Map();

  /** @param {Camera} camera */
  function drawTile(camera) {
    const tile = tiles.get(camera.name) ?? createTile(camera.name);
    tiles.set(camera.name, tile);
    tile.draw(camera);
    return tile.element;
  }

  onSite(signal, () => {
    const isEmpty = site.cameras.length === 0;
    if (isEmpty && site.ready && !site.locked) return redirect("/add");
    empty.hidden = !isEmpty;
    write(empty, site.ready ? "There are no cameras." : "The daemon is starting.");
    const cameras = site.cameras.toSorted((a, b) => Number(hasTrouble(b)) - Number(hasTrouble(a)));
    const elements = cameras.map(drawTile);
    list.classList.toggle("many", cameras.length > MOST_LARGE_TILES);
    show(
      list,
      cameras.map(({ name }) => name),
      () => elements,
    );
  });

  poll(signal, PICTURE_PAUSE_MS, async () => {
    for (const [name, { canvas }] of tiles) {
      if (signal.aborted || connection.lost) return;
      if (typeof cameraNamed(name)?.picture_age === "number") await paintFrame(canvas, name);
    }
  });
}

/** @param {string} name */
function createTile(name) {
  const href = link("/camera", { name });
  const canvas = el("canvas");
  const boxes = el("div", { className: "layer" });
  const picture = el("div", { className: "picture live" }, canvas, boxes);
  // The name is the same link, and one is enough for a keyboard or a screen reader.
  const thumbnail = el(
    "a",
    { href, className: "thumbnail", tabIndex: -1, ariaHidden: "true" },
    picture,
  );
  const words = el("div", { className: "words" });
  const element = el("li", { className: "tile" }, thumbnail, words);

  /** @param {Camera} camera */
  function draw(camera) {
    const regions = camera.places.filter(({ job }) => job !== "ignore");
    const outlines = regions.filter((place) => place.name).map(({ box }) => outline(box));
    element.classList.toggle("troubled", hasTrouble(camera));
    picture.classList.toggle("stale", !isLive(camera));
    update(boxes, ...outlines, ...thingBoxes(camera));
    update(
      words,
      el("div", { className: "title" }, el("h2", {}, el("a", { href }, name)), cameraDot(camera)),
      camera.state === "offline" && camera.cause && troubleLine(camera.cause),
      ...regions.flatMap((place) => [
        placeLink(camera, place),
        place.trouble && troubleLine(place.trouble),
      ]),
      regions.length === 0 && el("p", { className: "quiet" }, "Nothing is watched."),
    );
  }

  return { element, canvas, draw };
}

/** @param {string} cause */
const troubleLine = (cause) => el("p", { className: "cause small" }, sentence(cause));

/**
 * @param {Camera} camera
 * @param {import("../shared/site.js").Place} place
 */
function placeLink(camera, place) {
  const href = link("/camera", { name: camera.name, region: place.name ?? "" });
  return el("a", { href, className: "place" }, ...placeSummary(camera, place));
}
