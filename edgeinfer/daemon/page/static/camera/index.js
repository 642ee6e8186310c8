// One camera: its live picture, its regions, and the one that is chosen or being edited.

import { button } from "../shared/actions.js";
import { cameraPath, poll, send } from "../shared/api.js";
import { el, icon, show, update } from "../shared/dom.js";
import { cameraDot, placeSummary } from "../shared/places.js";
import { link, remember } from "../shared/router.js";
import { cameraNamed, connection, onSite, refresh, site } from "../shared/site.js";
import { toastDone } from "../shared/toast.js";
import { mount as mountTeaching } from "../teach/index.js";
import { createEditor } from "./editor.js";
import { createPipeline } from "./pipeline.js";
import { createPlaceCard, watchWhole } from "./place.js";
import { createStage } from "./stage.js";

/** @typedef {import("../shared/site.js").Camera} Camera */
/** @typedef {import("../shared/site.js").Place} Place */

const PICTURE_PAUSE_MS = 300;

/** A place as the address names it. The whole picture is "". @param {Place} place */
const keyOf = (place) => place.name ?? "";

/** @param {Camera} camera */
const regionsOf = (camera) => camera.places.filter(({ name, job }) => name && job !== "ignore");

/** @type {import("../shared/router.js").Screen} */
export function mount(root, { query, signal }) {
  const screen = new CameraScreen(root, query.get("name") ?? "", query.get("region"), signal);
  onSite(signal, () => screen.draw());
  poll(signal, PICTURE_PAUSE_MS, () => screen.paint());
}

class CameraScreen {
  #state = el("span");
  #controls = el("div", { className: "row wrap" });
  #hint = el("p", { className: "hint", role: "status", hidden: true });
  #gone = el("p", { className: "empty" });
  #tools = el("div", { className: "row wrap changes" });
  #places = el("div", { id: "places", role: "group", ariaLabel: "Regions" });
  #offer = el("div");
  #details = el("div", { className: "stack" });
  #teaching = el("div");
  #side = el("div", { className: "stack" }, this.#places, this.#offer, this.#details);
  #workspace = el("div", { id: "workspace" });

  /** @type {(ReturnType<typeof createEditor> & {region: string | null | undefined}) | null} */
  #editor = null;
  /** @type {ReturnType<typeof createPlaceCard> | null} */
  #placeCard = null;
  #teachingVisit = new AbortController();
  #hasAddedFirstRegion = false;

  #name;
  #chosen;
  #signal;
  #stage;

