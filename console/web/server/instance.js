// One instance: its heading, and the tabs under it.

import { path } from "../common/api.js";
import { h, refresh, show } from "../common/dom.js";
import { noticesOf, stateBadge, stateOf } from "../common/health.js";
import { t } from "../common/i18n.js";
import { button, heading, notice, tabs } from "../common/widgets.js";
import { changesTab } from "./changes.js";
import { release, reload, rewind, snapshot } from "./orders.js";
import { schemaTab } from "./schema.js";
import { status } from "./status.js";
import { streamsTab } from "./streams.js";

/** @type {Page} */
export function instancePage(main, [, name, tab = ""], signal) {
  /** @type {[segment: string, label: string, Page][]} */
  const all = [["", t("Status"), streamsTab], ["changes", t("Live changes"), changesTab], ["schema", t("Schema"), schemaTab]];
  const [top, body] = [h("div"), h("div", { class: "stack" })];
  const links = tabs(all.map(([segment, label]) => [label, path`#/instances/${name}/${segment}`, segment === tab]));
  show(main, top, links, body);
  status.follow(signal, ({ instances }) => {
    const instance = instances.find((it) => it.name === name);
    const notices = instance ? noticesOf(instance) : notice("warn", t("This server has no such instance."));
    refresh(top,
      instance ? title(instance) : heading(name, ""),
      h("div", { class: "notices" }, status.error && notice("bad", status.error), notices));
  });
  return all.find(([segment]) => segment === tab)?.[2](body, [name], signal);
}

/** @param {Instance} instance */
function title(instance) {
  const { name, state, owner, sources, subscriptions } = instance;
  const isHere = state === "running" || state === "lazy";
  return heading(
    [name, stateBadge(stateOf(instance))],
    [...sources, ...(owner ? [t("Runs on {owner}", { owner })] : [])].join(" · "),
    button(t("Reload"), () => reload(instance)),
    isHere && owner !== null && button(t("Release"), () => release(instance)),
    isHere && button(t("Rewind"), () => rewind(instance)),
    state === "running" && subscriptions.length > 0 && button(t("Snapshot"), () => snapshot(instance)));
}
