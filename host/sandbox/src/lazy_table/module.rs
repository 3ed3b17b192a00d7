//! One core module: what it has to do with function tables, and adding functions to it.

use std::collections::HashMap;

use wasm_encoder::{
    CodeSection, ElementSection, Encode, Function, FunctionSection, RawSection, Section, SectionId,
    TableSection, TypeSection, ValType,
};
use wasmparser::{
    BinaryReader, ConstExpr, ElementItems, ElementKind, Export, FunctionBody, Operator, Parser, Payload,
    RefType, TableInit, TypeRef,
};

type Signature = (Vec<ValType>, Vec<ValType>);

/// A table or a global.
pub(super) enum Item<'a> {
    Imported {
        instance: &'a str,
        name: &'a str,
    },
    /// A plain function table's size, or a constant's value. None for anything else.
    Defined(Option<u32>),
}

pub(super) enum Offset {
    Constant(u32),
    Global(u32),
}

/// Functions that instantiating writes to a table.
pub(super) struct Segment<'a> {
    pub bytes: &'a [u8],
    pub table: u32,
    pub offset: Offset,
    pub functions: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Module<'a> {
    bytes: &'a [u8],
    types: Vec<Signature>,
    /// The type of each.
    functions: Vec<u32>,
    bodies: Vec<FunctionBody<'a>>,
    pub tables: Vec<Item<'a>>,
    pub globals: Vec<Item<'a>>,
    pub exports: Vec<Export<'a>>,
    pub segments: Vec<Segment<'a>>,
}

impl<'a> Module<'a> {
    /// None for a module whose signatures hold references, or with a segment that is not a plain active one.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut module = Self { bytes, ..Self::default() };
        for payload in Parser::new(0).parse_all(bytes) {
            module.note(payload.ok()?)?;
        }
        Some(module)
    }

    fn note(&mut self, payload: Payload<'a>) -> Option<()> {
        match payload {
            Payload::TypeSection(types) => {
                for signature in types.into_iter_err_on_gc_types() {
                    let signature = signature.ok()?;
                    self.types.push((numbers(signature.params())?, numbers(signature.results())?));
                }
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let import = import.ok()?;
                    let item = Item::Imported { instance: import.module, name: import.name };
                    match import.ty {
                        TypeRef::Func(signature) | TypeRef::FuncExact(signature) => {
                            self.functions.push(signature)
                        }
                        TypeRef::Table(_) => self.tables.push(item),
                        TypeRef::Global(_) => self.globals.push(item),
                        TypeRef::Memory(_) | TypeRef::Tag(_) => {}
                    }
                }
            }
            Payload::FunctionSection(functions) => self.functions.extend(all(functions)?),
            Payload::TableSection(tables) => self.tables.extend(all(tables)?.into_iter().map(|table| {
                let (ty, is_empty) = (table.ty, matches!(table.init, TableInit::RefNull));
                let is_plain = ty.element_type == RefType::FUNCREF && ty.maximum.is_none() && !ty.table64;
                Item::Defined(ty.initial.try_into().ok().filter(|_| is_plain && is_empty && !ty.shared))
            })),
            Payload::GlobalSection(globals) => self.globals.extend(all(globals)?.into_iter().map(|global| {
                Item::Defined(match offset(&global.init_expr) {
                    Some(Offset::Constant(value)) if !global.ty.mutable => Some(value),
                    _ => None,
                })
            })),
            Payload::ExportSection(exports) => self.exports = all(exports)?,
            Payload::ElementSection(elements) => {
                for element in all(elements)? {
                    let (
                        ElementKind::Active { table_index, offset_expr },
                        ElementItems::Functions(functions),
                    ) = (element.kind, element.items)
                    else {
                        return None;
                    };
                    let (bytes, table) = (self.bytes.get(element.range)?, table_index.unwrap_or(0));
                    let (offset, functions) = (offset(&offset_expr)?, all(functions)?);
                    self.segments.push(Segment { bytes, table, offset, functions });
                }
            }
            Payload::CodeSectionEntry(body) => self.bodies.push(body),
            _ => {}
        }
        Some(())
    }

    pub fn signature_of(&self, function: u32) -> Option<&Signature> {
        self.types.get(*self.functions.get(function as usize)? as usize)
    }

    /// Whether no instruction reads, writes or measures a table.
    pub fn only_calls_through_tables(&self) -> bool {
        use Operator::*;
        let is_plain = |operator| match operator {
            Ok(TableGet { .. } | TableSet { .. } | TableSize { .. } | TableGrow { .. }) => false,
            Ok(TableFill { .. } | TableCopy { .. } | TableInit { .. } | ElemDrop { .. }) | Err(_) => false,
            Ok(_) => true,
        };
        self.bodies
            .iter()
            .all(|body| body.get_operators_reader().is_ok_and(|code| code.into_iter().all(is_plain)))
    }
}

