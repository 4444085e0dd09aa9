// Verifies a target, and shows what that finds. It goes on while other pages of the console are open.

import { messageOf, path } from "../common/api.js";
import { ask } from "../common/dialog.js";
import { h } from "../common/dom.js";
import { count, moment } from "../common/format.js";
import { t } from "../common/i18n.js";
import { actions, badge, button, detail, message, notice, table } from "../common/widgets.js";
import { readLines } from "./lines.js";
import { status } from "./status.js";
import { MAX_VIEWS, takeTurn } from "./turns.js";

/** Of the tables, and of the rows of each. `canal verify` lists more. */
const MAX_SHOWN = 50;

/**
 * @typedef {object} Run
 * @property {number} began
 * @property {AbortController} stop
 * @property {TableReport[]} tables
 * @property {VerifyProgress} [progress]
 * @property {{ verdict: Verdict, error: string | null }} [end]
 */

/** The latest of each sink, by its route. @type {Map<string, Run>} */
const runs = new Map();

addEventListener("beforeunload", (event) => [...runs.values()].some((it) => !it.end) && event.preventDefault());

/** @param {string} instance @param {string} sink */
export function verification(instance, sink) {
  const route = path`instances/${instance}/sinks/${sink}/verify`;
  const run = runs.get(route);
  const repair = () => ask({
    title: t("Repair the copy of {sink}?", { sink }),
    text: t("The target is compared again, and each row that differs is written or deleted there. The source is only read."),
    verb: t("Repair"),
    isRisky: true,
  }, () => new Promise((resolve, reject) => {
    const begun = () => resolve(t("The repair has begun."));
    verify(route, true, begun).then(({ error }) => (error ? reject(new Error(error)) : begun()));
  }));
  const buttons = run && !run.end
    ? button(t("Stop"), () => run.stop.abort())
    : [button(t("Verify"), () => verify(route, false)), run?.end?.verdict === "different" && button(t("Repair"), repair, "danger")];
  return [
    h("div", { class: "inset notices" },
      actions(buttons, detail(run
        ? t("Begun at {time}", { time: moment(run.began) })
        : t("Compares every row with the source, while both are in use. That keeps both databases busy."))),
      run && summary(run)),
    run && run.tables.length > 0 && reports(run.tables),
  ];
}

/** Returns how it has ended. @param {string} route @param {boolean} repairs @param {() => void} [onWork] */
async function verify(route, repairs, onWork) {
  /** @type {Run} */
  const run = { began: Date.now(), stop: new AbortController(), tables: [] };
  let error = t("The connection to canal has broken.");
  runs.set(route, run);
  status.announce();
  takeTurn(run.stop.signal, () => {
    run.end = { verdict: "unknown", error: t("A browser can run only {n} verifications at a time. Wait for one to end, or use `canal verify`.", { n: MAX_VIEWS }) };
    run.stop.abort();
  }, true);
  try {
    await readLines("POST", `${route}?repair=${repairs}`, run.stop.signal, (/** @type {VerifyLine} */ line) => {
      if (line.type === "progress") run.progress = line;
      else if (line.type === "table") run.tables.push(line);
      else run.end = line;
      if (!run.end) onWork?.();
    });
  } catch (cause) {
    error = messageOf(cause);
  }
  run.end ??= { verdict: "unknown", error: run.stop.signal.aborted ? t("It was stopped before its end.") : error };
  // Gives up its turn.
  run.stop.abort();
  status.announce();
  return run.end;
}

/** @param {Run} run */
function summary({ progress, tables, end }) {
  if (!end) {
    return notice("busy", progress?.activity || "connecting", progress && progress.tables > 0 && detail(
      t("{done} of {all} tables, {rows} rows", { done: progress.tables_done, all: progress.tables, rows: count(progress.rows) }),
      " · ", progress.table));
  }
  const sum = (/** @type {"rows" | "repaired"} */ figure) => tables.reduce((all, it) => all + it[figure], 0);
  const verdicts = {
    equal: notice("good", t("The copy equals its source.")),
    different: notice("bad", t("The copy differs from its source.")),
    unknown: notice("warn", t("It is not known whether the copy equals its source.")),
  };
  const figures = { tables: tables.length, rows: count(sum("rows")), repaired: count(sum("repaired")) };
  return [
    verdicts[end.verdict],
    end.error && notice("bad", end.error),
    detail(t("Tables compared: {tables}. Rows: {rows}. Repaired: {repaired}.", figures)),
  ];
}

/** Those that are not equal come first. @param {TableReport[]} tables */
function reports(tables) {
  const rank = (/** @type {TableReport} */ it) => ["different", "unknown", "equal"].indexOf(it.verdict);
  const rows = tables.toSorted((a, b) => rank(a) - rank(b)).slice(0, MAX_SHOWN).flatMap((it) => {
    const verdicts = { equal: badge("good", t("Equal")), different: badge("bad", t("Different")), unknown: badge("warn", t("Unknown")) };
    const figures = [h("code", { class: "name" }, it.table), verdicts[it.verdict], ...[it.rows, it.missing, it.surplus, it.differing, it.repaired].map(count)];
    const remarks = [...it.notes.map((note) => detail(message(note))), ...it.differences.slice(0, MAX_SHOWN).map(difference), ...rest(it.differences)];
    return remarks.length ? [figures, [remarks]] : [figures];
  });
  return table([t("Table"), t("Result"), [t("Rows")], [t("Missing")], [t("Surplus")], [t("Differing")], [t("Repaired")]],
    [...rows, ...rest(tables).map((it) => [it])]);
}

/** @param {Difference} difference */
function difference({ kind, key, columns }) {
  const kinds = { missing: t("Missing"), surplus: t("Surplus"), differing: t("Differing") };
  return detail(kinds[kind], " ", h("code", {}, key), columns.length > 0 && ` (${columns.join(", ")})`);
}

/** @param {unknown[]} all */
function rest(all) {
  return all.length > MAX_SHOWN ? [detail(t("Only the first {n} are shown. `canal verify` lists more.", { n: MAX_SHOWN }))] : [];
}
