// One day: each place's states as a timeline, and its visits as counts by label.

import { address, get } from "../shared/api.js";
import { bar, clipped, el, plural, show, write } from "../shared/dom.js";
import { dayName } from "./days.js";
import { queryOf } from "./filters.js";
import { timelines } from "./timeline.js";
import { totals } from "./totals.js";

/** @typedef {import("./filters.js").Choice} Choice */
/** @typedef {{camera: string, region: string | null, label: string, count: number}} Count */

const FIRST_PLACES = 3; // so that the list is not far down on a phone
const FIRST_LABELS = 5;

/**
 * @param {Choice} choice
 * @param {(change: Partial<Choice>) => void} choose
 */
export function daySummary(choice, choose) {
  const title = el("h2", {}, "The day");
  const states = shortList("place", FIRST_PLACES);
  const empty = el("p", { className: "empty", hidden: true }, "Nothing was recorded on this day.");
  const note = el(
    "p",
    { className: "quiet small", hidden: true },
    "Where a strip is bare, nothing is known.",
  );
  const visitsTitle = el("h2");
  const visits = shortList("label", FIRST_LABELS);
  const visitsCard = el(
    "section",
    { className: "card", hidden: true },
    visitsTitle,
    visits.element,
  );
  const statesCard = el("section", { className: "card live" }, title, states.element, note, empty);

  /**
   * @param {string} day
   * @param {Count[]} counts
   */
  function showVisits(day, counts) {
    const all = counts.reduce((sum, { count }) => sum + count, 0);
    visitsCard.hidden = all === 0;
    write(visitsTitle, `${plural(all, "visit")} on ${dayName(day)}`);
    const labels = totals(
      counts,
      ({ label }) => label,
      ({ count }) => count,
    );
    const most = labels[0]?.total ?? 1;
    const rows = labels.map(({ label, total }) => () => {
      const number = el("strong", {}, total.toLocaleString());
      const words = el("span", { className: "row" }, clipped(label), number);
      const pick = el("button", { name: label, onclick: () => choose({ label, day }) }, words);
      return el("li", { className: "history-count" }, pick, bar(total / most));
    });
    visits.show([day, labels], rows);
  }

  return {
    element: el("div", { className: "screen" }, statesCard, visitsCard),

    /** @param {string} day */
    async refresh(day) {
      write(title, dayName(day));
      const answer = await get(address("page/history/day", queryOf({ ...choice, day })));
      const rows = timelines(answer.rows, day, answer.now, choice);
      states.show([day, answer.rows], rows);
      note.hidden = rows.length === 0;
      empty.hidden = rows.length > 0 || answer.counts.length > 0;
      showVisits(day, answer.counts);
    },
  };
}

/**
 * A list that shows its first few rows, and the others on demand.
 * @param {string} noun
 * @param {number} first
 */
function shortList(noun, first) {
  let most = first;
  let draw = () => {};
  const list = el("ul", { className: "stack" });
  const all = el("button", { hidden: true });
  all.onclick = () => {
    most = most === first ? Infinity : first;
    draw();
  };
  return {
    element: el("div", { className: "stack" }, list, all),

    /**
     * @param {unknown} data By which a change is noticed.
     * @param {(() => HTMLElement)[]} rows
     */
    show(data, rows) {
      draw = () => {
        show(list, [data, most], () => rows.slice(0, most).map((build) => build()));
        write(all, most === first ? `Show all ${plural(rows.length, noun)}` : "Show fewer");
        all.hidden = rows.length <= first;
      };
      draw();
    },
  };
}
