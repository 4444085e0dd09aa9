// What an operator can do to an instance. Each asks first, and then says what has come of it.

import { call, path, send } from "../common/api.js";
import { ask } from "../common/dialog.js";
import { h } from "../common/dom.js";
import { count } from "../common/format.js";
import { consumerName, isTarget } from "../common/health.js";
import { t } from "../common/i18n.js";
import { button, field, notice, select } from "../common/widgets.js";
import { sourceField } from "./place.js";
import { status } from "./status.js";

/** @param {Instance} instance */
export function reload({ name }) {
  const text = t("Its configuration is read again, and whatever has failed is tried again. Consumers keep their place.");
  ask({ title: t("Reload {name}?", { name }), text, verb: t("Reload") }, async () => {
    await send("POST", path`instances/${name}/reload`);
    await status.update();
    if (status.error || !status.value) return notice("warn", t("It is reloaded, but its status cannot be fetched, so it is not known whether its settings are in force."));
    const { server, instances } = status.value;
    if (instances.some((it) => it.name === name && it.state === "standby")) {
      return notice("warn", t("This server has read the settings, but only stands by. Reload it on its owner too."));
    }
    return outcome(t("Its settings are in force."), t("It is reloaded, but not all of the server's settings are in force:"), server.errors);
  });
}

/** @param {Instance} instance */
export function release({ name }) {
  const text = t("Its cursors are saved, and a standby takes over. If there is none, it pauses for some seconds and then runs here again.");
  ask({ title: t("Release {name}?", { name }), text, verb: t("Release") }, async () => {
    await send("POST", path`instances/${name}/release`);
    // The order succeeds also where there was nothing to hand over.
    await status.update();
    const now = status.error ? undefined : status.value?.instances.find((it) => it.name === name);
    return now?.owner && now.state !== "running"
      ? t("{owner} is its owner now. That server's console shows whether it has started.", { owner: now.owner })
      : notice("warn", t("This server has let go of it, but no other is known to be its owner. Look at its status."));
  });
}

/** @param {Instance} instance */
export function snapshot(instance) {
  const [{ name }, whose] = [instance, whoseFields(instance)];
  const tables = h("input", { name: "tables", placeholder: "shop\\.orders", required: true });
  const condition = h("input", { name: "where", placeholder: "id > 100" });
  const content = [
    whose.fields,
    field(t("Tables"), tables, t("Regular expressions for schema.table, separated by commas")),
    field(t("Condition"), condition, t("Leave it empty to copy every row")),
  ];
  const text = t("The rows that the tables hold now are sent as inserts, between the live changes.");
  ask({ title: t("Take a snapshot of {name}?", { name }), text, content, verb: t("Start") }, async () => {
    /** @type {{ omitted?: string[] }} */
    const { omitted } = await call("PUT", path`instances/${name}/snapshot`, { ...whose.read(), tables: tables.value, where: condition.value });
    return outcome(t("The snapshot is ordered. Status shows its progress."), t("The snapshot is ordered, but not for all:"), omitted);
  });
}

/** @param {Instance} instance @param {Snapshot} snapshot @param {"pause" | "resume" | "cancel"} action @param {string} verb */
export function steerSnapshot({ name }, { client_id, source, starts_over, table, table_rows }, action, verb) {
  const text = {
    pause: t("Finished tables stay finished. A table with a key goes on where it was, and one without starts over."),
    resume: t("It goes on with the rows that are left."),
    cancel: t("Its progress is lost, and so are the snapshots that wait behind it."),
  }[action];
  const isCostly = action === "pause" && starts_over;
  const content = isCostly && notice("warn",
    t("{table} has no usable key, so it starts over. The {n} rows that were delivered come again.", { table: table ?? "", n: count(table_rows) }));
  ask({ title: t("{verb} the snapshot?", { verb }), text, content, verb, isRisky: isCostly || action === "cancel" }, async () => {
    /** @type {Instance} */
    const { snapshots } = await call("GET", path`instances/${name}`);
    if (!snapshots.some((it) => it.client_id === client_id && it.source === source && it.state !== "done")) {
      throw new Error(t("The snapshot has ended meanwhile, so nothing was done."));
    }
    await send("PUT", path`instances/${name}/snapshot`, { body: { action, client: client_id, source } });
  });
}

/** @param {Instance} instance @param {Subscription} subscription */
export function drop({ name }, { client_id }) {
  const text = t("Its cursor is forgotten. If it subscribes again, it may miss changes.");
  ask({ title: t("Drop the subscription of client {id}?", { id: client_id }), text, verb: t("Drop"), isRisky: true }, () =>
    send("DELETE", path`instances/${name}/subscriptions/${client_id}`));
}

/** Retry and Skip, for a sink that has stopped. @param {Instance} instance @param {Subscription} subscription @param {"" | "quiet"} style */
export function sinkButtons({ name }, subscription, style) {
  const { state, error } = subscription;
  const sink = consumerName(subscription);
  /** @param {"retry" | "skip"} action @returns {Promise<{ skipped?: string }>} */
  const order = (action) => call("PUT", path`instances/${name}/sinks/${sink}`, { action });
  const retry = () => ask({
    title: t("Retry the sink {sink}?", { sink }),
    text: t("It goes on from the change that it has stopped at. Mend the cause first."),
    verb: t("Retry"),
  }, () => order("retry").then(() => t("It is trying again. Its state will show whether that works.")));
  const skip = () => ask({
    title: t("Skip the change that {sink} has stopped at?", { sink }),
    text: t("This one change is left out for good. The copy then differs from its source until it is repaired."),
    content: notice("bad", error),
    verb: t("Skip"),
    isRisky: true,
  }, async () => {
    // Another operator may have skipped it meanwhile, and the next one is not what this one has agreed to.
    /** @type {Instance} */
    const { subscriptions } = await call("GET", path`instances/${name}`);
    if (!subscriptions.some((it) => it.sink?.name === sink && it.error === error)) {
      throw new Error(t("The sink is no longer stopped at this change, so nothing was skipped."));
    }
    await order("skip");
    return t("The change is skipped.");
  });
  return state === "failed" && [button(t("Retry"), retry, style), isTarget(subscription) && button(t("Skip"), skip, style)];
}

/** @param {Instance} instance */
export function whoseFields({ subscriptions, sources }) {
  /** @type {[string, string][]} */
  const each = subscriptions.map((it) => [`${it.client_id}`, consumerName(it)]);
  const [client, source] = [select("client", each.length > 1 ? [...each, ["", t("All")]] : each), sourceField(sources, true)];
  return {
    fields: [each.length > 0 && field(t("Consumer"), client), source.fields],
    read: () => ({ ...(client.value ? { client: Number(client.value) } : { all: true }), ...source.read() }),
  };
}

/** What `ask` shows of an order that may have been met only in part. @param {string} whole @param {string} part @param {string[]} exceptions */
function outcome(whole, part, exceptions = []) {
  return exceptions.length ? h("div", { class: "notices" }, h("p", {}, part), exceptions.map((it) => notice("warn", it))) : whole;
}
