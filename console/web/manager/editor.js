// Edits or creates an instance, a node or a cluster. The manager checks the text as it is typed.

import { Refusal, get, messageOf, path } from "../common/api.js";
import { h, refresh, show } from "../common/dom.js";
import { actions, button, card, field, form, heading, notice } from "../common/widgets.js";
import { conflict } from "./conflict.js";
import { difference } from "./diff.js";
import { draftOf } from "./drafts.js";
import { goTo } from "./effect.js";
import { fleet, kindOf } from "./fleet.js";
import { t } from "./i18n.js";
import { KINDS } from "./lists.js";
import { review, tryOut } from "./review.js";
import { meetingField, settingFields } from "./settings.js";
import { textBox } from "./textbox.js";

/** @typedef {import("./drafts.js").Fields} Fields */

const TYPING_PAUSE_MILLIS = 500;

const TEMPLATES = {
  instances: String.raw`# The account needs SELECT, REPLICATION SLAVE and REPLICATION CLIENT.
canal.instance.master.address = 127.0.0.1:3306
canal.instance.dbUsername = canal
canal.instance.dbPassword =

# Regular expressions for schema.table, separated by commas.
canal.instance.filter.regex = .*\\..*
canal.instance.filter.black.regex = mysql\\..*
`,
  clusters: `canal.serverMode = tcp
canal.auto.scan = true
canal.instance.global.manager.address = \${canal.admin.manager}
canal.instance.global.spring.xml = classpath:spring/default-instance.xml
`,
  nodes: "",
};

/** @type {AsyncPage} */
export async function creationPage(main, [segment], signal) {
  const kind = kindOf(segment);
  show(main, heading(KINDS[kind].create, KINDS[kind].about), await editor(kind, { content: TEMPLATES[kind] }, signal));
}

/** @type {AsyncPage} */
export async function editorTab(body, [segment, name], signal) {
  show(body, await editor(kindOf(segment), await get(path`${segment}/${name}`), signal));
}

/** @param {Kind} kind @param {Fields} stored It has no name if it is new. @param {AbortSignal} signal */
async function editor(kind, stored, signal) {
  const [all, isNew, draft] = [await fleet.fetch(), !stored.name, draftOf(kind, stored.name ?? "")];
  const shown = draft.read()?.edit ?? stored;
  let base = draft.read()?.base ?? stored;
  const name = h("input", { name: "name", value: shown.name, required: true });
  const [settings, text] = [settingFields(kind, all, shown), textBox(t("Configuration"), shown.content)];
  const [findings, rivalry] = [h("div", { class: "notices" }), h("div", { class: "stack" })];
  const unsaved = h("small", { hidden: !draft.read() }, t("There are unsaved changes."));
  let [checks, timer] = [0, 0];

  const read = () => ({ ...settings.read(), name: name.value.trim(), content: text.read() });
  const startOver = () => {
    draft.drop();
    goTo(location.hash);
  };

  const tryEdit = () => {
    const { name, content, ...fields } = read();
    // A browser would take such a name for a part of the path.
    if (/^\.*$/.test(name)) throw new Error(t("A name must not be empty, or begin with a dot."));
    if (isNew) return tryOut("PUT", kind, name, { ...fields, content: content || undefined });
    // A text area changes line endings, which alone is no edit.
    const isUntouched = content === base.content.replace(/\r\n?/g, "\n");
    return tryOut("PATCH", kind, name, { ...fields, content: isUntouched ? base.content : content, version: base.version, merge: true });
  };

  /** @param {Tone} tone @param {Problem[]} problems */
  const report = (tone, problems) => {
    const own = `${kind}/${name.value.trim()}`;
    text.mark(new Map(problems.filter((it) => it.origin === own).map((it) => [it.line, tone])));
    return problems.map(({ origin, line, key, message }) => notice(tone,
      origin !== own ? [`${origin}${line ? `:${line}` : ""}: `] : line !== null && button(t("Line {n}", { n: line }), () => text.select(line), "quiet"),
      key && [h("code", {}, key), ": "],
      message));
  };

  /** @param {Entry} theirs */
  const showConflict = (theirs) => {
    const goOn = () => {
      base = theirs;
      draft.keep({ base, edit: read() });
      // Their changes stay in view, to be copied from.
      show(findings);
      text.focus();
      check();
    };
    const { changes, choice } = conflict({ base, theirs, mine: draft.read() ? read() : undefined }, goOn, startOver);
    show(rivalry, changes);
    text.mark(new Map());
    refresh(findings, choice);
  };

  /** What would be saved, unless it is refused. */
  const check = async () => {
    const number = ++checks;
    try {
      const trial = await tryEdit();
      const verdict = trial.loss ? notice("bad", trial.loss) : !trial.result.warnings.length && notice("good", t("The configuration is valid."));
      if (number === checks) show(findings, verdict, report("warn", trial.result.warnings));
      return trial;
    } catch (error) {
      const { problem, newest_version } = error instanceof Refusal ? error.answer : {};
      /** @type {Entry | undefined} */
      const theirs = newest_version ? await get(path`${kind}/${name.value}`).catch(() => undefined) : undefined;
      if (number !== checks) return undefined;
      if (theirs) showConflict(theirs);
      else show(findings, report("bad", problem ? [problem] : []), !problem && notice("bad", messageOf(error)));
      return undefined;
    }
  };

  const submit = async () => {
    clearTimeout(timer);
    const trial = await check();
    if (!trial) return rivalry.scrollIntoView();
    const save = async () => {
      const saved = await trial.save();
      base = saved;
      draft.drop();
      return saved;
    };
    // In the answer a new password is masked like the old one, and would not show as a change.
    const after = { ...trial.result, enabled: base.enabled, content: text.read() || trial.result.content };
    review(kind, { ...trial, save }, {
      title: t("{verb} {name}?", { verb: t("Save"), name: after.name }),
      text: t("Its nodes are told to take it up now."),
      difference: difference(isNew ? {} : base, after),
      verb: t("Save"),
      hash: path`#/${kind}/${after.name}`,
    });
  };

  const hint = kind === "nodes" && stored.cluster ? t("While the node is in a cluster, it uses the cluster's text in place of this one.")
    : kind === "nodes" && isNew ? t("Leave the text empty to start from the default.")
    : t("A stored password shows as ********. Leave that in place to keep it.");
  const element = form("stack", submit,
    rivalry,
    h("div", { class: "toolbar" }, isNew && field(t("Name"), name), settings.fields, isNew && kind === "clusters" && meetingField(text)),
    card(kind === "instances" ? "instance.properties" : "canal.properties", text.element, h("small", {}, hint)),
    h("div", { class: "stack verdict" },
      findings,
      actions(h("button", { class: "primary" }, t("Review and save")), button(t("Discard changes"), startOver), unsaved)));
  const checkSoon = () => {
    clearTimeout(timer);
    timer = setTimeout(() => element.isConnected && !element.querySelector(":invalid") && check(), TYPING_PAUSE_MILLIS);
  };
  element.oninput = element.onchange = () => {
    checkSoon();
    unsaved.hidden = false;
    draft.keep({ base, edit: read() });
  };
  // Somebody else's save shows at once, and not only after more typing.
  let seen = 0;
  fleet.follow(signal, (all) => {
    const version = all[kind].find((it) => it.name === stored.name)?.version ?? 0;
    if (version !== seen) checkSoon();
    seen = version;
  });
  return element;
}
