// A camera's form. A new address or login is saved only once its picture has been seen, or once
// the user has been told why there is none.

import { button, form, submitButton } from "../shared/actions.js";
import { ApiError, send } from "../shared/api.js";
import { el, fill, write } from "../shared/dom.js";
import { endpointFields, formButton } from "./endpoint.js";
import { fillAddress, makeHints, refuseBlanks } from "./makes.js";

/** @typedef {ReturnType<import("./endpoint.js").EndpointFields["values"]>} Address */
/** @typedef {Address & {fingerprint: string | null}} Endpoint */
/** @typedef {{width: number, height: number, picture: string, is_large: boolean}} Probe */

const WORDS = { example: "rtsp://…", hint: "An RTSP, HTTP or TCP address of video or a snapshot." };
const REFUSED_CERTIFICATE = /Its fingerprint is ((?:[0-9A-F]{2}:){31}[0-9A-F]{2})/;

/**
 * @param {object} parts
 * @param {import("./stored.js").StoredCamera} [parts.stored]
 * @param {import("./stored.js").Device[]} parts.devices
 * @param {HTMLElement} parts.fields Those that have no bearing on the picture.
 * @param {(endpoint: Endpoint) => Promise<void>} parts.save
 */
export function cameraForm({ stored, devices, fields, save }) {
  const endpoint = endpointFields(stored, WORDS);
  const preview = el("div", { className: "preview", role: "status" });
  const submit = submitButton("");
  const saveAnyway = formButton("Save anyway", () => save(values()));
  const look = formButton("Show a picture", probe);
  const buttons = el("div", { className: "row wrap end" }, saveAnyway, look, submit);
  const element = form(
    () => (canSave() ? save(values()) : probe()),
    endpoint.element,
    preview,
    fields,
    buttons,
  );

  /** @type {"untried" | "seen" | "failed"} */
  let outcome = "untried";
  /** @type {string | null} Of the certificate that was trusted here, for the address as it is. */
  let fingerprint = null;
  const isChanged = () => endpoint.isChanged() || fingerprint !== null;
  const canSave = () => outcome === "seen" || !isChanged();

  /**
   * @param {typeof outcome} latest
   * @param {HTMLElement} [view]
   */
  function draw(latest, view) {
    outcome = latest;
    fill(preview, view);
    const verb = outcome === "failed" ? "Try again" : "Show a picture";
    write(submit, canSave() ? "Save" : verb);
    saveAnyway.hidden = canSave() || outcome !== "failed";
    look.hidden = isChanged();
    endpoint.login.hidden = devices.some(({ url }) => url === endpoint.url.value);
  }

  function values() {
    refuseBlanks(endpoint.url.value);
    return { ...endpoint.values(), fingerprint };
  }

  /** @param {string} offered */
  function certificate(offered) {
    const trust = formButton("Trust this certificate", () => {
      fingerprint = offered;
      return probe();
    });
    const words = "Cameras come with a certificate of their own, which no authority vouches for.";
    return el("div", { className: "stack" }, el("p", { className: "quiet" }, words), trust);
  }

  async function probe() {
    const asked = { ...values(), camera: stored?.name };
    draw("untried", el("p", { className: "waiting" }, "Asking the camera for a picture…"));
    try {
      const answer = await endpoint.unlessEdited(
        send("POST", "page/probe", asked, { changes: false }),
      );
      if (!answer) return;
      draw("seen", picture(answer));
      buttons.scrollIntoView({ block: "nearest" });
    } catch (error) {
      if (error instanceof ApiError && !error.isLost) {
        const offered = REFUSED_CERTIFICATE.exec(error.message)?.[1];
        draw("failed", offered ? certificate(offered) : undefined);
      } else {
        draw("untried");
      }
      throw error;
    }
  }

  endpoint.url.addEventListener("input", () => {
    fingerprint = null;
  });
  endpoint.onEdit(() => draw("untried"));
  endpoint.login.before(deviceButtons(devices, endpoint.url), makeHints(endpoint.url));
  draw("untried");
  return element;
}

/**
 * @param {import("./stored.js").Device[]} devices
 * @param {HTMLInputElement} url
 */
function deviceButtons(devices, url) {
  const buttons = devices.map((device) => button(device.name, () => fillAddress(url, device.url)));
  const words = el("span", { className: "quiet" }, "Or a USB camera:");
  return el("div", { className: "row wrap", hidden: !devices.length }, words, ...buttons);
}

/** @param {Probe} probe */
function picture({ width, height, picture, is_large }) {
  const image = el("img", { src: picture, alt: "What the camera sees", width, height });
  const advice = is_large ? " Its substream would take far less CPU." : "";
  const caption = el("figcaption", {}, `${width} × ${height} pixels.${advice}`);
  return el("figure", {}, image, caption);
}
