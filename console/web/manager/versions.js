// The versions of an instance, a node or a cluster: what each changed, and the way back to it.

import { get, messageOf, path } from "../common/api.js";
import { h, show } from "../common/dom.js";
import { moment } from "../common/format.js";
import { actions, badge, button, notice } from "../common/widgets.js";
import { difference } from "./diff.js";
import { fleet, kindOf } from "./fleet.js";
import { t } from "./i18n.js";
import { review, tryOut } from "./review.js";

/** @type {Page} */
export function versionsTab(body, [segment, name], signal) {
  const kind = kindOf(segment);
  /** @type {number | undefined} */
  let shown = 0;
  fleet.follow(signal, async (all) => {
    const newest = all[kind].find((it) => it.name === name)?.version;
    if (newest === shown) return;
    shown = newest;
    try {
      const versions = await get(path`${kind}/${name}/versions`);
      if (newest === shown) show(body, list(kind, name, versions));
    } catch (error) {
      shown = 0;
      show(body, notice("bad", messageOf(error)));
    }
  });
}

/** @param {Kind} kind @param {string} name @param {Entry[]} versions Oldest first. */
function list(kind, name, versions) {
  const newest = versions[versions.length - 1].version;
  /** @param {number} version @returns {Promise<Entry>} */
  const load = (version) => get(path`${kind}/${name}?version=${version}`);

  /** @param {Entry} target */
  const rollBack = async (target) => {
    const { version, cluster, node, enabled, ip, admin_port } = target;
    const edit = { version: newest, rollback_to: version, cluster, node, enabled, ip, admin_port };
    review(kind, await tryOut("PATCH", kind, name, edit), {
      title: t("Roll back to version {n}?", { n: version }),
      text: t("Its text, its passwords and its settings become a new version."),
      difference: difference(await load(newest), target),
      verb: t("Roll back"),
      hash: location.hash,
    });
  };

  const item = (/** @type {Entry} */ { version, saved_at }, /** @type {number} */ index) => {
    const [content, failure] = [h("div", { class: "stack" }), h("div")];
    const fail = (/** @type {unknown} */ error) => show(failure, notice("bad", messageOf(error)));
    const fill = async () => {
      show(content, failure);
      const [before, entry] = await Promise.all([index > 0 ? load(versions[index - 1].version) : {}, load(version)]);
      show(failure);
      show(content, difference(before, entry), failure, version !== newest && actions(button(t("Roll back"), () => rollBack(entry).catch(fail))));
    };
    return h("details", { open: index >= versions.length - 2, ontoggle: () => fill().catch(fail) },
      h("summary", {},
        h("span", { class: "name" }, t("Version {n}", { n: version })), " ",
        version === newest && badge("good", t("Current")), " ",
        h("small", {}, moment(saved_at))),
      content);
  };
  return h("div", { class: "card" }, versions.map(item).reverse());
}
