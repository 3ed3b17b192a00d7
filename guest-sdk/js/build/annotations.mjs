// What a property's doc comment adds to its schema.

import { BuildError } from "./error.mjs";

/** @import TS from "typescript" */

const TEXTS = new Set(["format", "pattern", "title"]);
const FLAGS = new Set(["uniqueItems", "deprecated", "sensitive", "injected"]);
const NUMBERS = /^(?:(?:min|max)(?:imum|Length|Items|Properties)|exclusive(?:Min|Max)imum|multipleOf)$/;

/**
 * @param {typeof TS} ts
 * @param {TS.TypeChecker} checker
 * @param {TS.Symbol} property
 * @param {string} place
 * @returns {Record<string, unknown>}
 */
export function annotations(ts, checker, property, place) {
  /** @type {Record<string, unknown>} */
  const keywords = {};
  // JSDoc allows a hyphen between a name and its description.
  const description = ts.displayPartsToString(property.getDocumentationComment(checker)).replace(/^- /, "");
  if (description) keywords.description = description;
  for (const { name, text: parts } of property.getJsDocTags(checker)) {
    const text = ts.displayPartsToString(parts).trim();
    if (TEXTS.has(name)) keywords[name] = text;
    else if (FLAGS.has(name)) keywords[name] = true;
    else if (name === "integer") keywords.integer = true;
    else if (NUMBERS.test(name)) {
      if (!text || !Number.isFinite(Number(text))) throw new BuildError(`${place}: @${name} needs a number`);
      keywords[name] = Number(text);
    } else if (name === "default") {
      try {
        keywords.default = JSON.parse(text);
      } catch {
        throw new BuildError(`${place}: @default needs JSON, such as 10 or "text"`);
      }
    }
  }
  return keywords;
}
