// The pieces that pages are made of.

import { h } from "./dom.js";
import { explain } from "./messages.js";

/** @param {string} label @param {() => unknown} onclick @param {"" | "primary" | "danger" | "quiet"} style */
export function button(label, onclick, style = "") {
  return h("button", { type: "button", class: style, onclick }, label);
}

/** @param {Tone} tone @param {string} label */
export function badge(tone, label) {
  return h("span", { class: `badge ${tone}` }, label);
}

/** @param {Tone} tone @param {Child[]} content Each text in it counts as a message of the server. */
export function notice(tone, ...content) {
  const parts = content.map((part) => (typeof part === "string" ? message(part) : part));
  return h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, parts);
}

/** A message of the server. Its tooltip has the words that the log has. @param {string} text */
export function message(text) {
  const shown = explain(text);
  return h("span", { title: shown !== text && text }, shown);
}

/** @param {Child[]} content */
export function detail(...content) {
  return h("div", { class: "detail" }, content);
}

/** @param {Child[]} content */
export function actions(...content) {
  return h("div", { class: "actions" }, content);
}

/** @param {Child} title @param {Child} subtitle @param {Child[]} buttons */
export function heading(title, subtitle, ...buttons) {
  return h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), detail(subtitle)), actions(buttons));
}

/** @param {string} title @param {Child} content @param {Child[]} buttons */
export function card(title, content, ...buttons) {
  return h("section", { class: "card" }, h("header", {}, h("h2", {}, title), actions(buttons)), content);
}

/** @param {string} text */
export function empty(text) {
  return h("p", { class: "empty" }, text);
}

/**
 * A column is a title, or for numbers a title in a list. A row of one cell spans them all. On a narrow screen
 * each row becomes a block, whose cells carry their titles.
 * @param {(string | [string])[]} columns @param {Child[][]} rows
 */
export function table(columns, rows) {
  const style = columns.map((column) => Array.isArray(column) && "number");
  const line = (/** @type {Child[]} */ cells) => cells.length === 1
    ? h("tr", { class: "note" }, h("td", { colspan: columns.length }, cells))
    : h("tr", {}, cells.map((cell, index) => h("td", { class: style[index], "data-label": `${columns[index]}` }, cell)));
  const titles = columns.map((title, index) => h("th", { scope: "col", class: style[index] }, title));
  return h("div", { class: "scroll" },
    h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows.map(line))));
}

/** @param {[label: string, href: string, isCurrent: boolean][]} links */
export function tabs(links) {
  return h("nav", { class: "tabs" },
    links.map(([label, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "page" }, label)));
}

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  return h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));
}

/** @param {string} name @param {[value: string, label: string][]} options @param {string} [chosen] */
export function select(name, options, chosen) {
  return h("select", { name },
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
}

/**
 * A form that stays on the page, and is not sent twice at once.
 * @param {string} style @param {() => Promise<unknown> | void} submit @param {Child[]} content
 */
export function form(style, submit, ...content) {
  const element = h("form", { class: style }, content);
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await submit();
    } finally {
      element.ariaBusy = null;
    }
  };
  return element;
}
