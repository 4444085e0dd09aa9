// An instance's charts, subscriptions, snapshots and source nodes.

import { h, refresh } from "../common/dom.js";
import { UNKNOWN, bytes, count, duration, moment, place } from "../common/format.js";
import { consumerName, stateBadge } from "../common/health.js";
import { t } from "../common/i18n.js";
import { actions, button, card, detail, empty, message, notice, table } from "../common/widgets.js";
import { charts } from "./charts.js";
import { drop, sinkButtons, steerSnapshot } from "./orders.js";
import { status } from "./status.js";

const MAX_NAMED = 4;

/** @type {Page} */
export function streamsTab(body, [name], signal) {
  status.follow(signal, ({ instances }) => {
    const instance = instances.find((it) => it.name === name);
    body.classList.toggle("stale", Boolean(status.error));
    refresh(body, instance && [
      charts(name),
      subscriptions(instance, instances),
      instance.snapshots.length > 0 && snapshots(instance),
      instance.nodes.length > instance.sources.length && nodes(instance),
    ]);
  });
}

/** @param {Instance} instance @param {Instance[]} all */
function subscriptions(instance, all) {
  const rows = instance.subscriptions.flatMap((it) => {
    const letters = it.sink?.dead_letters ? t("{n} dead letters", { n: count(it.sink.dead_letters) }) : "";
    const figures = [
      [h("span", { class: "name" }, consumerName(it)), detail([it.sink?.broker, it.filter, letters].filter(Boolean).join(" · "))],
      stateBadge(it.state),
      it.sources.map(({ node, cursor, read, dump }) => [
        h("code", { title: cursor?.gtid ?? undefined }, place(cursor)),
        detail(t("read to {place} on {node}", { place: place(read), node: node ?? UNKNOWN })),
        dump !== null && detail(sharing(all, instance, it, dump)),
      ]),
      [count(it.rows_per_second), detail(`${bytes(it.bytes_per_second)}/s`)],
      [duration(it.lag_seconds), detail(bytes(it.lag_bytes))],
      count(it.rows),
      actions(it.sink ? sinkButtons(instance, it, "quiet") : button(t("Drop"), () => drop(instance, it), "quiet")),
    ];
    // A present error is shown above the tabs.
    if (it.error || !it.last_error) return [figures];
    return [figures, [detail(t("Last error, at {time}:", { time: moment(it.last_error.time) }), " ", message(it.last_error.message))]];
  });
  return card(t("Subscriptions"), rows.length
    ? table([t("Consumer"), t("State"), t("Cursor"), [t("Rows a second")], [t("Lag")], [t("Delivered")], ""], rows)
    : empty(t("Nobody has subscribed here. A client or a sink appears once it does.")));
}

/** Who else follows `dump`. @param {Instance[]} all @param {Instance} own @param {Subscription} subscription @param {number} dump */
function sharing(all, own, subscription, dump) {
  const others = all.flatMap((instance) => instance.subscriptions
    .filter((it) => it !== subscription && it.sources.some((source) => source.dump === dump))
    .map((it) => (instance === own ? consumerName(it) : `${consumerName(it)} (${instance.name})`)));
  if (!others.length) return t("Has a dump of its own");
  const names = others.slice(0, MAX_NAMED).join(", ");
  return others.length > MAX_NAMED
    ? t("Shares its dump with {names} and {n} more", { names, n: others.length - MAX_NAMED })
    : t("Shares its dump with {names}", { names });
}

/** @param {Instance} instance */
function snapshots(instance) {
  const rows = instance.snapshots.flatMap((it) => {
    const subscription = instance.subscriptions.find(({ client_id }) => client_id === it.client_id);
    /** @param {"pause" | "resume" | "cancel"} action @param {string} label */
    const steer = (action, label) => button(label, () => steerSnapshot(instance, it, action, label), "quiet");
    const figures = [
      subscription && consumerName(subscription),
      stateBadge(it.state),
      it.table && [
        h("code", { class: "name" }, it.table),
        h("progress", { max: it.estimated_rows ?? 1, value: it.estimated_rows ? it.table_rows : undefined }),
        detail(t("{n} of about {all} rows", { n: count(it.table_rows), all: count(it.estimated_rows) })),
      ],
      it.tables_left ? `${it.tables_done} / ${it.tables_done + it.tables_left}` : `${it.tables_done}`,
      count(it.rows),
      duration(it.seconds_left),
      actions(it.state !== "done" && [
        it.state === "copying" ? steer("pause", t("Pause")) : steer("resume", t("Resume")),
        steer("cancel", t("Give up")),
      ]),
    ];
    const unasked = { added: t("the tables that were added to the filter"), altered: t("the tables that DDL has changed") };
    const queue = it.queue.map(({ tables, where, only }) => [detail(t("Waiting its turn:"), " ",
      only ? unasked[only] : h("code", {}, [tables || ".*", where].filter(Boolean).join(" WHERE ")))]);
    return [figures, ...(it.error ? [[notice("bad", it.error)]] : []), ...queue];
  });
  return card(t("Snapshots"),
    table([t("Consumer"), t("State"), t("Table"), [t("Tables done")], [t("Rows")], [t("Time left")], ""], rows));
}

/** @param {Instance} instance */
function nodes(instance) {
  const rows = instance.nodes.map((it) =>
    [it.name, h("code", {}, it.address), [stateBadge(it.state), it.error && detail(message(it.error))], count(it.streams)]);
  return card(t("Database nodes"), table([t("Name"), t("Address"), t("State"), [t("Streams")]], rows));
}
