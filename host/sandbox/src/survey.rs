//! What a `.wasm` file offers and needs, read without compiling or running it.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};
use wasm_encoder::CustomSection;
use wasmparser::{Chunk, Parser, Payload};
use wit_parser::decoding::{DecodedWasm, decode};
use wit_parser::{FunctionKind, Resolve, TypeDefKind, World, WorldItem};

use crate::imports::{CONFIG_INTERFACES, HOST_INTERFACE};
use crate::{LoadError, Type, compile};

const SCHEMAS_SECTION: &str = "skillcell:schemas";
const DOCS_SECTION: &str = "package-docs";
const WASI_PACKAGES: [&str; 7] = ["cli", "clocks", "filesystem", "http", "io", "random", "sockets"];

/// A SHA-256, in hex.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    /// Hashes `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    /// Hashes a component without the section that [`with_schemas`] adds, so adding it needs no second compile.
    pub fn of_code(wasm: &[u8]) -> Self {
        let added = custom_section(wasm, SCHEMAS_SECTION).map(schemas_section);
        Self::of(added.and_then(|added| wasm.strip_suffix(&*added)).unwrap_or(wasm))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn schemas_section(json: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    wasm_encoder::ComponentSection::append_to_component(
        &CustomSection { name: SCHEMAS_SECTION.into(), data: json.into() },
        &mut bytes,
    );
    bytes
}

/// Stores what a component's `schemas` export returns in the component, where a host can read it
/// without compiling anything.
pub fn with_schemas(mut wasm: Vec<u8>, schemas: &Value) -> Vec<u8> {
    wasm.extend(schemas_section(schemas.to_string().as_bytes()));
    wasm
}

/// The outside of a `.wasm` file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    /// The file's hash.
    pub digest: Digest,
    /// How it is called.
    pub kind: Kind,
    /// The interfaces whose functions it imports, and the functions that it imports from [`wit/`'s host
    /// interface](Self::HOST_PREFIX).
    pub imports: Vec<String>,
}

/// The three sorts of skill file, told apart by their exports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kind {
    /// Built against Skillcell's own interface.
    Skill {
        /// What [`with_schemas`] stored in it.
        schemas: Option<Value>,
    },
    /// A WASI command.
    Command,
    /// Any other component.
    Functions(Vec<Function>),
}

/// An exported function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// The exported interface that holds it, such as `docs:adder/add@0.1.0`.
    pub interface: Option<String>,
    /// Its name.
    pub name: String,
    /// Its WIT doc comment, if the component carries those.
    pub docs: Option<String>,
    /// Its types, or the reason why it can't be a skill.
    pub signature: Result<Signature, String>,
}

/// The types of a [`Function`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    /// The parameters, by name.
    pub params: Vec<(String, Type)>,
    /// The result.
    pub result: Option<Type>,
}

impl Function {
    /// The interface's own name, without package and version.
    pub fn interface_name(&self) -> Option<&str> {
        self.interface.as_deref()?.rsplit('/').next()?.split('@').next()
    }
}

impl Survey {
    /// What precedes a function of Skillcell's own in [`Self::imports`].
    pub const HOST_PREFIX: &str = "skillcell:skill/host#";

    /// Reads a component or a WASI preview 1 command.
    pub fn of(wasm: &[u8]) -> Result<Self, LoadError> {
        let (kind, imports) = if Parser::is_core_wasm(wasm) {
            (Kind::Command, module_imports(wasm)?)
        } else if Parser::is_component(wasm) {
            // The decoder asserts things that hold for every toolchain's output, but not for every file.
            std::panic::catch_unwind(|| component(wasm))
                .unwrap_or_else(|_| Err(LoadError::invalid("the component's types can't be read")))?
        } else {
            return Err(LoadError::invalid("this is not a WebAssembly file"));
        };
        Ok(Self { digest: Digest::of_code(wasm), kind, imports })
    }
}

fn module_imports(wasm: &[u8]) -> Result<Vec<String>, LoadError> {
    const PREVIEW_1: &str = "wasi_snapshot_preview1";
    for payload in Parser::new(0).parse_all(wasm) {
        let Payload::ImportSection(imports) = payload.map_err(LoadError::invalid)? else { continue };
        if let Some(import) = imports.into_imports().flatten().find(|import| import.module != PREVIEW_1) {
            return Err(LoadError::MissingImport(format!("{}::{}", import.module, import.name)));
        }
    }
    if !compile::is_command_module(wasm) {
        return Err(LoadError::invalid(
            "this core module has no `_start`; a skill is a component or a WASI command",
        ));
    }
    Ok(vec![PREVIEW_1.into()])
}

