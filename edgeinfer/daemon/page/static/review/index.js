// The review screen: the moments in which a taught region was unsure, to be filed or dismissed.

import { act, button } from "../shared/actions.js";
import { address, get, poll, send } from "../shared/api.js";
import { openDialog } from "../shared/dialog.js";
import { clipped, el, heading, percent, plural, show } from "../shared/dom.js";
import { link } from "../shared/router.js";
import { moment as when } from "../shared/time.js";
import { toastDone } from "../shared/toast.js";
import { ENDS_SENSOR } from "../teach/advice.js";
import { classButton, filedText, newClassForm } from "../teach/filing.js";
import { summary } from "../teach/report.js";
import { reloader, teach } from "../teach/teaching.js";

/** @typedef {{id: string, time: number, guess: string | null, score: number, light: number}} Moment */
/** @typedef {import("../teach/teaching.js").Place} Place */
/** @typedef {Place & {classes: string[], is_outdated: boolean, ends_sensor: boolean, moments: Moment[]}} Queue */
/** @typedef {() => Promise<void>} Reload */

const PAUSE_MS = 3000;
const DARK = 35; // the mean grey, of 255, under which a picture is brightened for the eye
const BRIGHTENED = 80;

/**
 * @param {Place} place
 * @param {Moment[]} moments
 * @param {Reload} reload
 */
async function dismiss(place, moments, reload) {
  const ids = moments.map(({ id }) => id);
  const answer = await send("DELETE", "page/review", { ...place, ids }).finally(reload);
  toastDone(`Dismissed ${plural(answer.dismissed, "moment")}.`, answer, reload);
}

/**
 * @param {Queue} queue
 * @param {Moment} moment
 * @param {Reload} reload
 */
function momentCard({ camera, region, classes }, moment, reload) {
  const place = { camera, region };
  const { id, time, guess, score } = moment;
  const isDark = moment.light < DARK;

  function picture() {
    const src = address("page/review/picture", { ...place, id });
    const image = el("img", { loading: "lazy", src, alt: `${region} at ${when(time)}` });
    if (isDark) image.style.filter = `brightness(${BRIGHTENED / Math.max(moment.light, 8)})`;
    const note = isDark && el("span", { className: "badge" }, "Brightened");
    return el("div", { className: "moment-picture" }, image, note);
  }

  /** @param {string} label */
  async function file(label, isKnown = false) {
    const fields = { ...place, label, moment: id, is_known: isKnown };
    const filed = await send("POST", "page/examples", fields).finally(reload);
    toastDone(filedText(filed), filed, reload);
  }
  function fileAsNew() {
    const naming = newClassForm("File it", (label) => file(label).then(() => dialog.close()));
    const dialog = openDialog("File under a new class", picture(), naming);
  }

  const doubt = guess === null ? "Unlike its examples" : `${percent(score)} ${guess}`;
  const controls = el("div", { className: "row wrap changes" });
  controls.append(
    ...classes.map((label) => classButton(label, () => act(controls, () => file(label, true)))),
  );
  const others = [
    button("New class…", fileAsNew, "plain"),
    button("Dismiss", () => dismiss(place, [moment], reload), "plain"),
  ];
  return el(
    "li",
    { className: "moment" },
    picture(),
    el("div", { className: "row small" }, el("b", {}, when(time)), clipped(doubt, "quiet")),
    controls,
    el("div", { className: "row changes others" }, ...others),
  );
}

/**
 * @param {Queue} queue
 * @param {Reload} reload
 */
function queueCard(queue, reload) {
  const { camera, region, moments } = queue;
  const place = { camera, region };
  const title = el(
    "a",
    { href: link("/camera", { name: camera, region }) },
    `${camera}: ${region}`,
  );
  async function teachAgain() {
    toastDone("Teaching. This takes a few seconds.");
    toastDone(summary(await teach(place).finally(reload)));
  }
  const outdated = el(
    "div",
    { className: "row hint changes" },
    el("p", {}, "The model is out of date. ", queue.ends_sensor && ENDS_SENSOR),
    button("Teach again", teachAgain, "primary"),
  );
  const dismissAll = button("Dismiss all", () => dismiss(place, moments, reload), "plain changes");
  const cards = moments.map((moment) => momentCard(queue, moment, reload));
  return el(
    "section",
    { className: "card queue" },
    el("div", { className: "heading" }, el("h2", {}, title), moments.length > 1 && dismissAll),
    moments.length > 0 && el("ul", { className: "moments" }, ...cards),
    queue.is_outdated && outdated,
  );
}

/** @type {import("../shared/router.js").Screen} */
export function mount(root, { signal }) {
  const list = el("div", { className: "screen" });
  const reload = reloader(() => get("page/review"), draw);

  /** @param {Queue[]} queues */
  function draw(queues) {
    const open = queues.filter((queue) => queue.moments.length || queue.is_outdated);
    const nothing = queues.length
      ? "Nothing waits to be reviewed."
      : "No region is taught yet. Open a camera, draw a region and teach it.";
    show(list, queues, () =>
      open.length
        ? open.map((queue) => queueCard(queue, reload))
        : el("p", { className: "card empty" }, nothing),
    );
  }

  const purpose =
    "These are the moments when a taught region was unsure. Tap what each one shows, and teach again. An in-between state, such as ajar, needs a class of its own.";
  root.append(heading("Review"), el("p", { className: "quiet" }, purpose), list);
  poll(signal, PAUSE_MS, reload);
}
