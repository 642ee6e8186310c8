// How a sink is doing, alike in the header and in the settings.

/**
 * @typedef {object} Sink
 * @property {string} name Its key in the config.
 * @property {boolean} connected
 * @property {number} waiting
 * @property {number} sent
 * @property {number} rejected
 */

const WEBHOOK = "webhooks.";

/** @param {Sink} sink */
export function sinkTitle({ name }) {
  if (name.startsWith(WEBHOOK)) return `the webhook “${name.slice(WEBHOOK.length)}”`;
  return name === "mqtt" ? "the broker" : name;
}

/**
 * A webhook counts as connected only once it has answered, so one with nothing to send is no trouble.
 * @param {Sink} sink
 */
export const isOutOfReach = ({ name, connected, waiting }) =>
  !connected && (waiting > 0 || !name.startsWith(WEBHOOK));

/** It answers, but has taken nothing. One refusal among many is no lasting trouble. @param {Sink} sink */
export const refusesAll = ({ connected, sent, rejected }) =>
  connected && rejected > 0 && sent === 0;