  /**
   * @param {HTMLElement} root
   * @param {string} name
   * @param {string | null} chosen
   * @param {AbortSignal} signal
   */
  constructor(root, name, chosen, signal) {
    this.#name = name;
    this.#chosen = chosen;
    this.#signal = signal;
    this.#stage = createStage(name, (region) => this.#choose(region));
    const title = el("div", { className: "row wrap" }, el("h1", {}, name || "Camera"), this.#state);
    const live = el("div", { id: "live", className: "card" }, this.#stage.element, this.#tools);
    this.#workspace.append(live, this.#side, createPipeline(name, signal));
    root.append(
      el("div", { className: "heading camera" }, title, this.#controls),
      this.#gone,
      this.#hint,
      this.#workspace,
    );
  }

  draw() {
    const camera = cameraNamed(this.#name);
    this.#workspace.hidden = !camera;
    this.#controls.hidden = !camera;
    this.#gone.hidden = Boolean(camera);
    this.#hint.hidden = !camera?.hint;
    update(this.#hint, camera?.hint);
    update(this.#state, camera && cameraDot(camera));
    if (!camera) return update(this.#gone, ...whyNoCamera());

    const first = regionsOf(camera)[0] ?? camera.places[0];
    if (this.#chosen === null && first) return this.#choose(keyOf(first));
    const chosen = camera.places.find((place) => keyOf(place) === this.#chosen);
    const boxed = camera.places.filter(({ name }) => name && name !== this.#editor?.region);
    this.#stage.draw(camera, boxed, this.#editor ? undefined : chosen);
    show(this.#controls, [camera.state === "off", camera.from_file], () => controlsOf(camera));
    this.#drawTools(camera);
    this.#drawPlaces(camera, chosen);
    this.#drawOffer(camera);
    this.#drawDetails(camera, chosen);
  }

  async paint() {
    const camera = cameraNamed(this.#name);
    if (!camera || camera.picture_age === null || connection.lost) return;
    const hasMovingBoxes = camera.places.some(({ job }) => job === "visitors");
    await Promise.all([
      this.#stage.paint(),
      this.#placeCard?.paintView(),
      hasMovingBoxes && refresh(),
    ]);
  }

  /** @param {string} region */
  #choose(region) {
    this.#chosen = region;
    if (this.#signal.aborted) return;
    remember("/camera", { name: this.#name, region });
    this.draw();
  }

  /** @param {Camera} camera */
  #drawTools(camera) {
    this.#tools.hidden = this.#editor !== null;
    show(this.#tools, [camera.own_steps, camera.watches_whole], () => {
      if (camera.own_steps) {
        return el(
          "p",
          { className: "quiet" },
          "It has its own steps, so the config file sets its regions.",
        );
      }
      return [
        button([icon("plus"), "Draw a region"], () => this.#edit(false), "primary"),
        button("Ignore an area", () => this.#edit(true)),
        !camera.watches_whole &&
          button("Watch the whole picture", () => watchWhole(this.#name, true), "plain"),
      ];
    });
  }

  /**
   * @param {Camera} camera
   * @param {Place | undefined} chosen
   */
  #drawPlaces(camera, chosen) {
    const isArea = (/** @type {Place} */ place) => Number(place.job === "ignore");
    const areasLast = camera.places.toSorted((a, b) => isArea(a) - isArea(b));
    const buttons = areasLast.map((place) => {
      const name = keyOf(place);
      const ariaPressed = `${place === chosen}`;
      const onclick = () => this.#choose(name);
      return el(
        "button",
        { className: "place", name, ariaPressed, onclick },
        ...placeSummary(camera, place),
      );
    });
    this.#places.hidden = buttons.length === 0;
    update(this.#places, ...buttons);
  }

  /** @param {Camera} camera */
  #drawOffer(camera) {
    const isOffered = this.#hasAddedFirstRegion && camera.watches_whole;
    const close = () => {
      this.#hasAddedFirstRegion = false;
      this.draw();
    };
    this.#offer.hidden = !isOffered;
    show(this.#offer, null, () => {
      const text =
        "The whole picture goes on being watched beside this region, and keeps its sensor.";
      const stop = button("Stop watching the whole picture", () =>
        watchWhole(this.#name, false).then(close),
      );
      const buttons = el("div", { className: "row wrap" }, stop, button("Keep it", close));
      return el("div", { className: "hint stack" }, el("p", {}, text), buttons);
    });
  }

  /**
   * When the chosen place has gone, no other takes its room, since its buttons would come to lie
   * under the pointer.
   * @param {Camera} camera
   * @param {Place | undefined} chosen
   */
  #drawDetails(camera, chosen) {
    show(this.#details, [this.#chosen, Boolean(chosen)], () => {
      const onEdit = (/** @type {Place} */ place) => this.#edit(place.job === "ignore", place);
      this.#placeCard = chosen ? createPlaceCard(this.#name, chosen.name, onEdit) : null;
      if (this.#placeCard) return [this.#placeCard.element, this.#teaching];
      return el("p", { className: "card empty" }, whyNoPlace(this.#chosen));
    });
    if (chosen) this.#placeCard?.draw(camera, chosen);

    const region = chosen?.teachable ? chosen.name : null;
    this.#teaching.hidden = !region;
    show(this.#teaching, region, () => {
      this.#teachingVisit.abort();
      this.#teachingVisit = new AbortController();
      const signal = AbortSignal.any([this.#signal, this.#teachingVisit.signal]);
      const panel = el("div", { className: "stack" });
      if (region) mountTeaching(panel, { camera: this.#name, region, signal });
      return panel;
    });
  }

  /**
   * @param {boolean} isArea
   * @param {Place} [place]
   */
  #edit(isArea, place) {
    const camera = cameraNamed(this.#name);
    if (!camera) return;
    const onSaved = (/** @type {string} */ name) => {
      this.#hasAddedFirstRegion ||= !place && !isArea && regionsOf(camera).length === 0;
      this.#choose(name);
      this.#endEdit();
      toastDone(`“${name}” is saved.`);
    };
    const editor = createEditor({
      camera,
      place,
      isArea,
      onSaved,
      onCancel: () => this.#endEdit(),
    });
    this.#editor = { ...editor, region: place?.name };
    this.#side.replaceWith(editor.element);
    this.#stage.element.append(editor.surface);
    this.draw();
    scrollTo(0, 0);
    editor.surface.focus({ preventScroll: true });
  }

  #endEdit() {
    this.#editor?.element.replaceWith(this.#side);
    this.#editor?.surface.remove();
    this.#editor = null;
    this.draw();
    const next = this.#places.querySelector("[aria-pressed=true]") ?? this.#tools.firstElementChild;
    if (next instanceof HTMLElement) next.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

/** @param {Camera} camera */
function controlsOf({ name, state, from_file }) {
  const isOff = state === "off";
  async function flip() {
    await send("PUT", cameraPath(name, "enabled"), isOff);
    toastDone(`“${name}” is switched ${isOff ? "on" : "off"}.`);
  }
  const toggle = button(isOff ? "Switch on" : "Switch off", flip, "changes");
  toggle.name = "switch";
  const edit = el(
    "a",
    { href: link("/edit", { camera: name }), className: "button changes" },
    "Edit camera",
  );
  return [
    from_file && el("span", { className: "badge" }, "From the config file"),
    el("a", { href: link("/history", { camera: name }), className: "button" }, "History"),
    !from_file && edit,
    toggle,
  ];
}

function whyNoCamera() {
  if (!site.ready) return ["The daemon is starting."];
  const all = el("a", { href: link("/") }, "See all cameras");
  return ["There is no such camera. It may have been renamed or removed. ", all];
}

/** @param {string | null} region */
function whyNoPlace(region) {
  if (region === null) return "Nothing is watched here yet. Draw a region to begin.";
  return region ? `“${region}” was deleted or renamed.` : "The whole picture is not watched.";
}
