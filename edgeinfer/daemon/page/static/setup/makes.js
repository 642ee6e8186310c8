// The usual addresses of common makes, as buttons that fill the field. Each is a substream where
// the make has one, since that is plenty and costs far less to decode.

import { button, UserError } from "../shared/actions.js";
import { el, write } from "../shared/dom.js";

const HOST = "CAMERA-IP";
const KEY = "STREAM-KEY";

const MAKES = [
  {
    make: "Reolink",
    pattern: `rtsp://${HOST}:554/h264Preview_01_sub`,
    note: "Switch RTSP on among the camera's ports. Newer ones also take /Preview_01_sub.",
  },
  {
    make: "Hikvision",
    pattern: `rtsp://${HOST}:554/Streaming/Channels/102`,
    note: "On a recorder, 202 is the second camera, 302 the third, and so on.",
  },
  {
    make: "Dahua, Amcrest",
    pattern: `rtsp://${HOST}:554/cam/realmonitor?channel=1&subtype=1`,
    note: "On a recorder, the channel chooses the camera.",
  },
  {
    make: "Tapo",
    pattern: `rtsp://${HOST}:554/stream2`,
    note: "The login is the Camera Account from the app's advanced settings, not your TP-Link ID.",
  },
  {
    make: "Axis",
    pattern: `rtsp://${HOST}/axis-media/media.amp?resolution=640x360`,
    note: "If it refuses that size, try 640x480.",
  },
  {
    make: "UniFi",
    pattern: `rtsp://${HOST}:7447/${KEY}`,
    note: `Use the console's IP address. Switch a stream on in Protect: ${KEY} is the 16 characters after the port in its link.`,
  },
  {
    make: "Foscam",
    pattern: `rtsp://${HOST}:88/videoSub`,
    note: "Some models use port 554.",
  },
  {
    make: "ESP32-CAM",
    pattern: `http://${HOST}:81/stream`,
    note: "This is the address of the CameraWebServer example.",
  },
  {
    make: "Raspberry Pi",
    pattern: `rtsp://${HOST}:8554/cam`,
    note: "Run mediamtx on the Pi, with “source: rpiCamera” under the path “cam”. For “rpicam-vid --listen”, use tcp:// and its port.",
  },
];

/**
 * A host that is in the field already is kept. Else its place is selected, to be typed over.
 * @param {HTMLInputElement} url
 */
export function makeHints(url) {
  const advice = el("p", { className: "hint", role: "status" });
  const buttons = MAKES.map(({ make, pattern, note }) =>
    button(make, () => {
      const host = hostIn(url.value) ?? HOST;
      fillAddress(url, pattern.split(HOST).join(host));
      write(advice, host === HOST ? `Type the IP address in place of ${HOST}. ${note}` : note);
      const blank = blankIn(url.value);
      const start = blank ? url.value.indexOf(blank) : url.value.length;
      url.focus();
      url.setSelectionRange(start, start + (blank?.length ?? 0));
    }),
  );
  const summary = el("summary", {}, "Usual addresses, by make");
  const row = el("div", { className: "row wrap" }, ...buttons);
  return el("details", { className: "makes" }, summary, row, advice);
}

/**
 * Sets the field as if it was typed.
 * @param {HTMLInputElement} url
 * @param {string} text
 */
export function fillAddress(url, text) {
  url.value = text;
  url.dispatchEvent(new Event("input", { bubbles: true }));
}

/** @param {string} address */
export function refuseBlanks(address) {
  const blank = blankIn(address);
  if (blank) throw new UserError(`The address still has ${blank}. Type yours in its place.`);
}

/** @param {string} address */
const blankIn = (address) => [HOST, KEY].find((blank) => address.includes(blank));

/** @param {string} address */
const hostIn = (address) => /^(?:\w+:\/\/)?(?:[^/]*@)?(\[.*?\]|[^/:?]+)/.exec(address.trim())?.[1];
