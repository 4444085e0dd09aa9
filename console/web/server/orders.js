// What an operator can do to an instance. Each asks first.

import { path, send } from "../common/api.js";
import { ask } from "../common/dialog.js";
import { h } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { field, notice, select } from "../common/widgets.js";
import { placeFields, sourceField } from "./place.js";

/** @param {Subscription} subscription */
export function consumerName({ sink, client_id }) {
  return sink?.name ?? t("Client {id}", { id: client_id });
}

/** @param {Instance} instance */
export function reload({ name }) {
  const text = t("Its configuration is read again, and whatever has failed is tried again. Consumers keep their place.");
  ask({ title: t("Reload {name}?", { name }), text, verb: t("Reload") }, () => send("POST", path`instances/${name}/reload`));
}

/** @param {Instance} instance */
export function release({ name }) {
  const text = t("Its cursors are saved, and a standby takes over. Clients reconnect there.");
  ask({ title: t("Release {name}?", { name }), text, verb: t("Release") }, () => send("POST", path`instances/${name}/release`));
}

/** @param {Instance} instance */
export function rewind(instance) {
  const { name } = instance;
  const [whose, where] = [whoseFields(instance), placeFields([["end", t("The end of the binlog")]], "time")];
  const text = t("Moving a cursor back repeats changes. Moving it forward skips them for good.");
  ask(
    { title: t("Rewind {name}?", { name }), text, content: [whose.fields, where.fields], verb: t("Move the cursor"), isRisky: true },
    () => send("PUT", path`instances/${name}/position`, { body: { ...whose.read(), ...where.read() } }));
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
    const body = { ...whose.read(), tables: tables.value, where: condition.value };
    /** @type {{ omitted?: string[] }} */
    const { omitted = [] } = await (await send("PUT", path`instances/${name}/snapshot`, { body })).json();
    return omitted.join(" ");
  });
}

/** @param {Instance} instance @param {Snapshot} snapshot @param {"pause" | "resume" | "cancel"} action @param {string} verb */
export function steerSnapshot({ name }, { client_id, source }, action, verb) {
  const isRisky = action === "cancel";
  const text = isRisky ? t("Its progress is lost, and so are the snapshots that wait behind it.") : t("Its progress is kept.");
  ask({ title: t("{verb} the snapshot?", { verb }), text, verb, isRisky }, () =>
    send("PUT", path`instances/${name}/snapshot`, { body: { action, client: client_id, source } }));
}

/** @param {Instance} instance @param {Subscription} subscription */
export function drop({ name }, { client_id }) {
  const text = t("Its cursor is forgotten. If it subscribes again, it may miss changes.");
  ask({ title: t("Drop the subscription of client {id}?", { id: client_id }), text, verb: t("Drop"), isRisky: true }, () =>
    send("DELETE", path`instances/${name}/subscriptions/${client_id}`));
}

/** @param {Instance} instance @param {string} sink */
export function retry({ name }, sink) {
  const text = t("It goes on from the change that it has stopped at. Mend the cause first.");
  ask({ title: t("Retry the sink {sink}?", { sink }), text, verb: t("Retry") }, () =>
    send("PUT", path`instances/${name}/sinks/${sink}`, { body: { action: "retry" } }));
}

/** @param {Instance} instance @param {string} sink @param {string} refusal */
export function skip({ name }, sink, refusal) {
  const text = t("This one change is left out for good. The copy then differs from its source until it is repaired.");
  const title = t("Skip the change that {sink} has stopped at?", { sink });
  ask({ title, text, content: notice("bad", refusal), verb: t("Skip"), isRisky: true }, () =>
    send("PUT", path`instances/${name}/sinks/${sink}`, { body: { action: "skip" } }));
}

/** @param {Instance} instance */
function whoseFields({ subscriptions, sources }) {
  /** @type {[string, string][]} */
  const each = subscriptions.map((it) => [`${it.client_id}`, consumerName(it)]);
  const [client, source] = [select("client", each.length > 1 ? [...each, ["", t("All")]] : each), sourceField(sources, true)];
  return {
    fields: [each.length > 0 && field(t("Consumer"), client), source.fields],
    read: () => ({ ...(client.value ? { client: Number(client.value) } : { all: true }), ...source.read() }),
  };
}
