// Where the nodes do otherwise than the manager says, and why.

import { h } from "../common/dom.js";
import { noticesOf } from "../common/health.js";
import { notice } from "../common/widgets.js";
import { nodesOf, owners, postings, statuses, strays } from "./fleet.js";
import { t } from "./i18n.js";

/** @typedef {import("./fleet.js").Fleet} Fleet */

/** That it does not answer, or what is wrong with the server as a whole. @param {string} node */
export function nodeTroubles(node) {
  const { error, errors = [] } = statuses.get(node) ?? {};
  return error ? [notice("bad", error)] : errors.map((it) => notice("warn", h("div", { class: "name" }, node), it));
}

/** Where it runs and should not, or the reverse. @param {Fleet} all @param {Partial<Entry>} instance */
export function mismatches(all, instance) {
  const given = instance.enabled ? postings(all, instance) : [];
  const isMissing = given.every(({ status }) => !status);
  const lacking = given.filter(({ node }) => isMissing && statuses.get(node.name)?.running);
  const running = owners(all, instance).map(({ node }) => node.name);
  return [
    ...(running.length > 1 ? [notice("bad",
      t("It runs on {nodes} at once. If that lasts, they do not meet in one place, and each delivers every change.", { nodes: running.join(", ") }))] : []),
    ...strays(all, instance).map(({ node }) => notice("warn",
      t("{node} still runs it. If that lasts, check that the node reaches the manager, and has canal.auto.scan = true.", { node: node.name }))),
    ...lacking.map(({ node }) => notice("warn",
      t("{node} has not got it yet. If that lasts, check that the node reaches the manager, and has canal.auto.scan = true.", { node: node.name }))),
    ...(instance.enabled && !given.length ? [notice("warn", t("It has no node to run on."))] : []),
  ];
}

/** All that an operator should know about an instance. @param {Fleet} all @param {Entry} instance */
export function instanceNotices(all, instance) {
  const own = postings(all, instance).flatMap(({ node, status }) => {
    const notices = status ? noticesOf(status) : [];
    return notices.length && instance.cluster ? [h("div", { class: "detail" }, node.name), ...notices] : notices;
  });
  return [...mismatches(all, instance), ...own, ...nodesOf(all, "instances", instance.name).flatMap(nodeTroubles)];
}
