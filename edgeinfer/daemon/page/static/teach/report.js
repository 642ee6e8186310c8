// How teaching went.

import { clipped, el, plural } from "../shared/dom.js";
import { listed, quoted } from "./teaching.js";

/** @typedef {import("./teaching.js").Report} Report */
/** @typedef {import("./teaching.js").Suspect} Suspect */

const CLEAR_LEAD = 2; // scenes. One may be chance

/** @param {number[]} counts */
const sum = (counts) => counts.reduce((total, count) => total + count, 0);

/** The weakest class is named, since a large one would hide it in the total. @param {Report} report */
function testText({ labels, confusion }) {
  const classes = labels.map((label, index) => {
    const row = confusion[index] ?? [];
    return { label, right: row[index] ?? 0, tested: sum(row) };
  });
  const right = sum(classes.map((one) => one.right));
  const tested = sum(classes.map((one) => one.tested));
  const total = `It chose the right class for ${right} of ${plural(tested, "scene")}, each held back in turn.`;
  const [worst] = classes.toSorted((a, b) => a.right / a.tested - b.right / b.tested);
  if (!worst || right === tested) return total;
  return `${total} It did worst on ${quoted(worst.label)}, with ${worst.right} of ${worst.tested}.`;
}

/** @param {Report} report */
function verdict(report) {
  const { accuracy, labels, scenes } = report;
  if (accuracy !== null) return ["Taught.", testText(report)];
  const alike = listed(labels.filter((_, index) => scenes[index] === 1));
  return [
    "Taught, but not tested.",
    `The model is in use. A test needs views that differ, and those of ${alike} are all alike. Add some at other times of day.`,
  ];
}

/** @param {import("./teaching.js").Comparison} comparison */
function comparisonText({ scenes, before, now, added, missed }) {
  const lesson =
    missed > 0
      ? ` The model before was wrong or unsure about ${missed} of the ${plural(added, "new example")} that this one has learnt.`
      : "";
  if (scenes <= CLEAR_LEAD)
    return ["There are too few scenes to compare it with the model before.", lesson];
  let headline = "No clear difference from the model before.";
  if (now - before >= CLEAR_LEAD) headline = "Better than the model before.";
  if (before - now >= CLEAR_LEAD) headline = "Worse than the model before.";
  return [
    headline,
    `Of ${plural(scenes, "scene")} held back from both, this one got ${now} right and the one before ${before}.${lesson}`,
  ];
}

/** @param {string[]} sentences The first is the headline. */
const finding = ([headline, detail]) => el("p", {}, el("b", {}, headline), " ", detail);

/** @param {Report} report */
function confusionTable({ labels, confusion }) {
  /** @param {string} scope @param {string} text */
  const header = (scope, text) => el("th", { scope }, clipped(text));
  const head = el(
    "tr",
    {},
    header("col", "Taken for →"),
    ...labels.map((one) => header("col", one)),
  );
  const rows = labels.map((label, index) => {
    const cells = (confusion[index] ?? []).map((count) => el("td", {}, `${count}`));
    return el("tr", {}, header("row", label), ...cells);
  });
  const frame = { className: "confusion", tabIndex: 0, role: "group", ariaLabel: "The test" };
  return el(
    "details",
    {},
    el("summary", {}, "The test, class by class"),
    el("div", frame, el("table", {}, head, ...rows)),
  );
}

/**
 * @param {Report} report
 * @param {Suspect[]} suspects Those that are still filed as they were.
 */
export function reportParts(report, suspects) {
  const { accuracy, comparison, unreadable } = report;
  const conflicts = suspects.filter((suspect) => suspect.is_conflict);
  const outlined = conflicts.length
    ? "One view is filed under two classes. Remove the outlined example that is wrong, and teach again."
    : "The outlined examples look like another class. Remove any that are misfiled.";
  return [
    suspects.length > 0 && el("p", { className: "problem" }, outlined),
    finding(verdict(report)),
    comparison && finding(comparisonText(comparison)),
    unreadable > 0 && el("p", {}, `${plural(unreadable, "example")} could not be read.`),
    accuracy !== null && confusionTable(report),
  ];
}

/** The report in a line. @param {Report} report */
export const summary = (report) =>
  [verdict(report)[0], ...(report.comparison ? comparisonText(report.comparison) : [])].join(" ");
