// What an instance's status comes to, at a glance.

import { h } from "./dom.js";
import { t } from "./i18n.js";
import { badge, notice } from "./widgets.js";

/** Worst first. @type {[state: string, Tone, import("./i18n.js").Phrase][]} */
const STATES = [
  ["failed", "bad", "Failed"],
  ["down", "bad", "Not running"],
  ["unreachable", "bad", "Unreachable"],
  ["blacklisted", "bad", "Blacklisted"],
  ["troubled", "warn", "Needs attention"],
  ["reconnecting", "warn", "Reconnecting"],
  ["failing", "warn", "Failing"],
  ["waiting_for_consumer", "warn", "Waiting for consumer"],
  ["paused", "warn", "Paused"],
  ["absent", "warn", "Not running"],
  ["starting", "busy", "Starting"],
  ["snapshotting", "busy", "Snapshotting"],
  ["copying", "busy", "Copying"],
  ["draining", "busy", "Draining"],
  ["streaming", "good", "Streaming"],
  ["running", "good", "Running"],
  ["available", "good", "Available"],
  ["done", "good", "Done"],
  ["unsubscribed", "idle", "No subscriber"],
  ["lazy", "idle", "Starts on demand"],
  ["standby", "idle", "Standby"],
  ["stopped", "idle", "Stopped"],
  ["disabled", "idle", "Disabled"],
];

/** @param {string} state */
export function stateBadge(state) {
  const known = STATES.find(([name]) => name === state);
  return known ? badge(known[1], t(known[2])) : badge("idle", state);
}

/** @param {string[]} states At least one. */
export function worst(states) {
  return STATES.find(([name]) => states.includes(name))?.[0] ?? states[0];
}

/** @param {Instance} instance */
export function stateOf({ state, errors, subscriptions }) {
  if (!subscriptions) return state;
  const own = state === "running" ? subscriptions.map((it) => it.state) : [state];
  const trouble = errors.length ? [state === "stopped" ? "down" : "troubled"] : [];
  return worst([...own, ...trouble]) ?? "unsubscribed";
}

/** The greatest known lag. It is zero only if all are known. @param {Subscription[]} subscriptions */
export function lagOf(subscriptions) {
  const lags = subscriptions.map((it) => it.lag_seconds).filter((lag) => lag !== null);
  const greatest = Math.max(...lags);
  return greatest > 0 || (lags.length > 0 && lags.length === subscriptions.length) ? greatest : null;
}

/** @param {Subscription[]} subscriptions @param {"rows" | "rows_per_second" | "bytes_per_second"} figure */
export function total(subscriptions, figure) {
  return subscriptions.reduce((sum, it) => sum + it[figure], 0);
}

/** @param {Subscription} subscription */
export function consumerName({ sink, client_id }) {
  return sink?.name ?? t("Client {id}", { id: client_id });
}

/** Whether it keeps a copy of tables, which can be verified, and can pass over one change. @param {Subscription} subscription */
export function isTarget({ sink }) {
  return ["mysql", "postgres", "elasticsearch", "clickhouse", "redis"].includes(sink?.broker ?? "");
}

/** Its errors and warnings, each once, with the consumers that have them. @param {Instance} instance */
export function noticesOf({ errors = [], warnings = [], subscriptions = [] }) {
  /** @param {Tone} tone @param {string[]} own @param {(subscription: Subscription) => string[]} textsOf */
  const notices = (tone, own, textsOf) => [...new Set([...own, ...subscriptions.flatMap(textsOf)])].map((text) => {
    const whose = subscriptions.filter((it) => textsOf(it).includes(text)).map(consumerName).join(", ");
    return notice(tone, whose !== "" && h("div", { class: "name" }, whose), text);
  });
  return [...notices("bad", errors, (it) => (it.error ? [it.error] : [])), ...notices("warn", warnings, (it) => it.warnings)];
}
