// English or Chinese. The English text is the key, so the type checker finds one that lacks a translation.

import { chinese } from "./chinese.js";

/** @typedef {keyof typeof chinese} Phrase */

export const isChinese = (localStorage.getItem("language") ?? navigator.language).startsWith("zh");
export const locale = isChinese ? "zh-CN" : "en-GB";

/**
 * Translates `phrase`, and fills in each `{name}`.
 * @param {Phrase} phrase @param {Record<string, string | number>} values
 */
export function t(phrase, values = {}) {
  return (isChinese ? chinese[phrase] : phrase).replace(/\{(\w+)\}/g, (_, name) => String(values[name]));
}

export function switchLanguage() {
  localStorage.setItem("language", isChinese ? "en" : "zh");
  location.reload();
}
