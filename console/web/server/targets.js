// The databases and stores in which an instance keeps copies of its tables.

import { h, refresh } from "../common/dom.js";
import { bytes, count, duration, place } from "../common/format.js";
import { isTarget, stateBadge } from "../common/health.js";
import { t } from "../common/i18n.js";
import { card, detail, empty, notice, table } from "../common/widgets.js";
import { sinkButtons } from "./orders.js";
import { status } from "./status.js";
import { verification } from "./verification.js";

/** @type {Page} */
export function targetsTab(body, [name], signal) {
  status.follow(signal, ({ instances }) => {
    const instance = instances.find((it) => it.name === name);
    const cards = instance?.subscriptions.filter(isTarget).map((it) => target(instance, it));
    body.classList.toggle("stale", Boolean(status.error));
    refresh(body, cards?.length ? cards : empty(t("No sink of this instance keeps a copy of tables here.")));
  });
}

/** @param {Instance} instance @param {Subscription} subscription */
function target(instance, subscription) {
  const { sink, state, error, warnings, sources, lag_seconds, lag_bytes, rows } = subscription;
  const figures = [
    sink?.broker,
    stateBadge(state),
    sources.map(({ cursor }) => h("div", {}, h("code", {}, place(cursor)))),
    [duration(lag_seconds), detail(bytes(lag_bytes))],
    count(rows),
  ];
  const notices = [error && notice("bad", error), warnings.map((it) => notice("warn", it))];
  return sink && card(sink.name, [
    table([t("Type"), t("State"), t("Cursor"), [t("Lag")], [t("Delivered")]], error || warnings.length ? [figures, [notices]] : [figures]),
    verification(instance.name, sink.name),
  ], sinkButtons(instance, subscription, ""));
}
