// Makes elements. Every string becomes a text node, so nothing that a skill or model wrote is ever parsed.

/** @typedef {Node | string | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** What draws nothing, passes for a space, or reorders its neighbours. */
const UNSEEN = /((?![\t\n ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

/** @param {string} text */
export const countUnseen = (text) => (text.split(UNSEEN).length - 1) / 2;

/** @param {string} character */
function unseen(character) {
  const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  return h("span", { class: "unseen", title: "An invisible character" }, `U+${code}`);
}

/**
 * @param {ParentNode} parent
 * @param {Child} child
 */
function append(parent, child) {
  if (Array.isArray(child)) {
    for (const each of child) append(parent, each);
  } else if (typeof child === "string") {
    child.split(UNSEEN).forEach((part, index) => part && parent.append(index % 2 ? unseen(part) : part));
  } else if (child) {
    parent.append(child);
  }
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {string | Attributes} attributes
 * @param {Children} children
 */
function dress(element, attributes, children) {
  const named = typeof attributes === "string" ? { class: attributes || null } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, `${value}`);
  }
  append(element, children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Attributes} attributes Its classes, or its attributes and `onEVENT` listeners.
 * @param {Children} children
 */
export const h = (tag, attributes = "", ...children) =>
  dress(document.createElement(tag), attributes, children);

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export const svg = (tag, attributes, ...children) =>
  dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * The content security policy refuses `style` attributes, but not this.
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Record<string, string>} properties
 */
export function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
  return element;
}

/**
 * Replaces an element's children. The focus passes to the new element with the same `data-key`.
 * @param {Element} parent
 * @param {Children} children
 */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  parent.replaceChildren();
  append(parent, children);
  const heir = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * A form that the browser never submits itself.
 * @param {string} classes
 * @param {() => unknown} submit
 * @param {Children} children
 */
export function form(classes, submit, ...children) {
  const element = h("form", classes, children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return element;
}
