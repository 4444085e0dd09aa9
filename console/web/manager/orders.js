// What an operator can do to an instance, a node or a cluster. Each asks first.

import { path, send } from "../common/api.js";
import { ask } from "../common/dialog.js";
import { button } from "../common/widgets.js";
import { active, fleet, nodeState } from "./fleet.js";
import { t } from "./i18n.js";

/** @param {Kind} kind @param {import("./fleet.js").Fleet} all @param {Entry} entry */
export function orderButtons(kind, all, entry) {
  const { name, version } = entry;
  /** @param {string} verb @param {string} text @param {() => Promise<unknown>} act @param {boolean} [isRisky] */
  const order = (verb, text, act, isRisky) => button(verb,
    () => ask({ title: t("{verb} {name}?", { verb, name }), text, verb, isRisky }, () => act().then(() => fleet.update())),
    isRisky ? "danger" : "");

  const remove = order(t("Delete"), t("All its versions are deleted. Cursors on the nodes stay."), async () => {
    await send("DELETE", path`${kind}/${name}?version=${version}`);
    location.hash = `#/${kind}`;
  }, true);
  if (kind === "clusters") return [remove];
  if (kind === "nodes") {
    const state = nodeState(entry);
    return [
      state === "stopped" && order(t("Start"), t("Its instances go on from their cursors."), () => send("POST", path`nodes/${name}/start`)),
      state === "running" && order(t("Stop"), t("Its instances save their cursors and stop. The process stays, so it can be started from here."),
        () => send("POST", path`nodes/${name}/stop`), true),
      remove,
    ];
  }
  const running = active(all, entry);
  const tell = (/** @type {string} */ action) => () =>
    Promise.all(running.map(({ node }) => send("POST", path`nodes/${node.name}/instances/${name}/${action}`)));
  const enable = (/** @type {boolean} */ enabled) => () => send("PATCH", path`instances/${name}`, { body: { version, enabled } });
  return [
    running.length > 0 && order(t("Restart"), t("It stops, and goes on from its cursors. What is unacknowledged is sent again."), tell("restart")),
    running.length > 0 && entry.cluster && order(t("Release"), t("Its cursors are saved, and a standby takes over. Clients reconnect there."), tell("release")),
    entry.enabled
      ? order(t("Disable"), t("Its nodes stop it at their next poll. Its cursors stay."), enable(false))
      : order(t("Enable"), t("Its nodes start it at their next poll."), enable(true)),
    remove,
  ];
}
