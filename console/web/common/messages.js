// The server's errors, warnings and remedies, as a person should read them. `notice` passes its texts through here.

import { foreignClauses, ownClauses } from "./chinese-messages.js";
import { isChinese } from "./i18n.js";

/** What libraries and the system add for programmers, and what stands in its place. @type {[RegExp, string][]} */
const JARGON = [
  [/ \(os error \d+\)/g, ""],
  [/destination:(.+?) should start first/g, "$1 does not run on this server"],
  [/peer closed connection without sending TLS close_notify(: https:[^\s;,)]+)?/g, "the other side has closed the connection"],
  [/tls handshake eof/g, "the other side has closed the connection"],
  [/invalid peer certificate: UnknownIssuer/g, "its certificate is not signed by an authority that is trusted here"],
  [/invalid peer certificate: BadSignature/g, "its certificate has a wrong signature"],
  [/invalid peer certificate/g, "its certificate is refused"],
  [/received corrupt message of type \w+/g, "the other side does not speak TLS"],
  [/received fatal alert: (\w+)/g, "the other side has refused TLS with the alert $1"],
];
const SIGNS = new Map([["; ", "；"], [". ", "。"]]);
const BLANK = /\{(\w+)\}/g;

/** @type {{ words: string[], pattern: RegExp, chinese: string }[]} */
const templates = [];

/**
 * Adds translations. A key is one clause of a message, which ends at a semicolon or a full stop, and may end at a
 * colon. A `{name}` in it stands for any text, which is translated in its turn.
 * @param {Record<string, string>} clauses
 */
export function learn(clauses) {
  for (const [english, chinese] of Object.entries(clauses)) {
    const pattern = english.replace(/[.*+?^$()|[\]\\]/g, "\\$&").replace(BLANK, "(?<$1>.+?)");
    templates.push({ words: english.split(/\{\w+\}/), pattern: new RegExp(`^${pattern}$`, "s"), chinese });
  }
  // Of two that fit, the one with more words of its own is meant.
  templates.sort((a, b) => b.words.join("").length - a.words.join("").length);
}

/** A clause that has no translation, such as a database's own words, stays in English. @param {string} message */
export function explain(message) {
  const plain = JARGON.reduce((text, [jargon, words]) => text.replace(jargon, words), message);
  if (!isChinese) return plain;
  // What a rejected edit leads to is added in brackets.
  const clauses = plain.replace(/ \(((?:it|the server) (?:runs on as it was|is not running))\)/g, "; $1");
  return clauses.split(/(; |\. (?=[A-Z]))/).map((part) => SIGNS.get(part) ?? translate(part)).join("");
}

/** @param {string} clause @returns {string} */
function translate(clause) {
  const colon = clause.indexOf(": ");
  const [head, cause] = colon < 0 ? [clause] : [clause.slice(0, colon), clause.slice(colon + 2)];
  // A template without a colon must not swallow what comes before or after one, if that can be avoided.
  const whole = fill(clause, (words) => colon < 0 || words.join("").includes(": "));
  if (whole !== undefined || cause === undefined) return whole ?? clause;
  const [first, rest] = [translate(head), translate(cause)];
  if (first === head && rest === cause) return fill(clause, () => true) ?? clause;
  return `${first}：${rest}`;
}

/** @param {string} clause @param {(words: string[]) => boolean} isEligible */
function fill(clause, isEligible) {
  for (const { words, pattern, chinese } of templates) {
    const found = words.every((it) => clause.includes(it)) && isEligible(words) && pattern.exec(clause);
    if (found) return chinese.replace(BLANK, (_, name) => translate(found.groups?.[name] ?? ""));
  }
  return undefined;
}

learn({ ...ownClauses, ...foreignClauses });
