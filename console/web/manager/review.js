// Tries an edit out, shows what it would change, and saves it.

import { Refusal, call, path } from "../common/api.js";
import { ask } from "../common/dialog.js";
import { h } from "../common/dom.js";
import { notice } from "../common/widgets.js";
import { goTo, putInForce } from "./effect.js";
import { t } from "./i18n.js";

/** @typedef {Entry & { warnings: Problem[] }} Saved */

/**
 * @typedef {object} Trial
 * @property {Saved} result What would be saved.
 * @property {string} [loss] Why that would skip changes, unless the operator has moved the cursors.
 * @property {() => Promise<Saved>} save
 */

/**
 * Throws what a save would be refused for.
 * @param {"PUT" | "PATCH"} method @param {Kind} kind @param {string} name @param {object} edit
 * @returns {Promise<Trial>}
 */
export async function tryOut(method, kind, name, edit) {
  /** @param {boolean} isDry @param {boolean} force @returns {Promise<Saved>} */
  const submit = (isDry, force) => call(method, path`${kind}/${name}?dry_run=${String(isDry)}`, { ...edit, force });
  try {
    return { result: await submit(true, false), save: () => submit(false, false) };
  } catch (error) {
    if (!(error instanceof Refusal && error.answer.needs_force)) throw error;
    return { result: await submit(true, true), loss: error.message, save: () => submit(false, true) };
  }
}

/**
 * Asks, saves, and goes to the page at `hash`.
 * @param {Kind} kind @param {Trial} trial
 * @param {{ title: string, text: string, difference: Child, verb: string, hash: string }} question
 */
export function review(kind, { result, loss, save }, { title, text, difference, verb, hash }) {
  const content = [
    difference,
    result.warnings.map(({ origin, key, message }) => notice("warn", h("code", {}, `${key ?? origin}: `), message)),
    loss && notice("bad", loss),
    loss && h("label", { class: "check" }, h("input", { type: "checkbox", name: "force", required: true }),
      t("Force it: I have moved the cursors, or I accept that changes are skipped.")),
  ];
  ask({ title, text, content, verb, isRisky: Boolean(loss) }, async () => {
    let version = result.version;
    const objections = await putInForce(kind, result.name, async () => ({ version } = await save()));
    await goTo(hash);
    return objections ?? (version === result.version && t("Nothing has changed."));
  });
}
