// The lists of instances, nodes and clusters.

import { path } from "../common/api.js";
import { h, refresh, show } from "../common/dom.js";
import { UNKNOWN, count, duration, moment } from "../common/format.js";
import { lagOf, stateBadge, total } from "../common/health.js";
import { detail, empty, heading, notice, table } from "../common/widgets.js";
import { active, fleet, instanceState, kindOf, nodeState, statuses } from "./fleet.js";
import { t } from "./i18n.js";
import { instanceNotices, nodeTroubles } from "./troubles.js";

/** @typedef {import("./fleet.js").Fleet} Fleet */

export const KINDS = {
  instances: { title: t("Instances"), create: t("New instance"), about: t("Each follows one database, on a node or on a cluster.") },
  nodes: { title: t("Nodes"), create: t("New node"), about: t("Servers that take their configuration from here.") },
  clusters: { title: t("Clusters"), create: t("New cluster"), about: t("Nodes that share one configuration, and stand in for each other.") },
};

/** @type {Page} */
export function listPage(main, [segment], signal) {
  const kind = kindOf(segment);
  const [{ title, about, create }, body] = [KINDS[kind], h("div", { class: "stack" })];
  const search = h("input", { type: "search", placeholder: t("Search"), "aria-label": t("Search"), oninput: () => fleet.announce() });
  show(main, heading(title, about, search, h("a", { class: "button primary", href: `#/${kind}/.new` }, create)), body);
  fleet.follow(signal, (all) => {
    const found = all[kind].filter((it) => it.name.toLowerCase().includes(search.value.trim().toLowerCase()));
    refresh(body, fleet.error && notice("bad", fleet.error),
      h("div", { class: fleet.error ? "card stale" : "card" }, list(kind, all, found)));
  });
}

/** @param {Kind} kind @param {Fleet} all @param {Entry[]} entries */
export function list(kind, all, entries) {
  if (!entries.length) return empty(t("There is nothing here."));
  return { instances, nodes, clusters }[kind](all, entries);
}

/** @param {Kind} kind @param {string | null | undefined} name @param {string} [style] */
export function link(kind, name, style) {
  return name ? h("a", { class: style, href: path`#/${kind}/${name}` }, name) : UNKNOWN;
}

/** @param {Entry} entry */
function saved({ version, saved_at }) {
  return [t("Version {n}", { n: version }), detail(moment(saved_at))];
}

/** @param {Fleet} all @param {Entry[]} entries */
function instances(all, entries) {
  const rows = entries.flatMap((it) => {
    const [state, running] = [instanceState(all, it), active(all, it)];
    const subscriptions = running.flatMap(({ status }) => status.subscriptions ?? []);
    const notices = instanceNotices(all, it);
    const figures = [
      link("instances", it.name, "name"),
      state && stateBadge(state),
      it.cluster ? [link("clusters", it.cluster), detail(running.map(({ node }) => node.name).join(", "))] : link("nodes", it.node),
      count(subscriptions.length ? total(subscriptions, "rows_per_second") : null),
      duration(lagOf(subscriptions)),
      saved(it),
    ];
    return notices.length ? [figures, [notices]] : [figures];
  });
  return table([t("Instance"), t("State"), t("Runs on"), [t("Rows a second")], [t("Lag")], [t("Saved")]], rows);
}

/** @param {Fleet} _ @param {Entry[]} entries */
function nodes(_, entries) {
  const rows = entries.flatMap((it) => {
    const [state, status] = [nodeState(it), statuses.get(it.name)];
    const running = status?.instances.filter((instance) => instance.state === "running") ?? [];
    const figures = [
      [link("nodes", it.name, "name"), detail(`${it.ip}:${it.admin_port}`)],
      state && stateBadge(state),
      link("clusters", it.cluster),
      h("div", { class: "chips" }, running.map(({ name }) => link("instances", name))),
      saved(it),
    ];
    const notices = nodeTroubles(it.name);
    return notices.length ? [figures, [notices]] : [figures];
  });
  return table([t("Node"), t("State"), t("Cluster"), t("Running instances"), [t("Saved")]], rows);
}

/** @param {Fleet} all @param {Entry[]} entries */
function clusters(all, entries) {
  /** @param {Kind} kind @param {Entry} cluster */
  const members = (kind, cluster) =>
    h("div", { class: "chips" }, all[kind].filter((it) => it.cluster === cluster.name).map((it) => link(kind, it.name)));
  const rows = entries.map((it) => [link("clusters", it.name, "name"), members("nodes", it), members("instances", it), saved(it)]);
  return table([t("Cluster"), t("Nodes"), t("Instances"), [t("Saved")]], rows);
}
