// Calls the HTTP API of the server that the page came from.

import { t } from "./i18n.js";

export class Refusal extends Error {
  /** @param {number} status @param {{ error?: string, problem?: Problem, newest_version?: number, needs_force?: true }} answer */
  constructor(status, answer) {
    // Each refusal of canal has a message.
    super(answer.error ?? t("A proxy in front of canal answers with the status {status}. Check that canal is running, and the proxy's settings.", { status }));
    this.status = status;
    this.answer = answer;
  }
}

/**
 * A tag for paths that escapes each value.
 * @param {TemplateStringsArray} parts @param {(string | number)[]} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * Throws a `Refusal` unless the call succeeds.
 * @param {string} method @param {string} route Under `api/v1/`.
 * @param {{ body?: object, signal?: AbortSignal }} options
 */
export async function send(method, route, { body, signal } = {}) {
  // The first header keeps the browser's own login box away.
  const headers = { "x-requested-with": "console", "content-type": "application/json" };
  const response = await fetch(`api/v1/${route}`, { method, headers, signal, body: body && JSON.stringify(body) })
    .catch((cause) => Promise.reject(new Refusal(0, { error: silence(method, cause) })));
  if (response.ok) return response;
  if (response.status === 401 && route !== "session") dispatchEvent(new Event("loggedout"));
  throw new Refusal(response.status, await response.json().catch(() => ({})));
}

/** @param {string} method @param {Error} cause */
function silence(method, cause) {
  if (method !== "GET") return t("No answer has come from canal, so it is not known whether this took effect. Check that it is running, and look at the state.");
  if (cause.name === "TimeoutError") return t("canal is slow to answer. It may be busy, or the network may be down.");
  return t("canal does not answer. Check that it is running.");
}

/** @template T @param {string} method @param {string} route @param {object} [body] @returns {Promise<T>} */
export async function call(method, route, body) {
  return read(await send(method, route, { body }));
}

/** @template T @param {string} route @param {number} patience In milliseconds. @returns {Promise<T>} */
export async function get(route, patience = 10_000) {
  return read(await send("GET", route, { signal: AbortSignal.timeout(patience) }));
}

/** @param {Response} response */
function read(response) {
  return response.json().catch(() => Promise.reject(new Error(t("The answer is cut off, or does not come from canal."))));
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Runs `step` now, and again `millis` after each run, until `signal` aborts.
 * @param {number} millis @param {AbortSignal} signal @param {() => Promise<void>} step
 */
export async function every(millis, signal, step) {
  while (!signal.aborted) {
    await step();
    await new Promise((resolve) => setTimeout(resolve, millis));
  }
}
