// The dialog that sets up the broker or a webhook, and tests it before it is saved.

import { send } from "../shared/api.js";
import { formDialog } from "../shared/dialog.js";
import { el, write } from "../shared/dom.js";
import { choice, field, textInput } from "../shared/fields.js";
import { toastDone } from "../shared/toast.js";
import { endpointFields, formButton } from "./endpoint.js";
import { revisionFor } from "./stored.js";

/** @typedef {import("./stored.js").Kind} Kind */
/** @typedef {import("./stored.js").StoredSink} StoredSink */

export const WORDS = {
  broker: {
    add: "Connect Home Assistant",
    edit: "Edit the broker",
    passed: "The broker took the connection.",
    scheme: "mqtt",
    example: "Host name or IP address",
    hint: "Of the MQTT broker that Home Assistant uses. For TLS, write mqtts://HOST.",
    loginHint: "The Mosquitto add-on takes the login of any Home Assistant user.",
  },
  webhook: {
    add: "Add a webhook",
    edit: "Edit the webhook",
    passed: "The webhook took a test message.",
    example: "https://…",
    hint: "Each event is posted there as JSON.",
    loginHint: "A password without a user name is sent as a Bearer token.",
    isSecret: true,
  },
};

/** @param {{kind: Kind, name: string}} sink */
export const nameOf = ({ kind, name }) => (kind === "broker" ? "The broker" : `“${name}”`);

/**
 * @param {Kind} kind
 * @param {object} fields
 */
export const testSink = (kind, fields) =>
  send("POST", "page/sinks/test", { kind, ...fields }, { changes: false });

/**
 * @param {Kind} kind
 * @param {StoredSink} [stored]
 */
export function sinkDialog(kind, stored) {
  const words = WORDS[kind];
  const endpoint = endpointFields(stored, words);
  const name = textInput({ value: stored?.name ?? "" });
  const pictures = el("input", { type: "checkbox", checked: stored?.pictures ?? false });
  const result = el("p", { className: "hint", role: "status" });
  endpoint.onEdit(() => write(result, ""));

  async function test() {
    const asked = { sink: stored?.key, ...endpoint.values() };
    write(result, "Testing…");
    const request = testSink(kind, asked);
    const answer = await endpoint.unlessEdited(request).finally(() => write(result, ""));
    if (answer) write(result, words.passed);
  }

  async function save() {
    const own = kind === "broker" ? { pictures: pictures.checked } : { name: name.value };
    const fields = { ...own, ...endpoint.values() };
    write(result, "");
    if (stored) {
      const revision = await revisionFor(stored, "sinks");
      await send("PUT", "page/sinks", { sink: stored.key, revision, ...fields });
    } else {
      await send("POST", "page/sinks", { kind, ...fields });
    }
    toastDone(`${nameOf({ kind, name: name.value.trim() })} is saved.`);
  }

  const testButton = formButton("Test", test);
  const done = formDialog(
    stored ? words.edit : words.add,
    "Save",
    save,
    kind === "webhook" && field("Name", name),
    endpoint.element,
    kind === "broker" &&
      choice("Send pictures too", pictures, "Anyone who can read the broker will see them."),
    result,
  );
  testButton.classList.add("apart");
  result.closest("form")?.lastElementChild?.prepend(testButton);
  return done;
}
