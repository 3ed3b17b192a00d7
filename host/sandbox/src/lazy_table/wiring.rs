//! Follows a component's instances and aliases, to learn which slots of which table each library fills.

use wasmparser::{
    ComponentAlias, ComponentExternalKind, ComponentOuterAliasKind, ComponentTypeRef, ExternalKind, Instance,
    Parser, Payload,
};

use super::module::{Item, Module, Offset, Segment, all};

/// A component section's id.
pub(super) const CORE_MODULE: u8 = wasm_encoder::ComponentSectionId::CoreModule as u8;
/// Real components take two steps. A malformed one may go in circles.
const MAX_HOPS: usize = 16;
/// Keeps the searches here quick. Python has about 20 modules and 10 segments.
const MAX_PARTS: usize = 500;

/// The outermost component's own index spaces. A nested one can't be given a table.
#[derive(Default)]
pub(super) struct Wiring<'a> {
    pub modules: Vec<Module<'a>>,
    instances: Vec<Instance<'a>>,
    /// Each is an instance's export.
    tables: Vec<(u32, &'a str)>,
    globals: Vec<(u32, &'a str)>,
}

pub(super) struct Fill<'a> {
    pub segment: &'a Segment<'a>,
    pub first_slot: u32,
}

impl<'a> Wiring<'a> {
    /// None if a module comes from elsewhere or goes elsewhere, as it can't be followed there.
    pub fn read(component: &'a [u8]) -> Option<Self> {
        let (mut wiring, mut depth) = (Self::default(), 0);
        for payload in Parser::new(0).parse_all(component) {
            let is_plain = match payload.ok()? {
                Payload::Version { .. } => {
                    depth += 1;
                    true
                }
                Payload::End(_) => {
                    depth -= 1;
                    true
                }
                Payload::ModuleSection { unchecked_range, .. } if depth == 1 => {
                    wiring.modules.push(Module::read(component.get(unchecked_range)?)?);
                    true
                }
                Payload::InstanceSection(instances) if depth == 1 => {
                    wiring.instances.extend(all(instances)?);
                    true
                }
                Payload::ComponentAliasSection(aliases) => {
                    all(aliases)?.into_iter().all(|alias| wiring.note(alias, depth))
                }
                Payload::ComponentImportSection(imports) => {
                    all(imports)?.iter().all(|import| !matches!(import.ty, ComponentTypeRef::Module(_)))
                }
                Payload::ComponentExportSection(exports) => {
                    all(exports)?.iter().all(|export| export.kind != ComponentExternalKind::Module)
                }
                _ => true,
            };
            is_plain.then_some(())?;
        }
        let segments = wiring.modules.iter().map(|module| module.segments.len());
        (wiring.modules.len() + wiring.instances.len() + segments.sum::<usize>() <= MAX_PARTS)
            .then_some(wiring)
    }

    /// False for an alias of a module.
    fn note(&mut self, alias: ComponentAlias<'a>, depth: usize) -> bool {
        match alias {
            ComponentAlias::CoreInstanceExport { kind, instance_index, name } if depth == 1 => match kind {
                ExternalKind::Table => self.tables.push((instance_index, name)),
                ExternalKind::Global => self.globals.push((instance_index, name)),
                _ => {}
            },
            ComponentAlias::InstanceExport { kind: ComponentExternalKind::Module, .. }
            | ComponentAlias::Outer { kind: ComponentOuterAliasKind::CoreModule, .. } => return false,
            _ => {}
        }
        true
    }

    /// The first module that defines one plain table and leaves it to others to fill, that table's size, and what
    /// they write. None unless every such write is known, in bounds and apart from the rest.
    pub fn shared_table(&self) -> Option<(usize, u32, Vec<Fill<'_>>)> {
        let (owner, size) =
            self.modules.iter().enumerate().find_map(|(index, module)| match module.tables[..] {
                [Item::Defined(Some(size))] if module.segments.is_empty() => Some((index, size)),
                _ => None,
            })?;
        let (mut fills, mut is_used) = (Vec::new(), vec![false; self.modules.len()]);
        for (instance, made) in (0..).zip(&self.instances) {
            let Instance::Instantiate { module_index, .. } = made else { continue };
            let module = self.modules.get(*module_index as usize)?;
            if std::mem::replace(&mut is_used[*module_index as usize], true) {
                return None;
            }
            for segment in module.segments.iter().filter(|segment| !segment.functions.is_empty()) {
                if self.follow(instance, ExternalKind::Table, segment.table, MAX_HOPS)?.0 != owner {
                    continue;
                }
                let first_slot = match segment.offset {
                    Offset::Constant(slot) => slot,
                    Offset::Global(index) => {
                        self.follow(instance, ExternalKind::Global, index, MAX_HOPS)?.1?
                    }
                };
                fills.push(Fill { segment, first_slot });
            }
        }
        fills.sort_by_key(|fill| fill.first_slot);
        let end = fills.iter().try_fold(0, |end, fill| {
            (fill.first_slot >= end)
                .then(|| fill.first_slot.checked_add(fill.segment.functions.len() as u32))?
        })?;
        (end <= size).then_some((owner, size, fills))
    }

    /// The module that defines an instance's table or global, and its size or value.
    fn follow(
        &self,
        instance: u32,
        kind: ExternalKind,
        index: u32,
        hops: usize,
    ) -> Option<(usize, Option<u32>)> {
        let Instance::Instantiate { module_index, args } = self.instances.get(instance as usize)? else {
            return None;
        };
        let module = self.modules.get(*module_index as usize)?;
        match if kind == ExternalKind::Table { &module.tables } else { &module.globals }
            .get(index as usize)?
        {
            Item::Defined(number) => Some((*module_index as usize, *number)),
            Item::Imported { instance, name } => {
                self.export(args.iter().find(|argument| argument.name == *instance)?.index, kind, name, hops)
            }
        }
    }

    fn export(
        &self,
        instance: u32,
        kind: ExternalKind,
        name: &str,
        hops: usize,
    ) -> Option<(usize, Option<u32>)> {
        let hops = hops.checked_sub(1)?;
        let find = |exports: &[wasmparser::Export]| {
            exports
                .iter()
                .find(|export| export.kind == kind && export.name == name)
                .map(|export| export.index)
        };
        match self.instances.get(instance as usize)? {
            Instance::Instantiate { module_index, .. } => {
                self.follow(instance, kind, find(&self.modules.get(*module_index as usize)?.exports)?, hops)
            }
            Instance::FromExports(exports) => {
                let aliases = if kind == ExternalKind::Table { &self.tables } else { &self.globals };
                let (instance, name) = aliases.get(find(exports)? as usize)?;
                self.export(*instance, kind, name, hops)
            }
        }
    }
}
