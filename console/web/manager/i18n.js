// Translates the manager's own phrases, and those that both consoles have.

import { chinese as shared } from "../common/chinese.js";
import { isChinese } from "../common/i18n.js";
import { chinese as own } from "./chinese.js";

const chinese = { ...shared, ...own };

/** @param {keyof typeof chinese} phrase @param {Record<string, string | number>} values For each `{name}`. */
export function t(phrase, values = {}) {
  return (isChinese ? chinese[phrase] : phrase).replace(/\{(\w+)\}/g, (_, name) => String(values[name]));
}
