// Reads JSON without rounding its integers, and shows it.

import { fill, h } from "./dom.js";
import { plural } from "./format.js";

const FIRST_SHOWN = 20_000;
const MAYBE_UNSAFE = /(?:^|[\s:,[])-?(?:\d{17}|9\d{15})/;
/** A string, which may have been cut short, or another scalar. */
const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*"?|[\w.+-]+)/;

/**
 * Like `JSON.parse`, but an integer past 2^53, such as an account number, keeps its digits for `JSON.stringify`.
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  // A reviver makes parsing several times slower.
  return JSON.parse(text, MAYBE_UNSAFE.test(text) ? keepDigits : undefined);
}

/**
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepDigits(_key, value, context) {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  return /** @type {any} */ (JSON).rawJSON(context?.source);
}

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2);

/** @param {string} text */
function highlight(text) {
  return text.split(TOKEN).map((part, index, parts) => {
    if (index % 2 === 0) return part;
    const kind = parts[index + 1].startsWith(":") ? "key" : part.startsWith('"') ? "string" : "scalar";
    return h("span", kind, part);
  });
}

/**
 * A value as indented JSON. A long one says how much is left out, and offers it.
 * @param {unknown} value
 */
export function jsonView(value) {
  const text = pretty(value);
  const view = h("div", "json");
  /** @param {number} shown */
  const show = (shown) => {
    const more = { type: "button", class: "more", "data-key": "more", onclick: () => show(shown * 10) };
    fill(
      view,
      h("pre", "", highlight(text.slice(0, shown))),
      text.length > shown &&
        h("button", more, `${plural(text.length - shown, "character")} not shown. Show more`),
    );
  };
  show(FIRST_SHOWN);
  return view;
}