fn component(wasm: &[u8]) -> Result<(Kind, Vec<String>), LoadError> {
    let DecodedWasm::Component(resolve, world) = decode(&without_docs(wasm)).map_err(LoadError::invalid)?
    else {
        return Err(LoadError::invalid("this is a WIT package, with no code to run"));
    };
    let world = &resolve.worlds[world];
    let imports = component_imports(&resolve, world)?;
    let section = |name| custom_section(wasm, name);
    // The first byte is the section's format version.
    let docs = section(DOCS_SECTION)
        .and_then(|docs| serde_json::from_slice(docs.get(1..)?).ok())
        .unwrap_or_default();

    let mut functions = Vec::new();
    for (key, item) in &world.exports {
        match item {
            WorldItem::Function(function) => functions.push(describe(&resolve, None, function, &docs)),
            WorldItem::Interface { id, .. } => {
                let interface = resolve.name_world_key(key);
                let members = resolve.interfaces[*id].functions.values();
                functions
                    .extend(members.map(|function| describe(&resolve, Some(&interface), function, &docs)));
            }
            WorldItem::Type { .. } => {}
        }
    }
    let in_command = |function: &Function| {
        function.interface.as_ref().is_some_and(|name| name.starts_with("wasi:cli/run@"))
    };
    let kind = if functions.iter().any(is_skill_entry) {
        Kind::Skill { schemas: section(SCHEMAS_SECTION).and_then(|json| serde_json::from_slice(json).ok()) }
    } else if functions.iter().any(in_command) {
        Kind::Command
    } else {
        // componentize-py exports the hook with which it took its snapshot.
        functions
            .retain(|function| (function.interface.as_deref(), &*function.name) != (Some("exports"), "init"));
        Kind::Functions(functions)
    };
    Ok((kind, imports))
}

/// The decoder refuses docs whose world is not the one that it makes up, so their section is renamed.
fn without_docs(wasm: &[u8]) -> Cow<'_, [u8]> {
    let Some(docs) = custom_section(wasm, DOCS_SECTION) else { return wasm.into() };
    let mut copy = wasm.to_vec();
    copy[docs.as_ptr().addr() - wasm.as_ptr().addr() - DOCS_SECTION.len()] = b'_';
    copy.into()
}

fn component_imports(resolve: &Resolve, world: &World) -> Result<Vec<String>, LoadError> {
    let mut imports = Vec::new();
    for (key, item) in &world.imports {
        let name = resolve.name_world_key(key);
        let interface = match item {
            WorldItem::Interface { id, .. } => &resolve.interfaces[*id],
            WorldItem::Function(_) => return Err(LoadError::MissingImport(name)),
            WorldItem::Type { .. } => continue,
        };
        let has_resources =
            interface.types.values().any(|id| resolve.types[*id].kind == TypeDefKind::Resource);
        let package = name.strip_prefix("wasi:").and_then(|rest| rest.split_once('/'));
        let is_wasi =
            package.is_some_and(|(package, rest)| WASI_PACKAGES.contains(&package) && rest.contains("@0.2."));
        if name == HOST_INTERFACE {
            imports.extend(
                interface.functions.keys().map(|function| format!("{}{function}", Survey::HOST_PREFIX)),
            );
        } else if is_wasi || CONFIG_INTERFACES.contains(&&*name) {
            imports.push(name);
        } else if has_resources || !interface.functions.is_empty() {
            return Err(LoadError::MissingImport(name));
        }
    }
    Ok(imports)
}

fn is_skill_entry(function: &Function) -> bool {
    let (None, "run", Ok(signature)) = (&function.interface, &*function.name, &function.signature) else {
        return false;
    };
    let optional_text = Type::Option(Type::String.into());
    let failure = [("code", Type::String), ("message", Type::String), ("details", optional_text)];
    let failure = Type::Record(failure.map(|(name, ty)| (name.into(), ty)).into());
    matches!(&signature.params[..], [(_, Type::String)])
        && signature.result == Some(Type::Result(Some(Type::String.into()), Some(failure.into())))
}

fn describe(
    resolve: &Resolve,
    interface: Option<&str>,
    function: &wit_parser::Function,
    docs: &Value,
) -> Function {
    let signature = || {
        match function.kind {
            FunctionKind::Freestanding => {}
            FunctionKind::AsyncFreestanding => return Err("it is an `async` function of WASI 0.3".to_owned()),
            _ => return Err("it belongs to a resource, and nothing outlives one call".to_owned()),
        }
        let params =
            function.params.iter().map(|param| Ok((param.name.clone(), Type::from_wit(resolve, param.ty)?)));
        let result = function.result.map(|ty| Type::from_wit(resolve, ty)).transpose()?;
        Ok(Signature { params: params.collect::<Result<_, String>>()?, result })
    };
    let name = function.name.clone();
    let signature = signature().map_err(|reason| format!("`{name}` can't be a skill: {reason}"));
    let mut function = Function { interface: interface.map(Into::into), name, docs: None, signature };
    function.docs = doc_comment(docs, &function);
    function
}

fn doc_comment(docs: &Value, function: &Function) -> Option<String> {
    let worlds = docs["worlds"].as_object().into_iter().flat_map(|worlds| worlds.values());
    let tables: Vec<&Value> = match function.interface_name() {
        None => worlds.flat_map(|world| [&world["func_exports"], &world["funcs"]]).collect(),
        Some(name) => {
            let scopes = worlds.flat_map(|world| [&world["interface_exports"], &world["interfaces"]]);
            scopes.chain([&docs["interfaces"]]).map(|scope| &scope[name]["funcs"]).collect()
        }
    };
    let entry = tables.into_iter().find_map(|table| table.get(&function.name))?;
    entry.get("docs").unwrap_or(entry).as_str().map(Into::into)
}

/// A custom section of the outermost component.
fn custom_section<'a>(mut wasm: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut parser = Parser::new(0);
    loop {
        let Ok(Chunk::Parsed { consumed, payload }) = parser.parse(wasm, true) else { return None };
        let nested = match payload {
            Payload::CustomSection(section) if section.name() == name => return Some(section.data()),
            Payload::ModuleSection { unchecked_range, .. }
            | Payload::ComponentSection { unchecked_range, .. } => unchecked_range.len(),
            Payload::End(_) => return None,
            _ => 0,
        };
        wasm = wasm.get(consumed + nested..)?;
    }
}
