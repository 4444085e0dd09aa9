// The end of a node's log, or of an instance's log on one of its nodes.

import { every, get, messageOf, path } from "../common/api.js";
import { h, refresh, show } from "../common/dom.js";
import { detail, empty, field, notice, select } from "../common/widgets.js";
import { fleet, nodesOf, owners } from "./fleet.js";
import { t } from "./i18n.js";

/** @type {AsyncPage} */
export async function logTab(body, [kind, name], signal) {
  const all = await fleet.fetch();
  const instance = kind === "instances" ? all.instances.find((it) => it.name === name) : undefined;
  const nodes = instance ? nodesOf(all, "instances", name) : [name];
  if (!nodes.length) return show(body, empty(t("It has no node to run on.")));

  /** @type {[string, string][]} */
  const choices = nodes.map((it) => [it, it]);
  // The owner may not be known yet, and may change while the page is open.
  const choice = select("node", nodes.length > 1 ? [["", t("Wherever it runs")], ...choices] : choices);
  const length = select("lines", ["100", "1000", "10000"].map((it) => [it, it]));
  const [remark, log] = [h("div", { class: "notices" }), h("pre", { class: "card log", tabindex: 0 })];
  const load = async () => {
    try {
      const [chosen, owner] = [choice.value, instance && owners(fleet.value ?? all, instance)[0]?.node.name];
      const node = chosen || owner;
      if (!node) {
        show(log);
        return refresh(remark, notice("warn", t("No node is known to run it. Choose one to see its log.")));
      }
      const subject = path`nodes/${node}` + (instance ? path`/instances/${name}` : "");
      /** @type {{ text: string }} */
      const { text } = await get(`${subject}/log?lines=${length.value}`);
      if (chosen !== choice.value) return;
      const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
      refresh(log, text.trimEnd().split("\n").map((line) => h("div", { class: toneOf(line) }, line)));
      if (isAtEnd) log.scrollTop = log.scrollHeight;
      refresh(remark, detail(text ? t("The log on {node}", { node }) : t("{node} has logged nothing yet.", { node })));
    } catch (error) {
      refresh(remark, notice("bad", messageOf(error)));
      show(log);
    }
  };
  show(body, h("div", { class: "toolbar", onchange: load }, field(t("Node"), choice), field(t("Lines"), length)), remark, log);
  every(2000, signal, load);
}

/** @param {string} line @returns {Tone | undefined} */
function toneOf(line) {
  const level = /\b(ERROR|WARN|INFO)\b/.exec(line)?.[1];
  return level === "ERROR" ? "bad" : level === "WARN" ? "warn" : undefined;
}
