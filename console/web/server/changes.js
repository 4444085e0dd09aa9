// The live view: changes as they happen, newest first.

import { messageOf, path } from "../common/api.js";
import { h, refresh, show } from "../common/dom.js";
import { count, moment } from "../common/format.js";
import { t } from "../common/i18n.js";
import { badge, button, card, field, form, notice } from "../common/widgets.js";
import { readLines } from "./lines.js";
import { MAX_VIEWS, takeTurn } from "./turns.js";

const MAX_SHOWN = 200;
/** @type {Record<Change["type"], Tone>} */
const TONES = { insert: "good", update: "warn", delete: "bad", ddl: "busy" };

/** @type {Page} */
export function changesTab(body, [name], signal) {
  const search = h("input", { name: "table", type: "search" });
  const hint = t("Changes appear here as they are committed. Watching moves no cursor.");
  const [list, notices, controls] = [h("ol", { class: "changes", "data-hint": hint }), h("div", { class: "notices" }), h("div", { class: "actions" })];
  let [viewing, skipped] = [new AbortController(), 0];

  /** @param {"connecting" | "live" | "paused"} state */
  const draw = (state) => refresh(controls,
    h("small", {}, skipped > 0 && t("{n} rows came too fast to be shown", { n: count(skipped) })),
    { connecting: badge("busy", t("Starting")), live: badge("good", t("Live")), paused: badge("idle", t("Paused")) }[state],
    state === "paused" ? button(t("Resume"), watch) : button(t("Pause"), pause),
    button(t("Clear"), () => show(list)));

  function pause() {
    viewing.abort();
    draw("paused");
  }

  /** @param {Child} why */
  function end(why) {
    show(notices, why);
    pause();
  }

  async function watch() {
    viewing.abort();
    [viewing, skipped] = [new AbortController(), 0];
    const stopped = AbortSignal.any([viewing.signal, signal]);
    let ending = notice("idle", t("The view has ended, as it does after 15 minutes and when the instance changes."));
    show(notices);
    draw("connecting");
    takeTurn(stopped, () =>
      end(notice("idle", t("This view has paused, since a browser can keep only {n} views and verifications open.", { n: MAX_VIEWS }))));
    try {
      await readLines("GET", path`instances/${name}/changes?table=${search.value}`, stopped, (/** @type {LiveLine} */ line) => {
        if (line.type === "skipped") {
          skipped += line.count;
          draw("live");
        } else if (line.type !== "end") {
          list.prepend(entry(line));
          list.children.item(MAX_SHOWN)?.remove();
        } else if (line.error) {
          ending = notice("bad", line.error);
        }
      });
    } catch (error) {
      ending = notice("bad", messageOf(error));
    }
    if (!stopped.aborted) end(ending);
  }

  show(body,
    form("toolbar", () => void watch(), field(t("Table name contains"), search), h("button", {}, t("Show"))),
    notices,
    card(t("Live changes"), list, controls));
  watch();
}

/** @param {Change} change */
function entry({ type, time, position, database, table, columns = [], sql }) {
  return h("li", {},
    h("header", {},
      badge(TONES[type], type.toUpperCase()),
      h("code", { class: "name" }, [database, table].filter(Boolean).join(".")),
      h("small", {}, `${position} · ${moment(time)}`)),
    sql ? h("pre", {}, sql) : h("dl", {}, columns.map(cell)));
}

/** @param {ChangedColumn} column */
function cell({ name, key, changed, binary, before, after }) {
  /** What is not text looks unlike any text. @param {string | null | undefined} text */
  const value = (text) => {
    if (!text) return h("i", {}, text === null ? "NULL" : text === "" ? t("empty") : t("not logged"));
    return binary ? hexadecimal(text) : text;
  };
  const values = changed
    ? [h("del", {}, value(before)), " → ", h("ins", {}, value(after))]
    : value(after === undefined ? before : after);
  return h("div", {}, h("dt", { class: key && "key" }, name), h("dd", {}, values));
}

/** @param {string} bytes One character for each, and an ellipsis if they are cut. */
function hexadecimal(bytes) {
  return `0x${bytes.replace(/[^…]/g, (byte) => byte.charCodeAt(0).toString(16).padStart(2, "0"))}`;
}
