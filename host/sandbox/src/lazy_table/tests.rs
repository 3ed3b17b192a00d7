use proptest::prelude::*;
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Store};

use super::with_lazy_table;

const SLOTS: u32 = 1_200;

/// A library whose function `n`, in slot `5 + n`, adds `n` to its argument. `extra` goes in the library.
fn component(extra: &str) -> Vec<u8> {
    let add = |n| format!("(func (type $t) (i32.add (local.get 0) (i32.const {n})))");
    let functions: String = (0..SLOTS).map(add).collect();
    let indices: String = (0..SLOTS).map(|n| format!(" {n}")).collect();
    let text = format!(
        r#"(component
          (core module $owner (table (export "table") 1210 funcref) (global (export "base") i32 (i32.const 5)))
          (core module $library
            (type $t (func (param i32) (result i32)))
            (import "env" "t" (table 0 funcref))
            (import "env" "b" (global i32))
            {functions}
            (elem (global.get 0) func {indices})
            {extra}
            (func (export "call") (type $t) (call_indirect (type $t) (i32.const 7) (local.get 0))))
          (core instance $o (instantiate $owner))
          (core instance $l (instantiate $library
            (with "env" (instance (export "t" (table $o "table")) (export "b" (global $o "base"))))))
          (func (export "call") (param "slot" u32) (result u32) (canon lift (core func $l "call"))))"#
    );
    wat::parse_str(text).unwrap()
}

#[test]
fn every_slot_answers_or_traps_as_it_did() {
    let (engine, original) = (Engine::default(), component("(elem (i32.const 1) func 9)"));
    let answers = |wasm: &[u8]| {
        let component = Component::new(&engine, wasm).unwrap();
        let call_twice = |slot: u32| {
            let mut store = Store::new(&engine, ());
            let instance = Linker::new(&engine).instantiate(&mut store, &component).unwrap();
            let call = instance.get_typed_func::<(u32,), (u32,)>(&mut store, "call").unwrap();
            [(); 2].map(|()| call.call(&mut store, (slot,)).ok())
        };
        (0..10).chain(1_200..1_215).map(call_twice).collect::<Vec<_>>()
    };
    let expected = answers(&original);
    assert_eq!((expected[0], expected[1], expected[6]), ([None; 2], [Some((16,)); 2], [Some((8,)); 2]));
    assert_eq!(answers(&with_lazy_table(&original).unwrap()), expected);
}

#[test]
fn a_component_that_could_tell_is_left_alone() {
    for extra in [
        "(func (result i32) (table.size))",
        "(func (result i32) (ref.is_null (table.get (i32.const 1))))",
        "(elem (i32.const 100) func 0)",
        "(elem (i32.const 1210) func 0)",
        "(elem func 0)",
        "(type (func (param i32) (result funcref)))",
    ] {
        assert!(with_lazy_table(&component(extra)).is_none(), "{extra}");
    }
}

#[test]
fn a_damaged_component_causes_no_panic_and_a_valid_one_stays_valid() {
    let (original, is_valid) = (component(""), |wasm: &[u8]| wasmparser::validate(wasm).is_ok());
    // The middle is the functions; the ends are the wiring.
    let place = prop_oneof![0..200usize, original.len() - 300..original.len(), 0..original.len()];
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest!(ProptestConfig { rng_seed, ..Default::default() }, |(at in place, byte: u8)| {
        let mut wasm = original.clone();
        wasm[at] = byte;
        if let Some(rewritten) = with_lazy_table(&wasm) {
            prop_assert!(is_valid(&rewritten) || !is_valid(&wasm));
        }
    });
}
