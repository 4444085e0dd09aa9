// Throughput and lag over the last minutes.

import { h, svg } from "../common/dom.js";
import { bytes, count, duration } from "../common/format.js";
import { t } from "../common/i18n.js";
import { history } from "./status.js";

/** @typedef {import("./status.js").Sample} Sample */
/** @typedef {"rows" | "bytes" | "lag"} Figure */

const SHORTEST_MILLIS = 60_000;
/** Samples further apart than this are not joined, since nothing is known of the time between. */
const GAP_MILLIS = 10_000;

/** @param {string} name An instance's, or empty for the whole server. */
export function charts(name) {
  const samples = history.get(name) ?? [];
  return h("div", { class: "charts" },
    chart(t("Rows a second"), samples, "rows", count),
    chart(t("Bytes a second"), samples, "bytes", bytes),
    chart(t("Lag"), samples, "lag", duration));
}

/** @param {string} name */
export function sparkline(name) {
  const samples = history.get(name)?.slice(-60) ?? [];
  return h("div", { class: "sparkline rows" }, plot(samples, "rows", ceiling(samples, "rows")));
}

/** @param {string} title @param {Sample[]} samples @param {Figure} figure @param {typeof count} format */
function chart(title, samples, figure, format) {
  const top = ceiling(samples, figure);
  return h("section", { class: `card chart ${figure}` },
    h("h2", {}, title),
    h("strong", {}, format(samples.at(-1)?.[figure] ?? null)),
    h("div", { class: "plot" }, h("small", {}, format(top)), plot(samples, figure, top)),
    h("footer", {}, h("small", {}, t("{time} ago", { time: duration(span(samples) / 1000) })), h("small", {}, t("now"))));
}

/** A round number above every value. @param {Sample[]} samples @param {Figure} figure */
function ceiling(samples, figure) {
  const greatest = Math.max(1, ...samples.map((it) => it[figure] ?? 0));
  const unit = figure === "bytes" ? 1024 ** Math.floor(Math.log2(greatest) / 10) : 1;
  const magnitude = unit * 10 ** Math.floor(Math.log10(greatest / unit));
  return magnitude * ([1.5, 2, 3, 4, 5, 6, 8].find((step) => step * magnitude > greatest) ?? 10);
}

/** @param {Sample[]} samples */
function span(samples) {
  return Math.max(SHORTEST_MILLIS, (samples.at(-1)?.time ?? 0) - (samples.at(0)?.time ?? 0));
}

/** @param {Sample[]} samples @param {Figure} figure @param {number} top */
function plot(samples, figure, top) {
  const [end, millis] = [samples.at(-1)?.time ?? 0, span(samples)];
  /** Stretches of known values. @type {number[][][]} */
  const runs = [];
  let previous = -Infinity;
  for (const { time, [figure]: value } of samples) {
    if (value === null) continue;
    if (time - previous > GAP_MILLIS) runs.push([]);
    runs.at(-1)?.push([1000 - (1000 * (end - time)) / millis, 100 - (100 * value) / top].map(Math.round));
    previous = time;
  }
  const line = runs.map((run) => `M${run.join("L")}`);
  const area = runs.map((run, index) => `${line[index]}V100H${run[0][0]}Z`);
  return svg("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("path", { class: "grid", d: "M0 0H1000M0 50H1000M0 100H1000" }),
    svg("path", { class: "area", d: area.join("") }),
    svg("path", { class: "line", d: line.join("") }));
}
