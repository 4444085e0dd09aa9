// Moves cursors, after showing where they would land.

import { path, send } from "../common/api.js";
import { ask } from "../common/dialog.js";
import { h } from "../common/dom.js";
import { bytes, duration, moment, place } from "../common/format.js";
import { consumerName, isTarget } from "../common/health.js";
import { t } from "../common/i18n.js";
import { detail, notice } from "../common/widgets.js";
import { whoseFields } from "./orders.js";
import { placeFields } from "./place.js";

/** @type {Record<Move["effect"], Tone>} */
const TONES = { skips: "bad", repeats: "warn", unknown: "bad", nothing: "idle" };

/** @param {Instance} instance */
export function rewind(instance) {
  const [whose, where] = [whoseFields(instance), placeFields([["end", t("The end of the binlog")]], "time")];
  /** @param {object} fields @param {AbortSignal} [signal] @returns {Promise<Move[]>} */
  const move = async (fields, signal) => {
    const body = { ...whose.read(), ...fields };
    return (await (await send("PUT", path`instances/${instance.name}/position`, { body, signal })).json()).moves;
  };
  /** @param {AbortSignal} [signal] */
  const foresee = (signal) => move({ ...where.read(), dry_run: true }, signal);
  /** @type {Move[]} */
  let shown = [];

  /** The end goes on while the preview is read, and so does a time that the binlog has not reached. */
  async function agreedPlace() {
    const [asked, [{ source, to }]] = [where.read(), shown];
    if (!("end" in asked || "time" in asked)) return asked;
    if (shown.every((it) => it.source === source)) return { file: to.file, offset: to.offset };
    // An order names one place, and each source of a group has its own.
    const landings = (/** @type {Move[]} */ moves) => moves.map((it) => place(it.to)).join();
    if (landings(await foresee()) === landings(shown)) return asked;
    throw new Error(t("The place has changed since the preview, so nothing has moved. Preview again, or move one source at a time."));
  }

  const describeAll = (/** @type {Move[]} */ moves) => moves.map((it) => describe(instance, it));
  const caveat = t("Nothing has moved yet. The amounts are as of now, and include changes that the filter leaves out.");
  ask({
    title: t("Rewind {name}?", { name: instance.name }),
    text: t("Moving a cursor back repeats changes. Moving it forward skips them for good."),
    content: [whose.fields, where.fields],
    preview: async (signal) => {
      shown = await foresee(signal);
      return [describeAll(shown), detail(caveat)];
    },
    verb: t("Move the cursor"),
    isRisky: true,
  }, async () => h("div", { class: "notices" }, h("p", {}, t("The cursor has moved.")), describeAll(await move(await agreedPlace()))));
}

/** @param {Instance} instance @param {Move} move */
function describe({ subscriptions, sources }, move) {
  const subscription = subscriptions.find((it) => it.client_id === move.client_id);
  const whose = [subscription ? consumerName(subscription) : t("The first subscriber"), sources.length > 1 && sources[move.source - 1]];
  /** @param {string} label @param {Place | null} at */
  const end = (label, at) => at && [h("dt", {}, label), h("dd", {}, h("code", {}, place(at)), at.time > 0 && detail(moment(at.time)))];
  return notice(TONES[move.effect],
    h("div", { class: "name" }, whose.filter(Boolean).join(" · ")),
    h("dl", { class: "pairs" }, end(t("From"), move.from), end(t("To"), move.to)),
    h("strong", {}, consequence(move)),
    subscription && isTarget(subscription) && detail(
      t("A table of this target is emptied and copied again if its columns differ between the two places. Moving back also copies again those that repeated changes could spoil. Readers see them incomplete meanwhile.")));
}

/** @param {Move} move */
function consequence({ effect, bytes: size, seconds }) {
  const amount = size === null
    ? t("a stretch of the binlog that is partly purged")
    : t("{size} of binlog, written over {time}", { size: bytes(size), time: duration(seconds) });
  return {
    skips: t("Skips {amount}. Those changes are never delivered.", { amount }),
    repeats: t("Repeats {amount}.", { amount }),
    nothing: t("It is the same place. What is unacknowledged is sent again."),
    unknown: t("The cursor had no place in this binlog, so what is skipped or repeated is not known."),
  }[effect];
}
