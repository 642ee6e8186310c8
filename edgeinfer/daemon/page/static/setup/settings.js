// The settings screen: the cameras, the broker, the webhooks and the export. All typing is done in
// dialogs and on other screens, where the polling of this one cannot disturb it.

import { button } from "../shared/actions.js";
import { getBlob, poll, send } from "../shared/api.js";
import { card, clipped, el, heading, plural, show, stateDot, write } from "../shared/dom.js";
import { link } from "../shared/router.js";
import { isOutOfReach } from "../shared/sinks.js";
import { site } from "../shared/site.js";
import { toastDone } from "../shared/toast.js";
import { nameOf, sinkDialog, testSink, WORDS } from "./sink_dialog.js";
import { firstSettings, readSettings, revisionFor } from "./stored.js";

/** @typedef {import("../shared/dom.js").Child} Child */
/** @typedef {import("./stored.js").Settings} Settings */
/** @typedef {import("./stored.js").StoredSink} StoredSink */
/** @typedef {() => Promise<void>} Reload */

const PAUSE_MS = 1000;

/** @type {import("../shared/router.js").Screen} */
export async function mountSettings(root, { signal }) {
  const origin = el("p", { className: "hint" });
  const broker = el("div");
  const webhooks = el("div");
  const cameras = el("div");
  root.classList.add("narrow");
  root.append(heading("Settings"));

  /** @param {Settings} settings */
  function draw(settings) {
    const brokers = settings.sinks.filter(({ kind }) => kind === "broker");
    const hooks = settings.sinks.filter(({ kind }) => kind === "webhook");
    const states = site.sinks.map((sink) => [sink.connected, sink.waiting, sink.rejected]);
    write(origin, fileNote(settings));
    show(cameras, settings.cameras, () => camerasCard(settings.cameras));
    show(broker, [brokers, states], () => brokerCard(brokers, reload));
    show(webhooks, [hooks, states], () => webhooksCard(hooks, reload));
  }

  // The change is made, so a reading that fails must not be told as its failure.
  const reload = () => readSettings().then(draw, () => {});

  const first = await firstSettings(root, signal);
  if (!first) return;
  draw(first);
  root.append(origin, broker, webhooks, cameras, exportCard());
  poll(signal, PAUSE_MS, reload);
}

/** @param {Settings} settings */
function fileNote({ cameras, sinks, config_file }) {
  const hasAny = [...cameras, ...sinks].some(({ from_file }) => from_file);
  return hasAny ? `What is marked “config file” can only be changed in ${config_file}.` : "";
}

/** @param {Settings["cameras"]} cameras */
function camerasCard(cameras) {
  const rows = cameras.map((camera) => {
    const href = link("/edit", { camera: camera.name });
    const edit = el("a", { className: "button changes", href }, "Edit");
    edit.ariaLabel = `Edit ${camera.name}`;
    return row(camera.name, camera, null, !camera.from_file && edit);
  });
  const add = el("a", { className: "button", href: link("/add") }, "Add a camera");
  return card("Cameras", list(rows) ?? quiet("There is no camera yet."), controls(add));
}

/**
 * @param {StoredSink[]} brokers One or none.
 * @param {Reload} reload
 */
function brokerCard(brokers, reload) {
  const connect = button("Connect", () => sinkDialog("broker").then(reload), "primary");
  return card(
    "Home Assistant",
    quiet("It finds each camera and its sensors by itself, through the MQTT broker that it uses."),
    list(brokers.map((broker) => sinkRow(broker, reload))) ?? controls(connect),
  );
}

/**
 * @param {StoredSink[]} webhooks
 * @param {Reload} reload
 */
function webhooksCard(webhooks, reload) {
  return card(
    "Webhooks",
    quiet("Each is sent every event, also those from a time when it could not be reached."),
    list(webhooks.map((webhook) => sinkRow(webhook, reload))),
    controls(button(WORDS.webhook.add, () => sinkDialog("webhook").then(reload))),
  );
}

/**
 * @param {StoredSink} sink
 * @param {Reload} reload
 */
function sinkRow(sink, reload) {
  const { kind, key } = sink;
  const title = kind === "broker" ? "MQTT broker" : sink.name;

  async function test() {
    await testSink(kind, { sink: key });
    toastDone(WORDS[kind].passed);
  }

  async function remove() {
    const revision = await revisionFor(sink, "sinks");
    const answer = await send("DELETE", "page/sinks", { sink: key, revision }).finally(reload);
    toastDone(`${nameOf(sink)} is removed.`, answer, reload);
  }

  const buttons = [
    button("Test", test, "changes"),
    button("Edit", () => sinkDialog(kind, sink).then(reload), "changes"),
    button("Remove", remove, "danger changes"),
  ];
  for (const control of buttons) {
    control.name = `${control.textContent} ${title}`;
    control.ariaLabel = control.name;
  }
  return row(title, sink, delivery(sink), ...(sink.from_file ? [] : buttons));
}

/** A webhook holds no connection, so only its failures are known. @param {StoredSink} stored */
function delivery({ kind, key }) {
  const sink = site.sinks.find(({ name }) => name === key);
  if (!sink) return null;
  if (isOutOfReach(sink)) {
    const backlog = sink.waiting ? `, ${plural(sink.waiting, "event")} waiting` : "";
    return stateDot(`${kind === "broker" ? "Not connected" : "Not reached"}${backlog}`, "bad");
  }
  if (sink.rejected) return stateDot(`Refused ${plural(sink.rejected, "event")}`, "bad");
  return kind === "broker" && stateDot("Connected", "good");
}

/**
 * @param {string} title
 * @param {import("./stored.js").Stored} stored
 * @param {Child} state
 * @param {Child[]} buttons
 */
function row(title, { from_file, url, username }, state, ...buttons) {
  const badge = from_file && el("span", { className: "badge" }, "config file");
  const live = state && el("span", { className: "live" }, state);
  const top = el("div", { className: "title" }, el("strong", {}, title), badge, live);
  const address = clipped(username ? `${url}, as ${username}` : url, "quiet small");
  const words = el("div", { className: "words" }, top, address);
  return el("li", {}, words, el("div", { className: "row" }, ...buttons));
}

function exportCard() {
  async function download() {
    const href = URL.createObjectURL(await getBlob("page/export"));
    el("a", { href, download: "edgeinfer.toml" }).click();
    URL.revokeObjectURL(href);
  }
  return card(
    "Export",
    quiet("The whole site as a config file. It names an environment variable for each secret."),
    el("div", { className: "row" }, button("Export as TOML", download)),
  );
}

/** @param {HTMLElement[]} rows */
const list = (rows) => (rows.length ? el("ul", { className: "stored-list" }, ...rows) : null);

/** @param {string} text */
const quiet = (text) => el("p", { className: "quiet" }, text);

/** @param {HTMLElement} control */
const controls = (control) => el("div", { className: "row changes" }, control);
