// JSON in which integers beyond 2^53 stay exact, as bigints.

/** The keywords that lead to the numbers in a value. */
export interface Schema {
  type?: string;
  format?: string;
  $ref?: string;
  $defs?: Record<string, Schema>;
  anyOf?: Schema[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | false;
  prefixItems?: Schema[];
  items?: Schema | false;
}

/**
 * Integers of 16 digits or more; a match inside a string only costs time. With the digits first and
 * spelt out, the engine can skip ahead, which is several times faster.
 */
const LONG_INTEGER = /\d\d\d\d\d\d\d\d\d\d\d\d\d\d\d\d(?<![\d.]\d{16})\d*(?![\d.])/g;

function keepExact(_key: string, value: unknown, context?: { source?: string }): unknown {
  if (typeof value !== "number" || Number.isSafeInteger(value)) return value;
  return context?.source && /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}

/** `declared` is the schema derived from the value's type, and `bigints` whether that mentions `bigint`. */
export function parse(text: string, declared?: Schema, bigints = false): unknown {
  // A reviver makes parsing many times slower, so it is kept for the texts that need it.
  const unsafe = text.match(LONG_INTEGER)?.some((digits) => !Number.isSafeInteger(Number(digits)));
  const value: unknown = unsafe ? JSON.parse(text, keepExact) : JSON.parse(text);
  return declared && (unsafe || bigints) ? matchIntegers(value, declared) : value;
}

export function stringify(value: unknown): string {
  const text = JSON.stringify(value) ?? "null";
  // Slicing a string may split an emoji. The half that is left gets escaped, and the host would refuse it.
  return text.includes("\\ud") ? text.replace(/(\\\\)|\\ud[89a-f]../g, (_, slash?: string) => slash ?? "\uFFFD") : text;
}

/** Makes each integer in `input` a bigint or a number, whichever its declared type says. */
function matchIntegers(input: unknown, root: Schema): unknown {
  const alternatives = (schema: Schema | false | undefined): Schema[] => {
    if (!schema) return [];
    if (schema.$ref) return alternatives(root.$defs?.[schema.$ref.slice("#/$defs/".length)]);
    return schema.anyOf?.flatMap(alternatives) ?? [schema];
  };
  const visit = (value: unknown, schemas: Schema[]): unknown => {
    if (typeof value === "number" || typeof value === "bigint") {
      const numeric = schemas.filter(({ type }) => type === "number" || type === "integer");
      const big = numeric.filter(({ format }) => format === "int64").length;
      if (big > 0) return big === numeric.length ? BigInt(value) : value;
      return numeric.length > 0 ? Number(value) : value;
    }
    if (typeof value !== "object" || value === null || schemas.length === 0) return value;
    const fields = value as Record<string, unknown>;
    for (const key of Object.keys(fields)) {
      const inner = Array.isArray(value)
        ? schemas.map((schema) => schema.prefixItems?.[Number(key)] ?? schema.items)
        : schemas.map((schema) => schema.properties?.[key] ?? schema.additionalProperties);
      fields[key] = visit(fields[key], inner.flatMap(alternatives));
    }
    return value;
  };
  return visit(input, alternatives(root));
}
