// What the editor shows when somebody else has saved meanwhile.

import { h } from "../common/dom.js";
import { actions, button, card, notice } from "../common/widgets.js";
import { difference } from "./diff.js";
import { t } from "./i18n.js";

/**
 * @param {{ base: Partial<Entry>, theirs: Entry, mine?: Partial<Entry> }} versions `mine` is missing if nothing was typed.
 * @param {() => void} goOn @param {() => void} startOver
 */
export function conflict({ base, theirs, mine }, goOn, startOver) {
  const n = theirs.version;
  const changes = [
    card(t("Their changes"), difference(base, { ...theirs, enabled: base.enabled })),
    mine && card(t("Your changes"), difference(base, { ...base, ...mine })),
    mine && h("p", {}, t("If you go on, copy into your text what you want to keep of theirs. They may have changed a password too, which stars will keep.")),
  ];
  const choice = [
    notice("warn", t("Somebody has saved version {n} since you opened this.", { n })),
    actions(mine && button(t("Go on with mine"), goOn), button(t("Take version {n}", { n }), startOver)),
  ];
  return { changes, choice };
}
