// One instance: its heading, and the tabs under it.

import { path } from "../common/api.js";
import { h, refresh, show } from "../common/dom.js";
import { isTarget, noticesOf, stateBadge, stateOf } from "../common/health.js";
import { t } from "../common/i18n.js";
import { button, heading, notice, tabs } from "../common/widgets.js";
import { changesTab } from "./changes.js";
import { release, reload, snapshot } from "./orders.js";
import { rewind } from "./rewind.js";
import { schemaTab } from "./schema.js";
import { status } from "./status.js";
import { streamsTab } from "./streams.js";
import { targetsTab } from "./targets.js";

/** @type {Page} */
export function instancePage(main, [, name, tab = ""], signal) {
  /** @type {[segment: string, label: string, Page][]} */
  const all = [
    ["", t("Status"), streamsTab],
    ["targets", t("Targets"), targetsTab],
    ["changes", t("Live changes"), changesTab],
    ["schema", t("Schema"), schemaTab],
  ];
  const page = all.find(([segment]) => segment === tab)?.[2];
  if (!page) throw new Error(t("There is no such page."));
  const [top, body] = [h("div"), h("div", { class: "stack" })];
  show(main, top, body);
  status.follow(signal, ({ server, instances }) => {
    const instance = instances.find((it) => it.name === name);
    const offered = all.filter(([segment]) => segment !== "targets" || instance?.subscriptions.some(isTarget));
    // On its own tab, a target's trouble is shown with it.
    const subscriptions = instance?.subscriptions.filter((it) => page !== targetsTab || !isTarget(it)) ?? [];
    const notices = instance
      ? noticesOf({ ...instance, subscriptions, errors: [...server.errors, ...instance.errors] })
      : notice("warn", t("This server has no such instance."));
    refresh(top,
      instance ? title(instance) : heading(name, ""),
      h("div", { class: "notices" }, status.error && notice("bad", status.error), notices),
      tabs(offered.map(([segment, label]) => [label, path`#/instances/${name}/${segment}`, segment === tab])));
  });
  return page(body, [name], signal);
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
