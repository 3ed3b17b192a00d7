//! Makes a function table that several libraries share lazy. Filling one is most of a Python call.
//!
//! Wasmtime fills a table on demand only from the module that defines it. So that module gets a stub for each slot,
//! which asks the slot's library for the real function, stores it in the slot and calls it. No existing function
//! changes, and the result is validated like any other component.

mod module;
#[cfg(test)]
mod tests;
mod wiring;

use std::borrow::Cow;
use std::collections::HashMap;

use wasm_encoder::{
    BlockType, Component, ConstExpr, ElementSection, Elements, Function, RawSection, RefType, TableSection,
    TableType, ValType,
};

use crate::limits::MAX_TABLE_ELEMENTS;
use module::{Additions, Module, Segment};
use wiring::Wiring;

/// A getter is one `br_table`: too much for a short segment, and too large for a very long one.
const WORTH_A_GETTER: std::ops::RangeInclusive<usize> = 16..=32_768;
const MIN_LAZY_SLOTS: usize = 1_000;

/// The component as it is compiled, with its shared function table filled on demand.
/// None if there is little to gain, or if the component's code could tell the difference.
pub fn with_lazy_table(component: &[u8]) -> Option<Vec<u8>> {
    let mut sections = sections(component)?;
    let wiring = Wiring::read(component)?;
    let (owner, mut size, fills) = wiring.shared_table()?;
    let fills: Vec<_> =
        fills.iter().filter(|fill| WORTH_A_GETTER.contains(&fill.segment.functions.len())).collect();
    let slots: usize = fills.iter().map(|fill| fill.segment.functions.len()).sum();
    if slots < MIN_LAZY_SLOTS
        || size as usize + fills.len() > MAX_TABLE_ELEMENTS
        || !wiring.modules.iter().all(Module::only_calls_through_tables)
    {
        return None;
    }

    let mut stubs = Additions::to(&wiring.modules[owner]);
    let mut changed = HashMap::new();
    for (index, library) in wiring.modules.iter().enumerate() {
        let (mut getters, mut elements) = (Additions::to(library), ElementSection::new());
        for segment in &library.segments {
            let Some(fill) = fills.iter().find(|fill| std::ptr::eq(fill.segment, segment)) else {
                elements.raw(segment.bytes);
                continue;
            };
            // Each getter has a new slot at the table's end.
            let getter = [add_getter(&mut getters, segment)];
            let (at, getter) =
                (ConstExpr::i32_const(size.cast_signed()), Elements::Functions(getter[..].into()));
            elements.declared(Elements::Functions(segment.functions[..].into()));
            elements.active(Some(segment.table), &at, getter);
            add_stubs(&mut stubs, library, segment, fill.first_slot, size)?;
            size += 1;
        }
        if elements.len() as usize > library.segments.len() {
            getters.elements = elements;
            changed.insert(index, getters.finish(None)?);
        }
    }
    let mut table = TableSection::new();
    let (element_type, minimum) = (RefType::FUNCREF, size.into());
    table.table(TableType { element_type, minimum, maximum: None, table64: false, shared: false });
    changed.insert(owner, stubs.finish(Some(&table))?);

    let modules = sections.iter_mut().filter(|(id, _)| *id == wiring::CORE_MODULE);
    for (index, (_, bytes)) in modules.enumerate() {
        if let Some(module) = changed.remove(&index) {
            *bytes = module.into();
        }
    }
    let mut rewritten = Component::new();
    for (id, data) in &sections {
        rewritten.section(&RawSection { id: *id, data });
    }
    Some(rewritten.finish())
}

/// The type of a getter. No other function has it, as only modules with plain numbers are rewritten, so a stray
/// call of a getter's slot traps as it did when that slot was out of bounds.
fn getter_type(module: &mut Additions) -> u32 {
    module.signature(&[ValType::I32], &[ValType::FUNCREF])
}

/// Adds a function from a place in `segment` to the function there.
fn add_getter(library: &mut Additions, segment: &Segment) -> u32 {
    let (mut getter, last) = (Function::new([]), segment.functions.len() as u32 - 1);
    let mut code = getter.instructions();
    for _ in &segment.functions {
        code.block(BlockType::Empty);
    }
    code.local_get(0).br_table(0..last, last);
    for function in &segment.functions {
        code.end().ref_func(*function).return_();
    }
    code.end();
    let signature = getter_type(library);
    library.function(signature, &getter)
}

fn add_stubs(
    owner: &mut Additions,
    library: &Module,
    segment: &Segment,
    first_slot: u32,
    getter_slot: u32,
) -> Option<()> {
    let (mut fill, first_slot) = (Function::new([]), first_slot.cast_signed());
    let mut code = fill.instructions();
    code.local_get(0).local_get(0).i32_const(first_slot).i32_sub();
    code.i32_const(getter_slot.cast_signed()).call_indirect(0, getter_type(owner)).table_set(0).end();
    let signature = owner.signature(&[ValType::I32], &[]);
    let fill = owner.function(signature, &fill);

    let mut stubs = Vec::new();
    for (slot, function) in (first_slot..).zip(&segment.functions) {
        let (parameters, results) = library.signature_of(*function)?;
        let (mut stub, signature) = (Function::new([]), owner.signature(parameters, results));
        let mut code = stub.instructions();
        code.i32_const(slot).call(fill);
        for parameter in 0..parameters.len() as u32 {
            code.local_get(parameter);
        }
        code.i32_const(slot).call_indirect(0, signature).end();
        stubs.push(owner.function(signature, &stub));
    }
    owner.elements.active(None, &ConstExpr::i32_const(first_slot), Elements::Functions(stubs.into()));
    Some(())
}

/// The id and contents of each section of a module or component.
type Sections<'a> = Vec<(u8, Cow<'a, [u8]>)>;

fn sections(wasm: &[u8]) -> Option<Sections<'_>> {
    let (mut reader, mut sections) = (wasmparser::BinaryReader::new(wasm.get(8..)?, 0), Vec::new());
    while !reader.eof() {
        let (id, size) = (reader.read_u8().ok()?, reader.read_var_u32().ok()?);
        sections.push((id, reader.read_bytes(size as usize).ok()?.into()));
    }
    Some(sections)
}
