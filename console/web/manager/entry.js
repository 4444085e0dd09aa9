// One instance, node or cluster: its heading, and the tabs under it.

import { path } from "../common/api.js";
import { h, refresh, show } from "../common/dom.js";
import { stateBadge } from "../common/health.js";
import { card, heading, notice, tabs } from "../common/widgets.js";
import { editorTab } from "./editor.js";
import { active, fleet, instanceState, kindOf, nodeState, nodesOf, postings } from "./fleet.js";
import { t } from "./i18n.js";
import { link, list } from "./lists.js";
import { logTab } from "./log.js";
import { orderButtons } from "./orders.js";
import { instanceNotices, nodeTroubles } from "./troubles.js";
import { versionsTab } from "./versions.js";

/** @typedef {import("./fleet.js").Fleet} Fleet */

/** @type {Page} */
export function entryPage(main, [segment, name, tab = ""], signal) {
  const kind = kindOf(segment);
  /** @type {[segment: string, label: string, Page][]} */
  const pages = [["", t("Configuration"), editorTab], ["versions", t("Versions"), versionsTab]];
  if (kind !== "instances") pages.push(["members", kind === "nodes" ? t("Instances") : t("Members"), membersTab]);
  if (kind !== "clusters") pages.push(["log", t("Log"), logTab]);
  const page = pages.find(([it]) => it === tab)?.[2];
  if (!page) throw new Error(t("There is no such page."));
  const [top, body] = [h("div"), h("div", { class: "stack" })];
  show(main, top, tabs(pages.map(([it, label]) => [label, path`#/${kind}/${name}/${it}`, it === tab])), body);
  fleet.follow(signal, (all) => {
    const entry = all[kind].find((it) => it.name === name);
    const { state, about, notices } = entry ? summary(kind, all, entry) : {};
    refresh(top,
      heading([name, state && stateBadge(state)], about, entry && orderButtons(kind, all, entry)),
      h("div", { class: "notices" }, fleet.error && notice("bad", fleet.error), notices));
  });
  return page(body, [kind, name], signal);
}

/** @param {Kind} kind @param {Fleet} all @param {Entry} entry @returns {{ state?: string, about?: Child, notices?: Child }} */
function summary(kind, all, entry) {
  const version = t("Version {n}", { n: entry.version });
  const cluster = entry.cluster && [" · ", t("Cluster"), " ", link("clusters", entry.cluster)];
  if (kind === "clusters") return { about: version, notices: nodesOf(all, kind, entry.name).map(nodeTroubles) };
  if (kind === "nodes") {
    return { state: nodeState(entry), about: [`${version} · ${entry.ip}:${entry.admin_port}`, cluster], notices: nodeTroubles(entry.name) };
  }
  const nodes = entry.node ? [entry.node] : active(all, entry).map(({ node }) => node.name);
  return {
    state: instanceState(all, entry),
    about: [version, cluster, nodes.map((node) => [" · ", t("Node"), " ", link("nodes", node)])],
    notices: instanceNotices(all, entry),
  };
}

/** @type {Page} */
function membersTab(body, [kind, name], signal) {
  fleet.follow(signal, (all) => {
    const belongs = (/** @type {Entry} */ it) =>
      kind === "clusters" ? it.cluster === name : postings(all, it).some(({ node }) => node.name === name);
    refresh(body,
      kind === "clusters" && card(t("Nodes"), list("nodes", all, all.nodes.filter(belongs))),
      card(t("Instances"), list("instances", all, all.instances.filter(belongs))));
  });
}
