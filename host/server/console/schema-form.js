// Controls made from a JSON Schema. They only gather a value: the daemon is what validates it.

/** @import { Schema } from "./types.js" */
import { fill, h } from "./dom.js";
import { parse } from "./json.js";

/** Deeper objects are typed as JSON, which also ends a schema that refers to itself. */
const MAX_DEPTH = 3;

/**
 * @typedef {object} Control
 * @property {HTMLElement} element
 * @property {() => unknown} read Gives `undefined` if it is empty.
 * @property {(value: any) => void} write
 */

/**
 * The schema behind any `$ref`s and any alternative of null.
 * @param {Schema} schema
 * @param {Schema} root
 * @returns {Schema}
 */
function plain(schema, root, hopsLeft = 8) {
  const { $ref, anyOf, oneOf, ...rest } = schema;
  const alternatives = (anyOf ?? oneOf)?.filter((each) => each.type !== "null");
  const keys = $ref
    ?.split("/")
    .slice(1)
    .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  const referred = keys?.reduce((/** @type {any} */ at, key) => at?.[key], root);
  const inner = referred ?? (alternatives?.length === 1 && alternatives[0]);
  return inner && hopsLeft ? { ...plain(inner, root, hopsLeft - 1), ...rest } : rest;
}

/** @param {Schema} schema */
function typeOf({ type, properties }) {
  const types = [type ?? (properties ? "object" : [])].flat().filter((each) => each !== "null");
  return types.length === 1 ? types[0] : "any";
}

/** @param {unknown} value */
const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/**
 * @param {unknown[]} values
 * @param {unknown} fallback
 * @returns {Control}
 */
function choiceControl(values, fallback) {
  const unset = h("option", "", fallback === undefined ? "" : `default (${asText(fallback)})`);
  const element = h(
    "select",
    "",
    unset,
    values.map((value) => h("option", "", asText(value))),
  );
  return {
    element,
    read: () => values[element.selectedIndex - 1],
    write: (value) =>
      (element.selectedIndex =
        values.findIndex((each) => JSON.stringify(each) === JSON.stringify(value)) + 1),
  };
}

/**
 * @param {Schema} schema
 * @returns {Control}
 */
function textControl(schema) {
  const type = typeOf(schema);
  const isText = type === "string";
  const isLine = ["number", "integer"].includes(type) || (isText && (schema.format || schema.pattern));
  const example = { array: "[…] as JSON", object: "{…} as JSON", any: "JSON or text" }[type];
  const attributes = {
    placeholder: asText(schema.default ?? undefined) || example,
    autocomplete: "off",
    spellcheck: "false",
    class: !isText && "mono",
  };
  const element =
    isLine || schema.sensitive
      ? h("input", { ...attributes, type: schema.sensitive ? "password" : "text" })
      : h("textarea", { ...attributes, rows: 1 });
  const read = () => {
    if (isText || !element.value) return element.value || undefined;
    try {
      return parse(element.value);
    } catch {
      // The daemon converts such text as "1,200", and otherwise says what is wrong with it.
      return element.value;
    }
  };
  return {
    element,
    read,
    write: (value) => (element.value = isText ? asText(value) : (JSON.stringify(value) ?? "")),
  };
}

/**
 * The form for an input schema, or `undefined` if the schema names no properties.
 * @param {Schema} root
 */
export function schemaForm(root) {
  /** @type {Map<string, {element: HTMLElement, reason: HTMLElement}>} */
  const fields = new Map();

  /**
   * @param {Schema} schema
   * @param {string[]} path
   * @returns {Control}
   */
  function objectControl({ properties = {}, required = [] }, path) {
    const members = Object.entries(properties)
      .filter(([, schema]) => !schema.injected)
      .map(([name, schema]) => ({
        name,
        ...field(plain(schema, root), [...path, name], required.includes(name)),
      }));
    return {
      element: h(
        "div",
        "stack",
        members.map((member) => member.element),
      ),
      read() {
        const given = members
          .map(({ name, read }) => [name, read()])
          .filter(([, value]) => value !== undefined);
        return given.length || !path.length ? Object.fromEntries(given) : undefined;
      },
      write(value) {
        for (const { name, write } of members)
          write(Object.hasOwn(value ?? {}, name) ? value[name] : undefined);
      },
    };
  }

  /**
   * @param {Schema} schema
   * @param {string[]} path
   * @param {boolean} isRequired
   * @returns {Control}
   */
  function field(schema, path, isRequired) {
    const type = typeOf(schema);
    const isGroup = type === "object" && !!schema.properties && path.length < MAX_DEPTH;
    const values = schema.enum ?? (type === "boolean" && [true, false]);
    const control = isGroup
      ? objectControl(schema, path)
      : values
        ? choiceControl(values, schema.default)
        : textControl(schema);

    const id = `field-${fields.size}`;
    const { minimum, maximum } = schema;
    const bounds = [
      minimum !== undefined && `≥ ${asText(minimum)}`,
      maximum !== undefined && `≤ ${asText(maximum)}`,
    ];
    const kind = [
      type === "string" ? (schema.format ?? type) : type !== "any" && type,
      schema.pattern,
      ...bounds,
    ].filter(Boolean);
    const title = [
      h(isGroup ? "span" : "label", { for: !isGroup && id, class: "label" }, path.at(-1)),
      h("span", "muted small", kind.join(" · ")),
      isRequired && h("span", "required small", "required"),
    ];
    const reason = h("p", "reason");
    const help = h("div", { id: `${id}-help`, class: "small" }, reason, h("p", "muted", schema.description));
    control.element.id = id;
    control.element.setAttribute("aria-describedby", help.id);
    if (isGroup) Object.assign(control.element, { role: "group", ariaLabel: path.at(-1) });
    else Object.assign(control.element, { ariaRequired: `${isRequired}` }).dataset.shortcut = "/";
    const pointer = path.map((key) => `/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
    fields.set(pointer, { element: control.element, reason });
    return { ...control, element: h("div", "field", h("div", "title", title), control.element, help) };
  }

  /**
   * Shows each reason at its field, or at the field that holds it.
   * @param {{field: string, reason: string}[]} faults
   */
  function mark(faults) {
    for (const [pointer, { element, reason }] of fields) {
      const own = faults.filter(
        (fault) =>
          fault.field === pointer || (!fields.has(fault.field) && fault.field.startsWith(`${pointer}/`)),
      );
      element.ariaInvalid = own.length ? "true" : null;
      fill(reason, own.map((fault) => fault.reason).join("; "));
    }
  }

  const schema = plain(root, root);
  const control = objectControl(schema, []);
  return fields.size ? { ...control, mark } : undefined;
}
