// Everything that the manager holds, and what its nodes say of themselves.

import { get, messageOf, path } from "../common/api.js";
import { Feed } from "../common/feed.js";
import { stateOf, worst } from "../common/health.js";
import { t } from "./i18n.js";

/** @typedef {Record<Kind, Entry[]>} Fleet */

/** A browser opens six connections to a host, and silent nodes must not take them all. */
const PROBES_AT_ONCE = 3;

/** By node. One that has not been asked yet is missing. @type {Map<string, NodeStatus>} */
export const statuses = new Map();
let isProbing = false;

export const fleet = new Feed(async () => {
  /** @type {Entry[][]} */
  const [instances, nodes, clusters] = await Promise.all([get("instances"), get("nodes"), get("clusters")]);
  probe(nodes.map((it) => it.name));
  return { instances, nodes, clusters };
});

/** @param {string[]} names */
async function probe(names) {
  if (isProbing) return;
  isProbing = true;
  const work = async () => {
    for (let name = names.shift(); name; name = names.shift()) {
      statuses.set(name, await get(path`nodes/${name}/status`).catch(silence));
      fleet.announce();
    }
  };
  await Promise.all(Array.from({ length: PROBES_AT_ONCE }, work));
  isProbing = false;
}

/** The status of a node that has not answered. @param {unknown} error @returns {NodeStatus} */
export function silence(error) {
  return { running: false, instances: [], error: messageOf(error) };
}

/** @param {string} segment @returns {Kind} */
export function kindOf(segment) {
  if (segment === "instances" || segment === "nodes" || segment === "clusters") return segment;
  throw new Error(t("There is no such page."));
}

/** The names of the nodes that an entry concerns. @param {Fleet} all @param {Kind} kind @param {string} name */
export function nodesOf(all, kind, name) {
  const entry = all[kind].find((it) => it.name === name);
  if (!entry) return [];
  if (kind === "nodes") return [name];
  return all.nodes.filter((node) => isGiven(node, kind === "clusters" ? { cluster: name } : entry)).map((node) => node.name);
}

/** @param {Entry} node @param {Partial<Entry>} instance */
function isGiven(node, instance) {
  return node.name === instance.node || Boolean(node.cluster && node.cluster === instance.cluster);
}

/** @param {Entry} node @param {Partial<Entry>} instance */
function posting(node, instance) {
  return { node, status: statuses.get(node.name)?.instances.find((it) => it.name === instance.name) };
}

/** The nodes that an instance is given to, and its status on each. @param {Fleet} all @param {Partial<Entry>} instance */
export function postings({ nodes }, instance) {
  return nodes.filter((node) => isGiven(node, instance)).map((node) => posting(node, instance));
}

/** Where an instance runs although it is disabled, or given to another. @param {Fleet} all @param {Partial<Entry>} instance */
export function strays({ nodes }, instance) {
  const others = nodes.filter((node) => !instance.enabled || !isGiven(node, instance));
  return others.map((node) => posting(node, instance)).filter(({ status }) => status?.state === "running");
}

/** Where an instance runs or has stopped, and not merely stands by. @param {Fleet} all @param {Partial<Entry>} instance */
export function active(all, instance) {
  return postings(all, instance).flatMap(({ node, status }) => (status && status.state !== "standby" ? [{ node, status }] : []));
}

/** @param {Fleet} all @param {Partial<Entry>} instance */
export function owners(all, instance) {
  return active(all, instance).filter(({ status }) => status.state === "running");
}

/** Nothing until its nodes have been asked. @param {Fleet} all @param {Entry} instance */
export function instanceState(all, instance) {
  const [running, nodes] = [active(all, instance), postings(all, instance).map(({ node }) => statuses.get(node.name))];
  if (strays(all, instance).length || owners(all, instance).length > 1) return "troubled";
  if (running.length) return worst(running.map(({ status }) => stateOf(status)));
  if (!instance.enabled) return "disabled";
  if (nodes.includes(undefined)) return undefined;
  return nodes.length && nodes.every((it) => it?.error) ? "unreachable" : "absent";
}

/** Nothing until it has been asked. @param {Entry} node */
export function nodeState({ name }) {
  const status = statuses.get(name);
  if (!status) return undefined;
  if (status.error) return "unreachable";
  if (status.errors?.length) return "troubled";
  return status.running ? "running" : "stopped";
}
