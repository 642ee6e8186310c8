// The events and visits, newest first. New ones wait behind a button, so that nothing moves under
// the reader's finger.

import { button } from "../shared/actions.js";
import { address, get } from "../shared/api.js";
import { clipped, el, fill, icon, write } from "../shared/dom.js";
import { clock, dayOf } from "../shared/time.js";
import { dayName } from "./days.js";
import { queryOf } from "./filters.js";
import { pictureAt, secondsOf, whatHappened } from "./record.js";
import { openRecord } from "./viewer.js";

/** @typedef {import("./record.js").PastRecord} PastRecord */
/** @typedef {{events: PastRecord[], next: string | null}} Page */

const PAGE = 30;

/** @param {import("./filters.js").Choice} choice */
export function eventList(choice) {
  /** @type {Set<string>} */
  const ids = new Set();
  /** @type {string | null} */
  let next = null;
  let lastDay = "";
  const items = el("ol", { className: "history-list" });
  const empty = el("p", { className: "empty" }, "Not loaded yet.");
  const more = button("Show older", showOlder);
  const news = button("Show new", async () => startWith(await read()), "primary");
  more.hidden = true;
  news.hidden = true;

  /** @param {{before?: string | null}} from @returns {Promise<Page>} */
  const read = (from = {}) =>
    get(address("v1/history", { ...queryOf(choice), ...from, limit: PAGE }));

  /** @param {Page} page */
  function startWith(page) {
    ids.clear();
    lastDay = "";
    fill(items);
    append(page);
    news.hidden = true;
    const isFiltered = Object.values(choice).some(Boolean);
    write(empty, isFiltered ? "Nothing fits this choice." : "Nothing has happened yet.");
    empty.hidden = ids.size > 0;
  }

  /** @param {Page} page */
  function append(page) {
    for (const record of page.events) {
      const day = dayOf(secondsOf(record));
      if (day !== lastDay) items.append(el("li", {}, el("h3", {}, dayName(day))));
      lastDay = day;
      ids.add(record.id);
      items.append(item(record));
    }
    next = page.next;
    more.hidden = next === null;
  }

  async function showOlder() {
    const before = next;
    const page = await read({ before });
    if (before !== next) return; // the list has started anew meanwhile
    const count = items.querySelectorAll("button").length;
    append(page);
    items.querySelectorAll("button")[count]?.focus({ preventScroll: true });
  }

  const top = el("div", { className: "heading" }, el("h2", {}, "Events and visits"), news);
  return {
    element: el("section", { className: "card history-events" }, top, items, empty, more),

    async refresh() {
      const page = await read();
      if (ids.size === 0 || page.events.length === 0) startWith(page);
      else news.hidden = page.events.every(({ id }) => ids.has(id));
    },
  };
}

/** @param {PastRecord} record */
function item(record) {
  const thumbnail = el("span", { className: "history-thumbnail" }, icon("picture"));
  if (record.picture) thumbnail.append(pictureAt(record.picture.thumbnail, { loading: "lazy" }));
  const names = [clipped(record.camera), record.region && clipped(`· ${record.region}`)];
  const words = el(
    "span",
    { className: "history-words" },
    el("strong", {}, clipped(record.label)),
    clipped(whatHappened(record), "quiet small"),
    el("span", { className: "history-where quiet small" }, ...names),
  );
  const time = el("time", { dateTime: record.time, className: "small" }, clock(secondsOf(record)));
  const open = el("button", { onclick: () => openRecord(record) }, thumbnail, words, time);
  return el("li", {}, open);
}
