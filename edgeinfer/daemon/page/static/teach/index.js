// The panel that teaches a region, which the camera screen mounts.

import { button } from "../shared/actions.js";
import { poll, send } from "../shared/api.js";
import { card, el, plural, show, write } from "../shared/dom.js";
import { link } from "../shared/router.js";
import { toastDone } from "../shared/toast.js";
import { hint, nextStep, obstacle, warning } from "./advice.js";
import { classRow } from "./classes.js";
import { filedText, newClassForm } from "./filing.js";
import { reportParts } from "./report.js";
import { getTeaching, quoted, reloader, teach } from "./teaching.js";
import { openUploads } from "./uploads.js";

/** @typedef {import("./teaching.js").Teaching} Teaching */

/**
 * What the panel's parts may ask of it.
 * @typedef {object} Panel
 * @property {import("./teaching.js").Place} place
 * @property {() => Teaching} teaching The latest.
 * @property {() => Promise<void>} reload
 * @property {(label: string, isKnown?: boolean) => Promise<void>} addView
 * @property {(method: "PUT" | "DELETE", path: string, fields: object, done: string) => Promise<void>} change
 */

const PAUSE_MS = 2000;

/**
 * The report's suspects that are still filed against what they look like.
 * @param {Teaching} teaching
 */
const suspectsOf = ({ report, classes }) =>
  (report?.suspects ?? []).filter(({ id, looks_like }) =>
    classes.some(({ label, examples }) => label !== looks_like && examples.includes(id)),
  );

/**
 * It is mounted afresh for each chosen region that is `teachable`, and `signal` aborts when another
 * is chosen.
 * @param {HTMLElement} root
 * @param {{camera: string, region: string, signal: AbortSignal}} place
 */
export function mount(root, { camera, region, signal }) {
  const place = { camera, region };
  /** @type {Teaching} */
  let latest;
  let isTeaching = false;
  const reload = reloader(() => getTeaching(place), draw);

  /** @type {Panel} */
  const panel = {
    place,
    teaching: () => latest,
    reload,
    async addView(label, isKnown = false) {
      const fields = { ...place, label, is_known: isKnown };
      const filed = await send("POST", "page/examples", fields).finally(reload);
      if (filed.was) toastDone(filedText(filed), filed, reload); // a new one is plain to see
    },
    async change(method, path, fields, done) {
      toastDone(done, await send(method, path, { ...place, ...fields }).finally(reload), reload);
    },
  };

  async function startTeaching() {
    isTeaching = true;
    draw(latest);
    try {
      await teach(place).finally(reload);
    } finally {
      isTeaching = false;
      draw(latest);
    }
  }
  const restoreModel = () =>
    panel.change("PUT", "page/model", { id: latest.previous }, "The previous model is in use.");
  const undoTeaching = () =>
    panel.change("DELETE", "page/model", {}, `${quoted(region)} no longer uses a taught model.`);

  const step = el("p", { className: "quiet changes next-step" });
  const review = el("p", { className: "hint" });
  const classes = el("ul", { className: "classes" });
  const tip = el("p", { className: "quiet small" });
  const outdated = el("p", { className: "problem outdated", role: "status" });
  const report = el("div", { className: "stack report", role: "status" });
  const start = button("Teach", startTeaching, "primary");
  const restore = button("Restore the previous model", restoreModel);
  const undo = button("Undo teaching", undoTeaching, "plain");
  const uploads = button("Upload pictures", () => openUploads(panel));
  const whole = card(
    `Teach ${quoted(region)}`,
    step,
    review,
    classes,
    el("div", { className: "stack changes" }, newClassForm("Add this view", panel.addView), tip),
    outdated,
    el("div", { className: "row wrap changes" }, start, uploads),
    report,
    el("div", { className: "row wrap changes" }, restore, undo),
  );
  whole.classList.add("teach");

  /** @param {Teaching} answer */
  function draw(answer) {
    latest = answer;
    const teaching = { ...answer, teaching: answer.teaching || isTeaching };
    const { taught, waiting } = teaching;
    const suspects = suspectsOf(teaching);
    write(step, nextStep(teaching));
    write(tip, hint(teaching));
    write(outdated, warning(teaching));
    const queue = `Review ${plural(waiting, "moment")} when it was unsure`;
    show(review, waiting, () => waiting > 0 && el("a", { href: link("/review") }, queue));
    show(classes, [teaching.classes, suspects], () =>
      teaching.classes.map((one) => classRow(panel, teaching, one, suspects)),
    );
    show(report, [teaching.report, suspects], () =>
      teaching.report ? reportParts(teaching.report, suspects) : null,
    );
    const verb = taught ? "Teach again" : "Teach";
    write(start, teaching.teaching ? "Teaching…" : verb);
    start.disabled = obstacle(teaching) !== null;
    restore.hidden = !teaching.previous;
    undo.hidden = !taught;
    if (!(whole.isConnected || signal.aborted)) root.append(whole);
  }

  poll(signal, PAUSE_MS, reload);
}
