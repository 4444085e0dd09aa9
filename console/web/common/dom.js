// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/**
 * A function among the attributes is a handler, such as `onclick`.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces what `parent` holds.
 * @param {Element} parent @param {Child[]} children
 */
export function show(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/**
 * As `show`, but changes only what differs, so that focus and selected text survive a refresh.
 * Of the handlers, only `onclick` is kept up to date.
 * @param {Element} parent @param {Child[]} children
 */
export function refresh(parent, ...children) {
  const [present, wanted] = [[...parent.childNodes], nodes(children)];
  present.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) {
      parent.append(node);
    } else if (old.nodeName !== node.nodeName) {
      old.replaceWith(node);
    } else if (old instanceof Element && node instanceof Element) {
      adopt(old, node);
    } else if (old.textContent !== node.textContent) {
      old.textContent = node.textContent;
    }
  });
}

/** @param {Element} old @param {Element} model */
function adopt(old, model) {
  old.getAttributeNames().filter((name) => !model.hasAttribute(name)).forEach((name) => old.removeAttribute(name));
  for (const { name, value } of model.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  Reflect.set(old, "onclick", Reflect.get(model, "onclick"));
  refresh(old, ...model.childNodes);
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : `${value}`);
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (!child) return [];
  return [typeof child === "string" ? document.createTextNode(child) : child];
}
