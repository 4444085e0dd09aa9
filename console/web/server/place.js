// The fields that name a place in the binlog.

import { h, show } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { field, select } from "../common/widgets.js";

/**
 * `read` gives the place as the API takes it.
 * @param {[value: "cursor" | "end", label: string][]} others Places that need no field.
 * @param {string} chosen
 */
export function placeFields(others, chosen) {
  const time = h("input", { name: "time", type: "datetime-local", step: 1, min: "1970-01-02T00:00", max: "2106-01-01T00:00", required: true });
  const file = h("input", { name: "file", placeholder: "mysql-bin.000042", required: true });
  const offset = h("input", { name: "offset", type: "number", min: 4, max: Number.MAX_SAFE_INTEGER, value: 4, required: true });
  const gtid = h("input", { name: "gtid", required: true });
  /** @type {Record<string, [Child, () => Record<string, string | number | boolean>]>} */
  const ways = {
    cursor: [null, () => ({})],
    end: [null, () => ({ end: true })],
    time: [field(t("Time in {zone}", { zone: Intl.DateTimeFormat().resolvedOptions().timeZone }), time), () => ({ time: new Date(time.value).getTime() })],
    file: [[field(t("File"), file), field(t("Offset"), offset)], () => ({ file: file.value.trim(), offset: offset.valueAsNumber })],
    gtid: [field(t("GTID set"), gtid), () => ({ gtid: gtid.value.trim() })],
  };
  const way = select("way", [["time", t("A time")], ["file", t("A file and offset")], ["gtid", t("GTID set")], ...others], chosen);
  const details = h("div", { class: "contents" }, ways[chosen][0]);
  way.onchange = () => show(details, ways[way.value][0]);
  return { fields: [field(t("Position"), way), details], read: () => ways[way.value][1]() };
}

/** A choice among the sources of a group, and nothing for a single one. @param {string[]} sources @param {boolean} mayBeAll */
export function sourceField(sources, mayBeAll) {
  /** @type {[string, string][]} */
  const each = sources.map((address, index) => [`${index + 1}`, address]);
  const choice = select("source", mayBeAll ? [["", t("All")], ...each] : each);
  return {
    fields: sources.length > 1 && field(t("Source"), choice),
    read: () => (sources.length > 1 && choice.value ? { source: Number(choice.value) } : {}),
  };
}