pub(super) fn all<T>(items: impl IntoIterator<Item = wasmparser::Result<T>>) -> Option<Vec<T>> {
    items.into_iter().map(Result::ok).collect()
}

fn numbers(types: &[wasmparser::ValType]) -> Option<Vec<ValType>> {
    let number = |ty: &wasmparser::ValType| match ty {
        wasmparser::ValType::I32 => Some(ValType::I32),
        wasmparser::ValType::I64 => Some(ValType::I64),
        wasmparser::ValType::F32 => Some(ValType::F32),
        wasmparser::ValType::F64 => Some(ValType::F64),
        wasmparser::ValType::V128 => Some(ValType::V128),
        wasmparser::ValType::Ref(_) => None,
    };
    types.iter().map(number).collect()
}

fn offset(expression: &ConstExpr) -> Option<Offset> {
    match all(expression.get_operators_reader())?[..] {
        [Operator::I32Const { value }, Operator::End] => Some(Offset::Constant(value.cast_unsigned())),
        [Operator::GlobalGet { global_index }, Operator::End] => Some(Offset::Global(global_index)),
        _ => None,
    }
}

/// Types and functions to put after a module's own, so that no index moves.
pub(super) struct Additions<'a> {
    module: &'a Module<'a>,
    signatures: HashMap<Signature, u32>,
    types: TypeSection,
    functions: FunctionSection,
    code: CodeSection,
    /// Takes the place of the module's own.
    pub elements: ElementSection,
}

impl<'a> Additions<'a> {
    pub fn to(module: &'a Module<'a>) -> Self {
        let (signatures, types, functions, code, elements) = Default::default();
        Self { module, signatures, types, functions, code, elements }
    }

    pub fn signature(&mut self, parameters: &[ValType], results: &[ValType]) -> u32 {
        *self.signatures.entry((parameters.into(), results.into())).or_insert_with(|| {
            self.types.ty().function(parameters.iter().copied(), results.iter().copied());
            self.module.types.len() as u32 + self.types.len() - 1
        })
    }

    pub fn function(&mut self, signature: u32, function: &Function) -> u32 {
        self.functions.function(signature);
        self.code.function(function);
        self.module.functions.len() as u32 + self.functions.len() - 1
    }

    /// The module with all of it, and with `table` for its own.
    pub fn finish(self, table: Option<&TableSection>) -> Option<Vec<u8>> {
        use SectionId::*;
        const ORDER: [SectionId; 14] = [
            Type, Import, Function, Table, Memory, Tag, Global, Export, Start, Element, DataCount, Code,
            Data, Custom,
        ];
        let mut sections = super::sections(self.module.bytes)?;
        sections.retain(|(id, _)| *id != Element as u8 && (table.is_none() || *id != Table as u8));
        append(&mut sections, &self.types)?;
        append(&mut sections, &self.functions)?;
        append(&mut sections, &self.code)?;
        append(&mut sections, &self.elements)?;
        table.map_or(Some(()), |table| append(&mut sections, table))?;
        sections.sort_by_key(|(id, _)| ORDER.iter().position(|next| *next as u8 == *id));
        let mut module = wasm_encoder::Module::new();
        for (id, data) in &sections {
            module.section(&RawSection { id: *id, data });
        }
        Some(module.finish())
    }
}

/// A section is a count and then that many items.
fn append(sections: &mut super::Sections, more: &impl Section) -> Option<()> {
    let at = sections.iter().position(|(id, _)| *id == more.id());
    let (_, old) = at.map_or((0, [0][..].into()), |at| sections.remove(at));
    let (mut new, mut joined) = (Vec::new(), Vec::new());
    more.encode(&mut new);
    let (mut old, mut new) = (BinaryReader::new(&old, 0), BinaryReader::new(&new, 0));
    let _size = new.read_var_u32().ok()?;
    old.read_var_u32().ok()?.checked_add(new.read_var_u32().ok()?)?.encode(&mut joined);
    for mut items in [old, new] {
        joined.extend(items.read_bytes(items.bytes_remaining()).ok()?);
    }
    sections.push((more.id(), joined.into()));
    Some(())
}
