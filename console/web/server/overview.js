// All instances at a glance.

import { path } from "../common/api.js";
import { h, refresh } from "../common/dom.js";
import { count, duration } from "../common/format.js";
import { lagOf, noticesOf, stateBadge, stateOf, total } from "../common/health.js";
import { t } from "../common/i18n.js";
import { card, detail, empty, heading, notice, table } from "../common/widgets.js";
import { charts, sparkline } from "./charts.js";
import { status } from "./status.js";

/** @type {Page} */
export function overviewPage(main, _, signal) {
  status.follow(signal, ({ server, instances }) => {
    const list = instances.length
      ? table(
        [t("Instance"), t("State"), [t("Lag")], [t("Rows a second")], t("Last minute"), t("Consumers"), [t("Delivered")]],
        instances.flatMap(rows))
      : empty(t("There is no instance yet. Add a folder with an instance.toml, or assign one in the manager."));
    refresh(main,
      heading(t("Overview"), `canal ${server.version}`),
      h("div", { class: "notices" }, [status.error ?? [], server.errors].flat().map((it) => notice("bad", it))),
      h("div", { class: status.error ? "stack stale" : "stack" }, charts(""), card(t("Instances"), list)));
  });
}

/** @param {Instance} instance @returns {Child[][]} */
function rows(instance) {
  const { name, owner, sources, subscriptions } = instance;
  const where = instance.state === "standby" && owner ? t("Runs on {owner}", { owner }) : sources.join(", ");
  const notices = noticesOf(instance);
  const figures = [
    [h("a", { class: "name", href: path`#/instances/${name}` }, name), detail(where)],
    stateBadge(stateOf(instance)),
    duration(lagOf(subscriptions)),
    count(total(subscriptions, "rows_per_second")),
    sparkline(name),
    h("div", { class: "chips" }, subscriptions.map((it) => h("span", {}, it.sink?.name ?? `${it.client_id}`))),
    count(total(subscriptions, "rows")),
  ];
  return notices.length ? [figures, [notices]] : [figures];
}
