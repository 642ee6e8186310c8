// The history screen: a day's states and counts, and the events and visits with their pictures.

import { button, problemLine, showProblem } from "../shared/actions.js";
import { ApiError, address, get, poll } from "../shared/api.js";
import { el, fill, heading, write } from "../shared/dom.js";
import { remember } from "../shared/router.js";
import { site } from "../shared/site.js";
import { dayOf } from "../shared/time.js";
import { choiceOf, filterBar, queryOf } from "./filters.js";
import { eventList } from "./list.js";
import { daySummary } from "./summary.js";

/** @typedef {import("./filters.js").Choice} Choice */

const PAUSE_MS = 3000;

/** @type {import("../shared/router.js").Screen} */
export function mount(root, { query, signal }) {
  let choice = choiceOf(query);
  let showing = new AbortController();
  const filters = filterBar(choose);
  const problem = problemLine();
  const results = el("div", { className: "history-results" });
  const exportButton = button("Export CSV", () => download(choice));
  root.append(heading("History", exportButton), filters.element, problem, results);

  /** @param {Partial<Choice>} change */
  function choose(change) {
    choice = { ...choice, ...change };
    remember("/history", choice);
    showChoice();
  }

  /** Each choice gets elements of its own, so a late answer cannot appear under another. */
  function showChoice() {
    showing.abort();
    showing = new AbortController();
    const until = AbortSignal.any([signal, showing.signal]);
    const summary = daySummary(choice, choose);
    const list = eventList(choice);
    filters.show(choice);
    fill(results, summary.element, list.element);
    poll(until, PAUSE_MS, async () => {
      try {
        const day = choice.day ?? dayOf(site.now);
        await Promise.all([list.refresh(), summary.refresh(day), filters.refresh()]);
        if (!until.aborted) write(problem, "");
      } catch (error) {
        const isTold = error instanceof ApiError && error.isLost; // by the header
        if (!(until.aborted || isTold)) showProblem(problem, error);
      }
    });
  }

  showChoice();
}

/** @param {Choice} choice */
async function download(choice) {
  // The browser saves the file as it comes, but would not say why a download fails.
  await get(address("v1/history", { ...queryOf(choice), limit: 1 }));
  el("a", { href: address("v1/history.csv", queryOf(choice)), download: "" }).click();
}
