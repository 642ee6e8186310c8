// What the teach panel says about the next step.

import { quoted } from "./teaching.js";

/** @typedef {import("./teaching.js").Teaching} Teaching */

export const ENDS_SENSOR =
  "With these classes, teaching again ends its binary sensor in Home Assistant. To keep it, edit the region and choose the class for which it is on.";

const CHANGES = {
  examples: "Its examples have changed since it was taught.",
  classes: "Its classes have changed, and it reports the old ones until you teach again.",
  box: "The region has moved since it was taught.",
};

/**
 * What still stands in the way of teaching, if anything.
 * @param {Teaching} teaching
 */
export function obstacle({ classes, fewest, has_visits }) {
  if (!classes.length) {
    return has_visits
      ? "While a visitor has a box, name it and add this view. You can also file visits from the history."
      : "Name what the region shows now, such as “closed”, and add this view as its first example.";
  }
  const short = classes.find(({ examples }) => examples.length < fewest);
  if (short) {
    const missing = fewest - short.examples.length;
    return `Add ${missing} more of ${quoted(short.label)}. Views that differ a little teach the most.`;
  }
  if (classes.length > 1) return null;
  const change = has_visits ? "wait for another kind of visitor" : "change the scene";
  return `Now ${change}, and name a second class.`;
}

/** @param {Teaching} teaching */
export function nextStep(teaching) {
  if (teaching.teaching) return "Teaching. This takes a few seconds, or longer with many examples.";
  const ready = teaching.taught
    ? "When the region is wrong or unsure, add that view and teach again."
    : "Ready. Press Teach, and this region uses your classes.";
  return obstacle(teaching) ?? ready;
}

/**
 * Why the model should be taught again, or nothing.
 * @param {Teaching} teaching
 */
export function warning({ outdated, has_new_box, on, next_on }) {
  const reasons = outdated.flatMap((reason) => (reason === "unrecorded" ? [] : CHANGES[reason]));
  const sentences = reasons.length ? ["The model is out of date.", ...reasons] : [];
  if (outdated.includes("unrecorded")) {
    sentences.push("An earlier version taught this model, so it may lack newer examples.");
  }
  if (has_new_box) {
    sentences.push(
      "The examples show the old box: add new ones, and remove any that no longer fit.",
    );
  }
  if (on && !next_on) {
    sentences.push(ENDS_SENSOR);
  } else if (on && next_on && on !== next_on) {
    sentences.push(`Its binary sensor will then be on for ${quoted(next_on)}.`);
  }
  return sentences.join(" ");
}

/** @param {Teaching} teaching */
export const hint = ({ has_visits }) =>
  has_visits
    ? "Give leaves, shadows and other false alarms a class of their own."
    : "An in-between state, such as ajar, needs a class of its own. Otherwise it may be taken for one of the others.";
