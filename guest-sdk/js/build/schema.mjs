// From a type to the JSON Schema of its values.

import { annotations } from "./annotations.mjs";
import { BuildError } from "./error.mjs";

/** @import TS from "typescript" */

/** @typedef {{properties?: Record<string, Schema>, anyOf?: Schema[], [keyword: string]: unknown}} Schema */

/** A generic type can expand for ever without repeating itself. */
const MAX_DEPTH = 40;

/**
 * @param {Schema} schema
 * @returns {Schema}
 */
function asInteger(schema) {
  if (schema.anyOf) return { ...schema, anyOf: schema.anyOf.map(asInteger) };
  return schema.type === "number" ? { ...schema, type: "integer" } : schema;
}

export class SchemaWriter {
  /** Whether any type so far was `bigint`. */
  bigints = false;
  /** @type {Set<TS.Type>} The types being written, outermost first. */
  #open = new Set();
  /** @type {Map<TS.Type, string>} Names for the types that contain themselves. */
  #names = new Map();
  /** @type {Record<string, Schema>} */
  #definitions = {};

  /**
   * @param {typeof TS} ts
   * @param {TS.TypeChecker} checker
   * @param {"input" | "output"} side
   * @param {(node: TS.Node) => string} where
   */
  constructor(ts, checker, side, where) {
    this.ts = ts;
    this.checker = checker;
    this.side = side;
    this.where = where;
  }

