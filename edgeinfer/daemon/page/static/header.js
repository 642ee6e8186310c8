// The header: the site's name, the screens, and the site's health with all that troubles it.

import { button } from "./shared/actions.js";
import { send } from "./shared/api.js";
import { confirm } from "./shared/dialog.js";
import { byId, el, icon, plural, show, write } from "./shared/dom.js";
import { titleOf } from "./shared/places.js";
import { currentAddress, link } from "./shared/router.js";
import { isOutOfReach, refusesAll, sinkTitle } from "./shared/sinks.js";
import { connection, onSite, site } from "./shared/site.js";
import { toastDone } from "./shared/toast.js";

/** @typedef {{text: string, href?: string, taught?: {camera: string, region: string}}} Trouble */

const SCREENS = /** @type {const} */ ([
  { title: "Cameras", picture: "camera", paths: ["/", "/camera", "/add", "/edit"] },
  { title: "History", picture: "clock", paths: ["/history"] },
  { title: "Review", picture: "check", paths: ["/review"] },
  { title: "Try", picture: "picture", paths: ["/try"] },
  { title: "Settings", picture: "sliders", paths: ["/settings"] },
]);

export function mountHeader() {
  addEventListener("hashchange", () => {
    drawScreens();
    expandTroubles(false);
  });
  byId("health").onclick = () => expandTroubles(byId("health").ariaExpanded === "false");
  drawScreens();
  onSite(new AbortController().signal, drawHealth);
}

/** @param {boolean} isExpanded */
function expandTroubles(isExpanded) {
  byId("health").ariaExpanded = `${isExpanded}`;
  byId("troubles").hidden = !isExpanded;
  if (isExpanded) scrollTo(0, 0);
}

function drawScreens() {
  const { path } = currentAddress();
  const links = SCREENS.map(({ title, picture, paths }) => {
    const ariaCurrent = paths.some((one) => one === path) ? "page" : null;
    return el("a", { href: link(paths[0]), ariaCurrent }, icon(picture), title);
  });
  byId("screens").replaceChildren(...links);
}

function drawHealth() {
  const { lost } = connection;
  const troubles = lost ? [] : findTroubles();
  const [word, tone] = health(troubles);
  write(byId("site-name"), site.name);
  write(byId("health-word"), word);
  byId("health-word").dataset.tone = tone;
  write(byId("lost"), lost ? `${lost.message} What you see may be out of date.` : "");
  byId("locked").hidden = !site.locked;
  document.title = tone === "bad" ? `${word} · ${site.name}` : site.name;
  show(byId("troubles"), [troubles, word], () => {
    if (troubles.length) return el("ul", {}, ...troubles.map(troubleItem));
    return el("p", {}, tone === "good" ? "Every camera and sink is in order." : `${word}.`);
  });
}

/**
 * @param {Trouble[]} troubles
 * @returns {[string, import("./shared/dom.js").Tone]}
 */
function health(troubles) {
  const isAnyCamera = (/** @type {string} */ state) => site.cameras.some((c) => c.state === state);
  if (connection.lost) return [connection.lost.status === 401 ? "Signed out" : "No answer", "bad"];
  if (troubles.length) return [plural(troubles.length, "problem"), "bad"];
  if (!site.ready || isAnyCamera("starting")) return ["Starting", "idle"];
  return isAnyCamera("online") ? ["All is well", "good"] : ["Not watching", "idle"];
}

function findTroubles() {
  /** @type {Trouble[]} */
  const troubles = [];
  if (site.problem) {
    troubles.push({ text: `The config was refused, and the old one runs on: ${site.problem}` });
  }
  for (const { text, camera, region } of site.alerts) {
    troubles.push(camera && region ? { text, taught: { camera, region } } : { text });
  }
  for (const { name, state, cause, places } of site.cameras) {
    if (state === "offline") {
      const text = `${name} is offline${cause ? `: ${cause}` : "."}`;
      troubles.push({ text, href: link("/camera", { name }) });
      continue;
    }
    for (const place of places.filter(({ trouble }) => trouble)) {
      if (site.alerts.some(({ camera, region }) => camera === name && region === place.name))
        continue;
      const text = `${name}, ${titleOf(place)}: ${place.trouble}`;
      troubles.push({ text, href: link("/camera", { name, region: place.name ?? "" }) });
    }
  }
  for (const sink of site.sinks.filter(isOutOfReach)) {
    const backlog = sink.waiting ? ` It has ${plural(sink.waiting, "event")} waiting.` : "";
    troubles.push({
      text: `Nothing reaches ${sinkTitle(sink)}.${backlog}`,
      href: link("/settings"),
    });
  }
  for (const sink of site.sinks.filter(refusesAll)) {
    const text = `Every event is refused by ${sinkTitle(sink)}, and is not sent again.`;
    troubles.push({ text, href: link("/settings") });
  }
  return troubles;
}

/** @param {Trouble} trouble */
function troubleItem({ text, href, taught }) {
  const undo = taught && button("Undo this teaching", () => undoTeaching(taught), "changes");
  return el("li", {}, el("span", {}, text), href && el("a", { href }, "Open"), undo);
}

/** @param {{camera: string, region: string}} place */
async function undoTeaching(place) {
  const title = `Undo the teaching of “${place.region}”?`;
  if (!(await confirm(title, "Its examples stay.", "Undo teaching"))) return;
  toastDone("The teaching is undone.", await send("DELETE", "page/model", place));
}
