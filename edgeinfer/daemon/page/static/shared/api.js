// Talks to the daemon. Addresses are relative, so a proxy may serve the page under a prefix.
//
//   const found = await get(address("v1/history", { camera }));
//   const answer = await send("DELETE", "page/regions", { camera, region, revision });
//   poll(signal, 2000, async () => draw(await get("page/review")));
//
// Every failure is an ApiError whose message can be shown as it is. After any change, made or
// refused, the polled site is read again before the call returns.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

const READ_TIMEOUT_MS = 8000; // a connection that hangs must not stop a poll
const CHANGE_TIMEOUT_MS = 60_000;

const SIGNED_OUT = "You are signed out. Open the link that “edgeinfer serve --link” prints.";
const NO_ANSWER = "The daemon does not answer.";
const NOT_KNOWN =
  "The daemon did not answer, so it is not known whether this change was made. Check once it is back.";
const GATEWAY_FAILURES = [502, 504];

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status The HTTP status, or 0 if the daemon gave no answer.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** Whether the daemon is out of reach, as opposed to refusing this one request. */
  get isLost() {
    return this.status === 0 || this.status === 401;
  }
}

/**
 * Leaves out what is null or undefined.
 * @param {string} path
 * @param {Query} query
 */
export function address(path, query = {}) {
  const given = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== null && value !== undefined) given.set(name, `${value}`);
  }
  return given.size ? `${path}?${given}` : path;
}

/**
 * @param {string} camera
 * @param {string} part
 */
export const cameraPath = (camera, part) => `v1/cameras/${encodeURIComponent(camera)}/${part}`;

/**
 * Makes a sentence of the daemon's words, which may begin in lower case.
 * @param {string} text
 */
export const sentence = (text) =>
  text.replace(/^[a-z]+\b(?![_./-])/, capitalize).replace(/[^.!?]$/, "$&.");

/** @param {string} word */
const capitalize = (word) => word.charAt(0).toUpperCase() + word.slice(1);

/**
 * @param {Response} response
 * @param {string} silence What to say if a proxy answered in the daemon's place.
 */
async function refusal(response, silence) {
  const { status } = response;
  const { error } = await response.json().catch(() => ({}));
  if (status === 401) return new ApiError(SIGNED_OUT, status);
  if (typeof error !== "string") {
    if (GATEWAY_FAILURES.includes(status)) return new ApiError(silence, 0);
    return new ApiError(`The daemon refused, with status ${status}.`, status);
  }
  if (status === 507)
    return new ApiError(`The disk is full or cannot be written. ${sentence(error)}`, status);
  return new ApiError(sentence(error), status);
}

/**
 * @param {Promise<Response>} request
 * @param {string} silence
 */
async function bodyOf(request, silence) {
  const fail = () => Promise.reject(new ApiError(silence, 0));
  const response = await request.catch(fail);
  if (!response.ok) throw await refusal(response, silence);
  return response.blob().catch(fail);
}

/** @param {Blob} body */
const parse = async (body) => (body.size ? JSON.parse(await body.text()) : null);

/** @param {string} url */
export const getBlob = (url) =>
  bodyOf(
    fetch(url, { cache: "no-store", signal: AbortSignal.timeout(READ_TIMEOUT_MS) }),
    NO_ANSWER,
  );

/** @param {string} url */
export const get = async (url) => parse(await getBlob(url));

let afterChange = async () => {};

/** @param {() => Promise<void>} refresh */
export function refreshAfterChanges(refresh) {
  afterChange = refresh;
}

/**
 * Asks for a change, and gives the JSON answer or null.
 * @param {"POST" | "PUT" | "PATCH" | "DELETE"} method
 * @param {string} url
 * @param {unknown} data
 * @param {{timeoutMs?: number, changes?: boolean}} options `changes: false` is for a mere test.
 */
export async function send(method, url, data, options = {}) {
  const { timeoutMs = CHANGE_TIMEOUT_MS, changes = true } = options;
  const request = fetch(url, {
    method,
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(data),
    signal: AbortSignal.timeout(timeoutMs),
  });
  return answerTo(request, changes);
}

/**
 * @param {Promise<Response>} request
 * @param {boolean} changes
 */
async function answerTo(request, changes) {
  if (!changes) return parse(await bodyOf(request, NO_ANSWER));
  return parse(await bodyOf(request, NOT_KNOWN).finally(afterChange));
}

/**
 * Posts a file or a form, and gives the JSON answer or null.
 * @param {string} url
 * @param {Blob | FormData} body
 * @param {{onProgress?: (share: number) => void, signal?: AbortSignal, changes?: boolean}} options
 */
export function upload(url, body, { onProgress, signal, changes = true } = {}) {
  // `fetch` tells nothing of an upload's progress.
  const request = new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    xhr.open("POST", url);
    xhr.upload.onprogress = ({ loaded, total }) => onProgress?.(total ? loaded / total : 0);
    xhr.onload = () => resolve(new Response(xhr.responseText || null, { status: xhr.status }));
    xhr.onerror = reject;
    xhr.onabort = reject;
    signal?.addEventListener("abort", () => xhr.abort());
    xhr.send(body);
  });
  return answerTo(request, changes);
}

/**
 * Runs `work` again and again until `signal` aborts: one at a time, and not while the page is
 * hidden. An ApiError only ends that turn, since the header tells of a lost daemon.
 * @param {AbortSignal} signal
 * @param {number} pauseMs
 * @param {() => Promise<unknown>} work
 */
export async function poll(signal, pauseMs, work) {
  while (!signal.aborted) {
    if (document.hidden) {
      await new Promise((wake) => addEventListener("visibilitychange", wake, { once: true }));
      continue;
    }
    await work().catch((error) => error instanceof ApiError || reportError(error));
    await new Promise((wake) => setTimeout(wake, pauseMs));
  }
}
