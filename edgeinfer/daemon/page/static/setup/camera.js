// The screens that add a camera, and that rename, edit and remove one.

import { button, UserError } from "../shared/actions.js";
import { ApiError, send } from "../shared/api.js";
import { card, el, fill, heading, write } from "../shared/dom.js";
import { field, textInput } from "../shared/fields.js";
import { link, redirect } from "../shared/router.js";
import { toastDone } from "../shared/toast.js";
import { cameraForm } from "./camera_form.js";
import { firstSettings, revisionFor } from "./stored.js";

/** @typedef {import("./stored.js").Settings} Settings */
/** @typedef {import("./stored.js").StoredCamera} StoredCamera */

const RENAMING =
  "Home Assistant will see a new device, so mend the automations that use the old one. History and teaching follow the new name.";
const PATIENCE =
  "Try 2 for a state such as a door: a still picture is then checked only at the camera’s key frames, which takes far less CPU. Something that comes and goes between two of them can be missed.";

/** @type {import("../shared/router.js").Screen} */
export async function mountAdd(root, { signal }) {
  root.classList.add("narrow");
  root.append(heading("Add a camera"));
  const settings = await firstSettings(root, signal);
  if (!settings) return;
  if (settings.locked) return root.append(note("Cameras are added in the config file."));

  const name = textInput({ value: suggestedName(settings) });
  const naming = field("Name", name, "Home Assistant names its device and entities after it.");
  const patience = patienceField(null);
  const form = cameraForm({
    devices: settings.devices,
    fields: el("div", { className: "stack" }, naming, patience.element),
    async save(endpoint) {
      const details = { name: name.value, patience: patience.value() };
      const saved = await send("POST", "page/cameras", { ...details, ...endpoint });
      toastDone(`“${saved.name}” is added.`);
      if (!signal.aborted) redirect("/camera", { name: saved.name });
    },
  });
  root.append(el("div", { className: "card" }, form));
  form.querySelector("input")?.focus();
}

/** @param {Settings} settings */
function suggestedName({ cameras }) {
  const names = cameras.map(({ name }) => name);
  let number = 1;
  while (names.includes(`camera${number}`)) number += 1;
  return `camera${number}`;
}

/** @type {import("../shared/router.js").Screen} */
export async function mountEdit(root, visit) {
  const name = visit.query.get("camera") ?? "";
  const back = el("a", { className: "button", href: link("/camera", { name }) }, "Cancel");
  const title = heading(`Edit “${name}”`);
  root.classList.add("narrow");
  fill(root, title);
  const settings = await firstSettings(root, visit.signal);
  if (!settings) return;

  const stored = settings.cameras.find((camera) => camera.name === name);
  if (!stored) return root.append(note("There is no such camera. It was renamed or removed."));
  if (settings.locked || stored.from_file) return root.append(readOnly(stored, settings));

  const reload = button("Show it as it is now", () => mountEdit(root, visit));
  const overtaken = el("div", { className: "row end", hidden: true }, reload);

  /**
   * @param {"PUT" | "DELETE"} method
   * @param {object} [changes]
   */
  const change = async (method, changes) => {
    const revision = await revisionFor(stored, "cameras");
    try {
      return await send(method, "page/cameras", { camera: name, revision, ...changes });
    } catch (error) {
      overtaken.hidden = !(error instanceof ApiError && [404, 409].includes(error.status));
      throw error;
    }
  };

  const details = detailFields(stored);
  const form = cameraForm({
    stored,
    devices: settings.devices,
    fields: details.element,
    async save(endpoint) {
      const saved = await change("PUT", { ...details.values(), ...endpoint });
      toastDone(`“${saved.name}” is saved.`);
      if (!visit.signal.aborted) redirect("/camera", { name: saved.name });
    },
  });

  async function remove() {
    const answer = await change("DELETE");
    toastDone(`“${name}” is removed.`, answer, () => redirect("/camera", { name }));
    if (!visit.signal.aborted) redirect("/");
  }

  title.append(back);
  root.append(
    el("div", { className: "card" }, form, overtaken),
    card(
      "Remove it",
      el("p", { className: "quiet" }, "Its regions and what you taught them go with it."),
      el("div", { className: "row" }, button("Remove this camera", remove, "danger")),
    ),
  );
}

/** @param {StoredCamera} stored */
function detailFields(stored) {
  const name = textInput({ value: stored.name });
  const fps = textInput({ value: `${stored.fps}`, inputMode: "decimal" });
  const warning = el("p", { className: "hint", role: "status" });
  name.oninput = () => write(warning, name.value.trim() === stored.name ? "" : RENAMING);
  const rate = field("Pictures a second", fps, "Fewer take less CPU.");
  const pair = el("div", { className: "pair" }, field("Name", name), rate);
  const patience = patienceField(stored.patience);
  return {
    element: el("div", { className: "stack" }, pair, warning, patience.element),
    values() {
      const number = Number(fps.value.replace(",", "."));
      if (!(Number.isFinite(number) && number > 0)) {
        throw new UserError("Give the pictures a second as a number above 0.");
      }
      return { name: name.value, fps: number, patience: patience.value() };
    },
  };
}

/** @param {number | null} seconds */
function patienceField(seconds) {
  const input = textInput({ value: `${seconds ?? ""}`, inputMode: "decimal", placeholder: "Off" });
  return {
    element: field("Patience in seconds", input, PATIENCE),
    /** 0 for none. */
    value() {
      const number = Number(input.value.replace(",", "."));
      if (!(Number.isFinite(number) && number >= 0)) {
        throw new UserError("Give the patience as a number of seconds, or leave it empty.");
      }
      return number;
    },
  };
}

/**
 * @param {StoredCamera} stored
 * @param {Settings} settings
 */
function readOnly(stored, { config_file }) {
  const rows = [
    ["Address", stored.url],
    ["User name", stored.username ?? "None"],
    ["Password", stored.has_password ? "Set" : "None"],
    ["Pictures a second", `${stored.fps}`],
    ["Patience", stored.patience ? `${stored.patience} s` : "Off"],
  ].flatMap(([term, value]) => [el("dt", {}, term), el("dd", {}, value)]);
  const where = `It is set in the config file, ${config_file}. Change it there.`;
  return el(
    "div",
    { className: "card" },
    stored.from_file && el("p", { className: "hint" }, where),
    el("dl", { className: "stored-values" }, ...rows),
  );
}

/** @param {string} text */
function note(text) {
  const home = el("a", { href: link("/settings") }, "Open the settings");
  return el("p", { className: "card empty" }, text, home);
}
