// Calls the HTTP API of the server that the page came from.

import { t } from "./i18n.js";

export class Refusal extends Error {
  /** @param {number} status @param {{ error?: string, problem?: Problem }} answer */
  constructor(status, { error, problem }) {
    super(error ?? `HTTP ${status}`);
    this.status = status;
    this.problem = problem;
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
    .catch(() => Promise.reject(new Refusal(0, { error: t("canal does not answer. Check that it is running.") })));
  if (response.ok) return response;
  if (response.status === 401 && route !== "session") dispatchEvent(new Event("loggedout"));
  throw new Refusal(response.status, await response.json().catch(() => ({})));
}

/** @template T @param {string} method @param {string} route @param {object} [body] @returns {Promise<T>} */
export async function call(method, route, body) {
  return (await send(method, route, { body })).json();
}

/** @template T @param {string} route @param {number} patience In milliseconds. @returns {Promise<T>} */
export async function get(route, patience = 10_000) {
  return (await send("GET", route, { signal: AbortSignal.timeout(patience) })).json();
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
