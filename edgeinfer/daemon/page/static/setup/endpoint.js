// The fields for an address and its login, which cameras, the broker and webhooks all have.

import { act, UserError } from "../shared/actions.js";
import { el, write } from "../shared/dom.js";
import { choice, field, textInput } from "../shared/fields.js";

/** @typedef {import("./stored.js").Stored} Stored */
/** @typedef {ReturnType<typeof endpointFields>} EndpointFields */

const WITH_LOGIN = /^(\w+:\/\/)([^/?#:]*):([^/?#]*)@(.*)$/;

/**
 * @param {Stored | undefined} stored
 * @param {object} kind
 * @param {string} kind.example
 * @param {string} kind.hint
 * @param {string} [kind.loginHint]
 * @param {string} [kind.scheme] For an address that is typed without one.
 * @param {boolean} [kind.isSecret] The daemon tells only the start, so it cannot be edited.
 */
export function endpointFields(stored, { example, hint, loginHint, scheme, isSecret }) {
  const shown = (!isSecret && stored?.url) || "";
  const placeholder = stored && isSecret ? `Unchanged: ${stored.url}/…` : example;
  const url = textInput({ value: shown, placeholder, inputMode: "url" });
  const username = textInput({ value: stored?.username ?? "" });
  // Browsers ignore "off" on a password, and would fill in one that belongs to this page's host.
  const password = textInput({ type: "password", autocomplete: "new-password" });
  const forget = el("input", { type: "checkbox" });
  if (stored?.has_password) password.placeholder = "Unchanged";

  const login = el(
    "div",
    { className: "stack" },
    el("div", { className: "pair" }, field("User name", username), field("Password", password)),
    stored?.has_password && choice("Forget the saved password", forget),
    loginHint && el("p", { className: "quiet small" }, loginHint),
  );
  const element = el("div", { className: "stack" }, field("Address", url, hint), login);

  forget.onchange = () => {
    password.value = "";
    password.disabled = forget.checked;
  };

  // A pasted login goes where it can be seen to count, and where the password is not on show.
  url.onchange = () => {
    const parts = WITH_LOGIN.exec(url.value.trim());
    if (!parts) return;
    const [, start, user = "", secret = "", rest] = parts;
    url.value = `${start}${rest}`;
    username.value = unescaped(user);
    password.value = unescaped(secret);
    forget.checked = false;
    password.disabled = false;
  };

  /** The address, or null for the stored one. */
  function address() {
    const text = url.value.trim();
    if (stored && text === shown) return null;
    return scheme && text && !text.includes("://") ? `${scheme}://${text}` : text;
  }

  /** The password, or null for the stored one. */
  const secret = () => password.value || (stored?.has_password && !forget.checked ? null : "");

  return {
    element,
    login,
    url,

    /**
     * What was said of the earlier address or login, good or bad, no longer holds.
     * @param {() => void} withdraw
     */
    onEdit(withdraw) {
      element.addEventListener("input", () => {
        const problem = problemOf(url);
        if (problem) write(problem, "");
        withdraw();
      });
    },

    /**
     * Gives null as soon as a field is edited, since the answer would be about something else.
     * @template Answer
     * @param {Promise<Answer>} answer
     * @returns {Promise<Answer | null>}
     */
    unlessEdited: (answer) =>
      new Promise((resolve, reject) => {
        element.addEventListener("input", () => resolve(null), { once: true });
        answer.then(resolve, reject);
      }),

    isChanged: () =>
      !stored ||
      address() !== null ||
      username.value.trim() !== (stored.username ?? "") ||
      Boolean(password.value) ||
      forget.checked,

    /** What to send. */
    values() {
      const text = address();
      if (text === "") throw new UserError("Give the address.");
      return { url: text, username: username.value.trim(), password: secret() };
    },
  };
}

/** A password that was pasted as it is may have a % of its own. @param {string} text */
function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/**
 * A form's second button. It waits for the first, and tells of a failure in the same place.
 * @param {string} label
 * @param {() => unknown} work
 */
export function formButton(label, work) {
  const control = el("button", { type: "button" }, label);
  control.onclick = () => act(control.form ?? control, work, problemOf(control));
  return control;
}

/**
 * @param {HTMLInputElement | HTMLButtonElement} control
 * @returns {HTMLElement | undefined}
 */
const problemOf = (control) => control.form?.querySelector(".problem") ?? undefined;
