// A text area with line numbers, which can point at a line.

import { h, refresh } from "../common/dom.js";

/** @param {string} label @param {string} text */
export function textBox(label, text) {
  const area = h("textarea", { name: "content", "aria-label": label, spellcheck: "false", autocapitalize: "off", wrap: "off" });
  const gutter = h("div", { class: "gutter", "aria-hidden": "true" });
  /** @type {Map<number | null, Tone>} */
  let marks = new Map();
  const number = () => {
    const lines = area.value.split("\n");
    area.rows = Math.max(12, lines.length + 1);
    refresh(gutter, lines.map((_, index) => h("div", { class: marks.get(index + 1) }, `${index + 1}`)));
  };
  const write = (/** @type {string} */ value) => {
    area.value = value;
    number();
  };
  area.oninput = number;
  write(text);
  return {
    element: h("div", { class: "textbox" }, gutter, area),
    read: () => area.value,
    write,
    focus: () => area.focus(),
    /** @param {typeof marks} lines */
    mark(lines) {
      marks = lines;
      number();
    },
    /** @param {number} line From 1. */
    select(line) {
      const lines = area.value.split("\n");
      const start = lines.slice(0, line - 1).reduce((sum, it) => sum + it.length + 1, 0);
      area.focus();
      area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
    },
  };
}
