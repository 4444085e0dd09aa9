// What differs between two versions, line by line.

import { h } from "../common/dom.js";
import { empty } from "../common/widgets.js";
import { t } from "./i18n.js";

const CONTEXT_LINES = 3;
/** Past this many pairs of lines, all from the first difference on is shown as replaced. */
const MAX_PAIRS = 4_000_000;
const FIELDS = /** @type {const} */ (["cluster", "node", "enabled", "ip", "admin_port"]);

/** @typedef {[sign: "-" | "+" | " ", text: string]} Line */

/** @param {Partial<Entry>} before @param {Partial<Entry>} after */
export function difference(before, after) {
  /** @param {Partial<Entry>} entry */
  const linesOf = (entry) => [
    ...FIELDS.filter((it) => (entry[it] ?? null) !== null && before[it] !== after[it]).map((it) => `${it}: ${entry[it]}`),
    ...(entry.content ? entry.content.trimEnd().split(/\r\n?|\n/) : []),
  ];
  const lines = compare(linesOf(before), linesOf(after));
  const isNear = lines.map((_, at) =>
    lines.slice(Math.max(0, at - CONTEXT_LINES), at + CONTEXT_LINES + 1).some(([sign]) => sign !== " "));
  if (!isNear.includes(true)) return empty(t("Nothing differs, unless it is a hidden password."));
  const tags = /** @type {const} */ ({ "-": "del", "+": "ins", " ": "span" });
  return h("pre", { class: "diff", tabindex: 0 }, lines.map(([sign, text], at) =>
    isNear[at] ? h(tags[sign], {}, `${sign} ${text}`) : (at === 0 || isNear[at - 1]) && h("i", {}, "  ⋯")));
}

/** Keeps the longest common subsequence. @param {string[]} old @param {string[]} fresh @returns {Line[]} */
function compare(old, fresh) {
  const width = fresh.length + 1;
  // How many lines `old` from `i` on and `fresh` from `j` on have in common.
  const common = new Uint16Array(old.length * fresh.length <= MAX_PAIRS ? (old.length + 1) * width : 0);
  const at = (/** @type {number} */ i, /** @type {number} */ j) => common[i * width + j] ?? 0;
  for (let i = old.length - 1; i >= 0 && common.length > 0; i--) {
    for (let j = fresh.length - 1; j >= 0; j--) {
      common[i * width + j] = old[i] === fresh[j] ? at(i + 1, j + 1) + 1 : Math.max(at(i + 1, j), at(i, j + 1));
    }
  }
  /** @type {Line[]} */
  const lines = [];
  for (let [i, j] = [0, 0]; i < old.length || j < fresh.length;) {
    if (old[i] === fresh[j]) {
      lines.push([" ", old[i]]);
      [i, j] = [i + 1, j + 1];
    } else if (i < old.length && (j === fresh.length || at(i + 1, j) >= at(i, j + 1))) {
      lines.push(["-", old[i++]]);
    } else {
      lines.push(["+", fresh[j++]]);
    }
  }
  return lines;
}
