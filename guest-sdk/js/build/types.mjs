// Checks a TypeScript skill, and reads the schemas off the skill function's types.

import { existsSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { BASE_CONFIG, PROVIDED, SDK } from "./bundle.mjs";
import { BuildError } from "./error.mjs";
import { SchemaWriter } from "./schema.mjs";

/** @import TS from "typescript" */
/** @import { Schema } from "./schema.mjs" */

/**
 * @param {TS.SourceFile} file
 * @param {number} position
 */
function place(file, position) {
  const { line, character } = file.getLineAndCharacterOfPosition(position);
  return `${relative(".", file.fileName)}:${line + 1}:${character + 1}`;
}

/** @param {TS.Node} node */
function where(node) {
  return place(node.getSourceFile(), node.getStart());
}

/**
 * @param {typeof TS} ts
 * @param {readonly TS.Diagnostic[]} diagnostics
 */
function refuse(ts, diagnostics) {
  const problems = diagnostics.map(({ file, start = 0, messageText }) => {
    return `${file ? place(file, start) : "tsconfig.json"}: ${ts.flattenDiagnosticMessageText(messageText, "\n")}`;
  });
  if (problems.length > 0) throw new BuildError(...problems);
}

/**
 * The SDK's settings, under those of the skill's own tsconfig.json.
 * @param {typeof TS} ts
 * @param {string} entry
 */
function load(ts, entry) {
  /** @type {TS.ParseConfigFileHost} */
  const host = { ...ts.sys, onUnRecoverableConfigFileDiagnostic: (fault) => refuse(ts, [fault]) };
  const configs = [BASE_CONFIG, resolve("tsconfig.json")]
    .filter((path) => existsSync(path))
    .flatMap((path) => ts.getParsedCommandLineOfConfigFile(path, {}, host) ?? []);
  refuse(ts, configs.flatMap(ts.getConfigFileParsingDiagnostics));
  /** @type {TS.CompilerOptions} */
  const options = Object.assign({}, ...configs.map((config) => config.options));
  options.paths = { ...options.paths, ...Object.fromEntries([...PROVIDED].map(([name, file]) => [name, [file]])) };
  const declarations = configs[1]?.fileNames.filter((name) => name.endsWith(".d.ts") && !name.includes(".skillcell/"));
  return ts.createProgram([resolve(entry), join(SDK, "src/imports.d.ts"), ...(declarations ?? [])], options);
}

/**
 * Destructuring defaults, as in `({ limit = 10 })`, are the schema's defaults too.
 * @param {typeof TS} ts
 * @param {TS.ParameterDeclaration} parameter
 * @param {Schema} schema
 */
function addDefaults(ts, { name: pattern }, schema) {
  for (const { name, propertyName = name, initializer } of ts.isObjectBindingPattern(pattern) ? pattern.elements : []) {
    const property = schema.properties?.[propertyName.getText()];
    if (!property || !initializer) continue;
    try {
      property.default ??= ts.isStringLiteralLike(initializer) ? initializer.text : JSON.parse(initializer.getText());
    } catch {
      // A computed default has no place in a schema, and still applies.
    }
  }
}

/**
 * @param {typeof TS} ts
 * @param {string} entry
 * @returns {{schemas: {input?: Schema, output?: Schema}, bigints: boolean}}
 */
export function readTypes(ts, entry) {
  const program = load(ts, entry);
  const checker = program.getTypeChecker();
  const typed = entry.endsWith(".ts");
  if (typed) {
    const own = program
      .getSourceFiles()
      .filter((file) => !file.isDeclarationFile && !resolve(file.fileName).startsWith(SDK))
      .filter((file) => !program.isSourceFileFromExternalLibrary(file));
    refuse(ts, own.flatMap((file) => program.getSemanticDiagnostics(file)));
  }

  const source = program.getSourceFile(resolve(entry));
  const module = source && checker.getSymbolAtLocation(source);
  const skill = module && checker.tryGetMemberInModuleExports("default", module);
  if (!skill) throw new BuildError(`${entry}: the skill's function must be the default export`);
  const [signature] = checker.getTypeOfSymbol(skill).getCallSignatures();
  const declaration = signature?.getDeclaration();
  /** @type {ReturnType<typeof readTypes>} */
  const found = { schemas: {}, bigints: false };
  if (!signature || !declaration) return found;

  // An exported `schemas` is the way out for types that have no schema.
  const written = checker.tryGetMemberInModuleExports("schemas", module);
  const isWritten = (/** @type {string} */ side) => written && checker.getTypeOfSymbol(written).getProperty(side);
  // What is inferred from untyped JavaScript is a guess, and must not refuse calls.
  const isStated = (/** @type {TS.Node | undefined} */ stated) => typed || stated || ts.getJSDocType(declaration);

  const [input] = signature.getParameters();
  const [parameter] = declaration.parameters;
  if (input && parameter && !isWritten("input") && isStated(ts.getJSDocType(parameter))) {
    const writer = new SchemaWriter(ts, checker, "input", where);
    const schema = writer.root(checker.getTypeOfSymbol(input), declaration);
    if (schema) addDefaults(ts, parameter, (found.schemas.input = schema));
    found.bigints = writer.bigints;
  }
  const output = checker.getAwaitedType(signature.getReturnType());
  if (output && !isWritten("output") && isStated(ts.getJSDocReturnType(declaration))) {
    found.schemas.output = new SchemaWriter(ts, checker, "output", where).root(output, declaration);
  }
  return found;
}
