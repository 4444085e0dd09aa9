// Edits or creates an instance, a node or a cluster. The manager checks the text as it is typed.

import { Refusal, call, get, messageOf, path } from "../common/api.js";
import { ask } from "../common/dialog.js";
import { h, show } from "../common/dom.js";
import { actions, button, card, field, form, heading, notice } from "../common/widgets.js";
import { difference } from "./diff.js";
import { fleet, kindOf } from "./fleet.js";
import { t } from "./i18n.js";
import { KINDS } from "./lists.js";
import { settingFields } from "./settings.js";
import { textBox } from "./textbox.js";

const TYPING_PAUSE_MILLIS = 500;

const INSTANCE_TEMPLATE = String.raw`# The account needs SELECT, REPLICATION SLAVE and REPLICATION CLIENT.
canal.instance.master.address = 127.0.0.1:3306
canal.instance.dbUsername = canal
canal.instance.dbPassword =

# Regular expressions for schema.table, separated by commas.
canal.instance.filter.regex = .*\\..*
canal.instance.filter.black.regex = mysql\\..*
`;

/** Unsaved texts, so that a look at another page loses nothing. @type {Map<string, string>} */
const drafts = new Map();

/** @type {AsyncPage} */
export async function creationPage(main, [segment]) {
  const kind = kindOf(segment);
  const entry = { content: kind === "instances" ? INSTANCE_TEMPLATE : "" };
  show(main, heading(KINDS[kind].create, KINDS[kind].about), await editor(kind, entry));
}

/** @type {AsyncPage} */
export async function editorTab(body, [segment, name]) {
  show(body, await editor(kindOf(segment), await get(path`${segment}/${name}`)));
}

/** @param {Kind} kind @param {Partial<Entry> & { content: string }} entry It has no name if it is new. */
async function editor(kind, entry) {
  const all = await fleet.fetch();
  const name = h("input", { name: "name", value: entry.name, required: true });
  // A text area changes line endings, which alone is no edit.
  const untouched = entry.content.replace(/\r\n?/g, "\n");
  const draft = JSON.stringify([kind, entry.name, untouched]);
  const [settings, text] = [settingFields(kind, all, entry), textBox(t("Configuration"), drafts.get(draft) ?? untouched)];
  const findings = h("div", { class: "notices" }, text.read() !== untouched && notice("warn", t("This text has unsaved changes.")));
  let [checks, timer] = [0, 0];

  /** @param {boolean} isTrial @returns {Promise<Entry & { warnings: Problem[] }>} */
  const save = async (isTrial) => {
    const isGiven = entry.name ? text.read() !== untouched : text.read() !== "";
    const body = { ...settings.read(), version: await baseVersion(kind, entry), content: isGiven ? text.read() : undefined };
    return call(entry.name ? "PATCH" : "PUT", path`${kind}/${name.value.trim()}?dry_run=${String(isTrial)}`, body);
  };

  /** @param {Tone} tone @param {Problem[]} problems */
  const report = (tone, problems) => {
    const own = `${kind}/${name.value.trim()}`;
    text.mark(new Map(problems.filter((it) => it.origin === own).map((it) => [it.line, tone])));
    return problems.map(({ origin, line, key, message }) => notice(tone,
      origin !== own ? `${origin}${line ? `:${line}` : ""}: ` : line !== null && button(t("Line {n}", { n: line }), () => text.select(line), "quiet"),
      key && [h("code", {}, key), ": "],
      message));
  };

  /** What would be saved, unless it is refused. */
  const check = async () => {
    const number = ++checks;
    try {
      const trial = await save(true);
      if (number === checks) show(findings, notice("good", t("The configuration is valid.")), report("warn", trial.warnings));
      return trial;
    } catch (error) {
      const problem = error instanceof Refusal && error.problem;
      if (number === checks) show(findings, report("bad", problem ? [problem] : []), !problem && notice("bad", messageOf(error)));
      return undefined;
    }
  };

  const startOver = () => {
    drafts.delete(draft);
    dispatchEvent(new Event("hashchange"));
  };

  const review = async () => {
    clearTimeout(timer);
    const trial = await check();
    if (!trial) return;
    const title = t("{verb} {name}?", { verb: t("Save"), name: trial.name });
    // In the answer a new password is masked like the old one, and would not show as a change.
    const content = difference(entry.name ? entry : { content: "" }, { ...trial, content: text.read() || trial.content });
    ask({ title, text: t("Nodes take it up at their next poll."), content, verb: t("Save") }, async () => {
      await save(false);
      drafts.delete(draft);
      await fleet.update();
      if (entry.name) startOver();
      else location.hash = path`#/${kind}/${trial.name}`;
    });
  };

  const hint = kind === "nodes" && entry.cluster ? t("While the node is in a cluster, it uses the cluster's text in place of this one.")
    : kind !== "instances" && !entry.name ? t("Leave the text empty to start from the default.")
    : t("A stored password shows as ********. Leave that in place to keep it.");
  const element = form("stack", review,
    h("div", { class: "toolbar" }, !entry.name && field(t("Name"), name), settings.fields),
    card(kind === "instances" ? "instance.properties" : "canal.properties", text.element, h("small", {}, hint)),
    h("div", { class: "stack verdict" },
      findings,
      actions(h("button", { class: "primary" }, t("Review and save")), button(t("Discard changes"), startOver))));
  element.oninput = () => {
    drafts.set(draft, text.read());    clearTimeout(timer);
    timer = setTimeout(() => element.isConnected && !element.querySelector(":invalid") && check(), TYPING_PAUSE_MILLIS);
  };
  return element;
}

/**
 * The newest version, if it differs from `entry` in nothing that the editor shows, as after Disable.
 * @param {Kind} kind @param {Partial<Entry>} entry
 */
async function baseVersion(kind, entry) {
  if (!entry.name) return undefined;
  /** @type {Entry} */
  const newest = await get(path`${kind}/${entry.name}`);
  const shown = /** @type {const} */ (["content", "cluster", "node", "ip", "admin_port"]);
  return shown.every((it) => newest[it] === entry[it]) ? newest.version : entry.version;
}
