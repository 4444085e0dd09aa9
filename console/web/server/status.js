// The server's status, and the history that the charts show. The history begins when the page is opened.

import { get } from "../common/api.js";
import { Feed } from "../common/feed.js";
import { lagOf, total } from "../common/health.js";

const HISTORY_MILLIS = 300_000;

/** @typedef {{ time: number, rows: number, bytes: number, lag: number | null }} Sample */

/** By instance. The whole server's is under the empty name. @type {Map<string, Sample[]>} */
export let history = new Map();

export const status = new Feed(async () => {
  /** @type {[{ version: string, errors: string[] }, Instance[]]} */
  const [server, instances] = await Promise.all([get("server"), get("instances")]);
  const whole = { name: "", subscriptions: instances.flatMap((it) => it.subscriptions) };
  history = new Map([whole, ...instances].map((it) => [it.name, extended(it.name, it.subscriptions)]));
  return { server, instances };
});

/** @param {string} name @param {Subscription[]} subscriptions */
function extended(name, subscriptions) {
  const time = Date.now();
  const [rows, bytes] = [total(subscriptions, "rows_per_second"), total(subscriptions, "bytes_per_second")];
  const kept = history.get(name)?.filter((it) => it.time >= time - HISTORY_MILLIS) ?? [];
  return [...kept, { time, rows, bytes, lag: lagOf(subscriptions) }];
}
