// What an operator can do to an instance, a node or a cluster. Each asks first.

import { path, send } from "../common/api.js";
import { ask } from "../common/dialog.js";
import { button } from "../common/widgets.js";
import { draftOf } from "./drafts.js";
import { goTo, putInForce } from "./effect.js";
import { active, fleet, owners, statuses } from "./fleet.js";
import { t } from "./i18n.js";

/** @param {Kind} kind @param {import("./fleet.js").Fleet} all @param {Entry} entry */
export function orderButtons(kind, all, entry) {
  const { name, version } = entry;
  /** @param {string} verb @param {string} text @param {() => Promise<unknown>} act @param {boolean} [isRisky] */
  const order = (verb, text, act, isRisky) =>
    button(verb, () => ask({ title: t("{verb} {name}?", { verb, name }), text, verb, isRisky }, act), isRisky ? "danger" : "");
  /** A node answers such an order only when it has carried it out. @param {string[]} routes */
  const tell = (routes) => () => Promise.all(routes.map((route) => send("POST", route))).then(() => fleet.update());
  /** @param {() => Promise<unknown>} act */
  const checked = (act) => () => putInForce(kind, name, act);

  const consequence = {
    instances: t("It stops, and all its versions are deleted. Its cursors stay where they are."),
    nodes: t("It stops its instances, and all its versions are deleted. Its process stays."),
    clusters: t("All its versions are deleted."),
  };
  const remove = order(t("Delete"), consequence[kind], async () => {
    const objections = await putInForce(kind, name, () => send("DELETE", path`${kind}/${name}?version=${version}`));
    draftOf(kind, name).drop();
    await goTo(`#/${kind}`);
    return objections;
  }, true);
  if (kind === "clusters") return [remove];
  if (kind === "nodes") {
    const status = statuses.get(name);
    const start = order(t("Start"), t("Its instances go on from their cursors."), checked(tell([path`nodes/${name}/start`])));
    const stop = order(t("Stop"), t("Its instances save their cursors and stop. The process stays, so it can be started from here."),
      tell([path`nodes/${name}/stop`]), true);
    return [status && !status.error && (status.running ? stop : start), remove];
  }
  const [present, running] = [active(all, entry), owners(all, entry)];
  /** @param {typeof present} postings @param {string} action */
  const routes = (postings, action) => postings.map(({ node }) => path`nodes/${node.name}/instances/${name}/${action}`);
  /** @param {boolean} enabled */
  const enable = (enabled) => checked(() => send("PATCH", path`instances/${name}`, { body: { version, enabled, merge: true } }));
  return [
    present.length > 0 && order(t("Restart"), t("It stops, and goes on from its cursors. What is unacknowledged is sent again."),
      checked(tell(routes(running.length ? running : present, "restart")))),
    running.length > 0 && entry.cluster && order(t("Release"), t("It saves its cursors, and another node of the cluster takes over. Clients reconnect there."),
      tell(routes(running, "release"))),
    entry.enabled
      ? order(t("Disable"), t("Its nodes stop it. Its cursors stay."), enable(false))
      : order(t("Enable"), t("Its nodes start it from its cursors."), enable(true)),
    remove,
  ];
}
