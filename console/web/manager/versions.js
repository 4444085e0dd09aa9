// The versions of an instance, a node or a cluster: what each changed, and the way back to it.

import { get, messageOf, path, send } from "../common/api.js";
import { ask } from "../common/dialog.js";
import { h, show } from "../common/dom.js";
import { moment } from "../common/format.js";
import { actions, badge, button, notice } from "../common/widgets.js";
import { difference } from "./diff.js";
import { fleet } from "./fleet.js";
import { t } from "./i18n.js";

/** @type {AsyncPage} */
export async function versionsTab(body, [kind, name], signal) {
  const route = path`${kind}/${name}`;
  /** @type {Entry[]} */
  const versions = await get(`${route}/versions`);
  const newest = versions[versions.length - 1].version;
  /** @param {number} version @returns {Promise<Entry>} */
  const load = (version) => get(`${route}?version=${version}`);

  /** @param {Entry} target @param {Entry} present */
  const rollBack = (target, present) => ask({
    title: t("Roll back to version {n}?", { n: target.version }),
    text: t("Its text, with its passwords, becomes a new version."),
    content: difference(present, { ...present, content: target.content }),
    verb: t("Roll back"),
  }, async () => {
    await send("PATCH", route, { body: { version: newest, rollback_to: target.version } });
    await fleet.update();
    await versionsTab(body, [kind, name], signal);
  });

  const item = (/** @type {Entry} */ { version, saved_at }, /** @type {number} */ index) => {
    const content = h("div", { class: "stack" });
    const ontoggle = async () => {
      try {
        const [before, entry, present] =
          await Promise.all([index > 0 ? load(versions[index - 1].version) : {}, load(version), load(newest)]);
        show(content, difference(before, entry), version !== newest && actions(button(t("Roll back"), () => rollBack(entry, present))));
      } catch (error) {
        show(content, notice("bad", messageOf(error)));
      }
    };
    return h("details", { open: index >= versions.length - 2, ontoggle },
      h("summary", {},
        h("span", { class: "name" }, t("Version {n}", { n: version })), " ",
        version === newest && badge("good", t("Current")), " ",
        h("small", {}, moment(saved_at))),
      content);
  };
  show(body, h("div", { class: "card" }, versions.map(item).reverse()));
}
