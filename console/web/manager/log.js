// The end of a node's log, or of an instance's log on one of its nodes.

import { every, get, messageOf, path } from "../common/api.js";
import { h, refresh, show } from "../common/dom.js";
import { empty, field, notice, select } from "../common/widgets.js";
import { active, fleet, postings } from "./fleet.js";
import { t } from "./i18n.js";

/** @type {AsyncPage} */
export async function logTab(body, [kind, name], signal) {
  const all = await fleet.fetch();
  const instance = kind === "instances" ? all.instances.find((it) => it.name === name) : undefined;
  const nodes = instance ? postings(all, instance).map(({ node }) => node.name) : [name];
  if (!nodes.length) return show(body, empty(t("It has no node to run on.")));

  const node = select("node", nodes.map((it) => [it, it]), instance && active(all, instance)[0]?.node.name);
  const length = select("lines", ["100", "1000", "10000"].map((it) => [it, it]));
  const [failure, log] = [h("div", { class: "notices" }), h("pre", { class: "card log", tabindex: 0 })];
  const load = async () => {
    try {
      const subject = path`nodes/${node.value}` + (instance ? path`/instances/${name}` : "");
      /** @type {{ text: string }} */
      const { text } = await get(`${subject}/log?lines=${length.value}`);
      const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
      refresh(log, text.trimEnd().split("\n").map((line) => h("div", { class: toneOf(line) }, line)));
      if (isAtEnd) log.scrollTop = log.scrollHeight;
      show(failure);
    } catch (error) {
      refresh(failure, notice("bad", messageOf(error)));
      show(log);
    }
  };
  show(body, h("div", { class: "toolbar", onchange: load }, field(t("Node"), node), field(t("Lines"), length)), failure, log);
  every(2000, signal, load);
}

/** @param {string} line @returns {Tone | undefined} */
function toneOf(line) {
  const level = /\b(ERROR|WARN|INFO)\b/.exec(line)?.[1];
  return level === "ERROR" ? "bad" : level === "WARN" ? "warn" : undefined;
}
