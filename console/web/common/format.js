// Numbers, times and places as text. What is unknown is a dash, never a zero.

import { locale, t } from "./i18n.js";

export const UNKNOWN = "–";

const whole = new Intl.NumberFormat(locale, { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat(locale, { maximumFractionDigits: 1 });

/** @param {number | null} value */
export function count(value) {
  return value === null ? UNKNOWN : (value < 10 ? fine : whole).format(value);
}

/** @param {number | null} value */
export function bytes(value) {
  if (value === null) return UNKNOWN;
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${fine.format(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number | null} seconds */
export function duration(seconds) {
  if (seconds === null) return UNKNOWN;
  if (seconds < 120) return t("{n} s", { n: count(seconds) });
  if (seconds < 7200) return t("{n} min", { n: count(seconds / 60) });
  if (seconds < 172_800) return t("{n} h", { n: count(seconds / 3600) });
  return t("{n} days", { n: count(seconds / 86_400) });
}

/** In the browser's zone. @param {number | string} time */
export function moment(time) {
  // Swedish writes the date and time as ISO 8601 does.
  return new Date(time).toLocaleString("sv");
}

/** @param {Place | null} at */
export function place(at) {
  if (at?.file) return `${at.file}:${at.offset}`;
  return at?.gtid ?? (at?.time ? moment(at.time) : UNKNOWN);
}
