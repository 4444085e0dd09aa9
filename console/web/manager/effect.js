// Makes a change, and finds out from the nodes whether it has taken effect.

import { call, path } from "../common/api.js";
import { h } from "../common/dom.js";
import { notice } from "../common/widgets.js";
import { fleet, nodesOf, silence, statuses } from "./fleet.js";
import { t } from "./i18n.js";
import { mismatches, nodeTroubles } from "./troubles.js";

/**
 * Runs `change`, and has each node that it concerns poll at once. Returns what they object, if anything.
 * @param {Kind} kind @param {string} name @param {() => Promise<unknown>} change
 */
export async function putInForce(kind, name, change) {
  const before = await fleet.fetch();
  await change();
  await fleet.update();
  const all = fleet.value ?? before;
  const nodes = [...new Set([before, all].flatMap((it) => nodesOf(it, kind, name)))];
  /** @type {NodeStatus[]} */
  const answers = await Promise.all(nodes.map((node) => call("POST", path`nodes/${node}/refresh`).catch(silence)));
  nodes.forEach((node, index) => statuses.set(node, answers[index]));
  fleet.announce();

  const entry = all[kind].find((it) => it.name === name);
  const objections = [
    ...(kind === "instances" ? mismatches(all, entry ?? { name }) : []),
    ...nodes.flatMap((node, index) => {
      const instances = answers[index].instances.filter((it) => kind !== "instances" || it.name === name);
      const running = kind === "nodes" && !entry ? instances.filter((it) => it.state === "running") : [];
      return [
        ...nodeTroubles(node),
        ...instances.flatMap((it) => (it.errors ?? []).map((error) => notice("bad", h("div", { class: "name" }, `${node} · ${it.name}`), error))),
        ...running.map((it) => notice("bad", t("{node} still runs {name}. Stop its process.", { node, name: it.name }))),
      ];
    }),
  ];
  if (!objections.length) return undefined;
  return h("div", { class: "notices" }, h("p", {}, t("The manager has done its part, but this may not be in force yet.")), objections);
}

/** Returns once the page has been left, which closes any dialog that is open by then. @param {string} hash */
export function goTo(hash) {
  const left = new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
  const before = location.href;
  location.hash = hash;
  if (location.href === before) dispatchEvent(new Event("hashchange"));
  return left;
}