  /**
   * The schema, unless the type says nothing.
   * @param {TS.Type} type
   * @param {TS.Node} node
   * @returns {Schema | undefined}
   */
  root(type, node) {
    // A parameter may be optional, but the host always passes one.
    const schema = this.#write(this.side === "input" ? this.#defined(type) : [type], node);
    if (Object.keys(schema).length === 0) return undefined;
    // Tool lists want `type: object` at the top, also of a union or a recursive type.
    const top = { ...(this.#definitions[String(schema.$ref).slice("#/$defs/".length)] ?? schema) };
    if (top.anyOf?.every((option) => option.type === "object")) top.type = "object";
    return this.#names.size > 0 ? { ...structuredClone(top), $defs: this.#definitions } : top;
  }

  /** @param {TS.Type} type */
  #defined(type) {
    return (type.isUnion() ? type.types : [type]).filter(({ flags }) => !(flags & this.ts.TypeFlags.VoidLike));
  }

  /**
   * The schema of a value that has any of these types.
   * @param {readonly TS.Type[]} types
   * @param {TS.Node} node
   * @returns {Schema}
   */
  #write(types, node) {
    const members = types.flatMap((type) => (type.isUnion() ? type.types : [type]));
    const options = members.map((member) => this.#named(member, node));
    // The checker keeps `boolean` and enums as unions of their values.
    const merged = options.filter((option) => !option.enum);
    for (const type of ["string", "number", "boolean"]) {
      const values = options.flatMap((option) => (option.type === type && option.enum) || []);
      if (type === "boolean" && values.length === 2) merged.push({ type });
      else if (values.length > 0) merged.push({ type, enum: values });
    }
    const distinct = [...new Map(merged.map((option) => [JSON.stringify(option), option])).values()];
    return distinct.length > 1 ? { anyOf: distinct } : (distinct[0] ?? {});
  }

  /**
   * @param {TS.Type} type
   * @param {TS.Node} node
   * @returns {Schema}
   */
  #named(type, node) {
    if (this.#open.has(type) && !this.#names.has(type)) {
      const name = (type.aliasSymbol ?? type.getSymbol())?.name.replace(/[^a-z\d]/gi, "") ?? "type";
      this.#names.set(type, `${name}${this.#names.size + 1}`);
    }
    if (!this.#names.has(type)) {
      if (this.#open.size === MAX_DEPTH) return {};
      this.#open.add(type);
      const schema = this.#single(type, node);
      this.#open.delete(type);
      const name = this.#names.get(type);
      if (!name) return schema;
      this.#definitions[name] = schema;
    }
    return { $ref: `#/$defs/${this.#names.get(type)}` };
  }

  /**
   * @param {TS.Type} type
   * @param {TS.Node} node
   * @returns {Schema}
   */
  #single(type, node) {
    const { checker } = this;
    const { TypeFlags: Is } = this.ts;
    const { flags } = type;
    if (flags & (Is.Any | Is.Unknown | Is.Never | Is.TypeParameter)) return {};
    if (flags & (Is.Null | Is.VoidLike)) return { type: "null" };
    if (type.isStringLiteral() || type.isNumberLiteral()) return { type: typeof type.value, enum: [type.value] };
    if (flags & Is.BooleanLiteral) return { type: "boolean", enum: [checker.typeToString(type) === "true"] };
    if (flags & Is.StringLike) return { type: "string" };
    if (flags & Is.NumberLike) return { type: "number" };
    if (flags & Is.BigIntLike) {
      this.bigints = true;
      return { type: "integer", format: "int64" };
    }
    if (flags & Is.NonPrimitive) return { type: "object" };
    // A branded primitive, such as `string & {brand: "id"}`.
    const primitive = type.isIntersection() && type.types.find((part) => part.flags & (Is.StringLike | Is.NumberLike));
    if (primitive) return this.#single(primitive, node);
    if (checker.isTupleType(type)) return this.#tuple(/** @type {TS.TupleTypeReference} */ (type), node);
    if (checker.isArrayType(type)) {
      const elements = checker.getTypeArguments(/** @type {TS.TypeReference} */ (type));
      return { type: "array", items: this.#write(elements, node) };
    }
    const toJson = this.side === "output" && type.getProperty("toJSON");
    if (toJson) {
      if (type.getSymbol()?.name === "Date") return { type: "string", format: "date-time" };
      const signatures = checker.getTypeOfSymbol(toJson).getCallSignatures();
      return this.#write(signatures.map((signature) => signature.getReturnType()), node);
    }
    return this.#object(type, node);
  }

  /**
   * @param {TS.TupleTypeReference} type
   * @param {TS.Node} node
   * @returns {Schema}
   */
  #tuple(type, node) {
    const { fixedLength, minLength } = type.target;
    const elements = this.checker.getTypeArguments(type);
    const prefixItems = elements.slice(0, fixedLength).map((element) => this.#write([element], node));
    const rest = elements.slice(fixedLength);
    return {
      type: "array",
      ...(fixedLength > 0 && { prefixItems }),
      minItems: minLength,
      ...(rest.length > 0 ? { items: this.#write(rest, node) } : { maxItems: fixedLength }),
    };
  }

  /**
   * @param {TS.Type} type
   * @param {TS.Node} node
   * @returns {Schema}
   */
  #object(type, node) {
    const { ts, checker } = this;
    const members = checker.getPropertiesOfType(type).filter(({ name }) => !name.startsWith("#"));
    const fields = members.filter(({ flags }) => !(flags & ts.SymbolFlags.Method || this.#isInherited(flags, type)));
    // Parsed JSON has no methods. An output may, unless its content hides behind them, as a Map's does.
    const opaque = members.some(({ name }) => /^__@(?:iterator|toStringTag)@/.test(name));
    const callable = type.getCallSignatures().length > 0 || type.flags & ts.TypeFlags.ESSymbolLike;
    if (opaque || callable || (this.side === "input" && fields.length < members.length)) {
      const name = checker.typeToString(type);
      throw new BuildError(`${this.where(node)}: the ${this.side} is JSON, which can't hold a ${name}`);
    }

    /** @type {[string, Schema][]} */
    const properties = [];
    const required = [];
    for (const field of fields) {
      const declared = checker.getTypeOfSymbol(field);
      const present = this.#defined(declared);
      if (present.length === 0) continue;
      const at = field.declarations?.[0] ?? node;
      const { integer, ...keywords } = annotations(ts, checker, field, this.where(at));
      const schema = this.#write(present, at.getSourceFile().isDeclarationFile ? node : at);
      properties.push([field.name, { ...(integer ? asInteger(schema) : schema), ...keywords }]);
      // JSON.stringify leaves out a property that is undefined, as an `unknown` may be.
      const mayBeUndefined = checker.isTypeAssignableTo(checker.getUndefinedType(), declared);
      const isOpenInput = this.side === "input" && declared.flags & (ts.TypeFlags.Any | ts.TypeFlags.Unknown);
      if (!(field.flags & ts.SymbolFlags.Optional) && (!mayBeUndefined || isOpenInput)) required.push(field.name);
    }
    const others = checker.getIndexInfosOfType(type).map((index) => index.type);
    return {
      type: "object",
      ...(properties.length > 0 && { properties: Object.fromEntries(properties) }),
      ...(required.length > 0 && { required }),
      ...(others.length > 0 && { additionalProperties: this.#write(others, node) }),
      // A misspelt argument is refused. An output may hold more than its type names.
      ...(others.length === 0 && properties.length > 0 && this.side === "input" && { additionalProperties: false }),
    };
  }

  /**
   * A class's accessors are on its prototype, where JSON.stringify does not look.
   * @param {TS.SymbolFlags} flags
   * @param {TS.Type} owner
   */
  #isInherited(flags, owner) {
    const { Accessor, Class } = this.ts.SymbolFlags;
    return flags & Accessor && (owner.getSymbol()?.flags ?? 0) & Class;
  }
}
