// Asks before an action, and tells how it went.

import { messageOf } from "./api.js";
import { h, show } from "./dom.js";
import { t } from "./i18n.js";
import { actions, button, form, notice } from "./widgets.js";

/** After this the user may stop waiting for the answer to an order. */
const PATIENCE_MILLIS = 5000;

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} [text]
 * @property {Child} [content]
 * @property {string} verb
 * @property {boolean} [isRisky]
 * @property {(signal: AbortSignal) => Promise<Child>} [preview] What the action would do. The verb is offered only
 *   while that is shown for the fields as they are.
 */

/**
 * Runs `act` once the user agrees. If it fails, the dialog stays open and shows why. Text that it returns is shown
 * in place of "Done", and an element stays until the user closes it.
 * @param {Question} question @param {() => Promise<unknown>} act
 */
export function ask({ title, text, content, verb, isRisky, preview }, act) {
  const [outcome, confirm] = [h("div", { class: "notices", tabindex: -1 }), h("button")];
  const [cancel, fields] = [button(t("Cancel"), () => dialog.close()), h("fieldset", { class: "contents" }, content)];
  const leave = Object.assign(button(t("Close"), () => dialog.close()), { hidden: true });
  let [previewing, isReady] = [new AbortController(), !preview];

  /** @param {boolean} isPreviewed */
  function offer(isPreviewed) {
    isReady = isPreviewed || !preview;
    confirm.textContent = isReady ? verb : t("Preview");
    confirm.className = isReady && isRisky ? "primary danger" : "primary";
  }

  /** An order that has been sent cannot be taken back, so nothing that looks like it is offered. @param {boolean} isSent */
  function lock(isSent) {
    cancel.hidden = isSent;
    fields.disabled = isSent;
  }

  async function foresee() {
    const { signal } = (previewing = new AbortController());
    show(outcome, notice("busy", t("Finding out what this would do…")));
    try {
      show(outcome, await preview?.(signal));
      offer(true);
      // A second Enter must not agree to what nobody has read.
      outcome.focus();
    } catch (error) {
      if (!signal.aborted) show(outcome, notice("bad", messageOf(error)));
    }
  }

  async function carryOut() {
    lock(true);
    confirm.focus();
    show(outcome, notice("busy", t("The order has been sent, and cannot be taken back. Waiting for the answer…")));
    const waiting = setTimeout(() => (leave.hidden = false), PATIENCE_MILLIS);
    try {
      const remark = await act();
      dialog.close();
      dialog.remove();
      if (remark instanceof Node) tell(title, remark);
      else toast(typeof remark === "string" && remark ? remark : t("Done"));
    } catch (error) {
      const failure = notice("bad", messageOf(error));
      // The user has closed the dialog, or has gone to another page.
      if (!dialog.open) return tell(title, failure);
      lock(false);
      offer(false);
      show(outcome, failure);
    } finally {
      clearTimeout(waiting);
      leave.hidden = true;
    }
  }

  const dialog = open(title, form("stack", () => (isReady ? carryOut() : foresee()),
    h("h2", {}, title), text && h("p", {}, text), fields, outcome, actions(cancel, leave, confirm)));
  dialog.onkeydown = (event) => event.key !== "Escape" || !cancel.hidden;
  dialog.oncancel = () => !cancel.hidden;
  dialog.addEventListener("close", () => previewing.abort());
  fields.oninput = fields.onchange = () => {
    if (!preview) return;
    previewing.abort();
    offer(false);
    show(outcome);
  };
  offer(false);
}

/** Shows how an action went, until the user has read it. @param {string} title @param {Child} content */
function tell(title, content) {
  const dialog = open(title,
    h("div", { class: "stack" }, h("h2", {}, title), content, actions(button(t("Close"), () => dialog.close(), "primary"))));
}

/** @param {string} title @param {Child} content @returns {HTMLDialogElement} */
function open(title, content) {
  const dialog = h("dialog", { "aria-label": title }, content);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {string} text */
function toast(text) {
  const element = h("div", { class: text.length > 12 ? "toast long" : "toast", role: "status" }, text);
  element.onanimationend = () => element.remove();
  document.querySelector(".toast")?.remove();
  document.body.append(element);
}
