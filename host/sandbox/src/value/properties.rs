//! Every value of every type survives a trip through JSON text, and fits its type's schema.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use wasmtime::component::Val;

use super::Type;
use super::to_json::json;

fn names(count: usize) -> Vec<String> {
    ["some", "ok", "a-b", "none"][..count].iter().map(|name| name.to_string()).collect()
}

fn any_type() -> impl Strategy<Value = Type> {
    use Type::{Bool, Char, F32, F64, S8, S16, S32, S64, U8, U16, U32, U64};
    let mut leaves = vec![Bool, U8, U16, U32, U64, S8, S16, S32, S64, F32, F64, Char, Type::String];
    leaves.extend([Type::Enum(names(3)), Type::Flags(names(4))]);
    select(leaves).prop_recursive(4, 24, 4, |inner| {
        let optional = || proptest::option::of(inner.clone());
        prop_oneof![
            inner.clone().prop_map(|item| Type::List(item.into())),
            inner.clone().prop_map(|item| Type::Option(item.into())),
            vec(inner.clone(), 1..4).prop_map(Type::Tuple),
            vec(inner.clone(), 1..4)
                .prop_map(|types| Type::Record(names(4).into_iter().zip(types).collect())),
            vec(optional(), 1..4).prop_map(|types| Type::Variant(names(4).into_iter().zip(types).collect())),
            (optional(), optional()).prop_map(|(ok, err)| Type::Result(ok.map(Box::new), err.map(Box::new))),
        ]
    })
}

fn payload(ty: Option<&Type>) -> BoxedStrategy<Option<Box<Val>>> {
    ty.map_or(Just(None).boxed(), |ty| value_of(ty).prop_map(|value| Some(value.into())).boxed())
}

fn value_of(ty: &Type) -> BoxedStrategy<Val> {
    match ty.clone() {
        Type::Bool => any::<bool>().prop_map(Val::Bool).boxed(),
        Type::U8 => any::<u8>().prop_map(Val::U8).boxed(),
        Type::U16 => any::<u16>().prop_map(Val::U16).boxed(),
        Type::U32 => any::<u32>().prop_map(Val::U32).boxed(),
        Type::U64 => prop_oneof![any::<u64>(), Just(u64::MAX)].prop_map(Val::U64).boxed(),
        Type::S8 => any::<i8>().prop_map(Val::S8).boxed(),
        Type::S16 => any::<i16>().prop_map(Val::S16).boxed(),
        Type::S32 => any::<i32>().prop_map(Val::S32).boxed(),
        Type::S64 => prop_oneof![any::<i64>(), Just(i64::MIN)].prop_map(Val::S64).boxed(),
        Type::F32 => proptest::num::f32::ANY.prop_map(Val::Float32).boxed(),
        Type::F64 => proptest::num::f64::ANY.prop_map(Val::Float64).boxed(),
        Type::Char => any::<char>().prop_map(Val::Char).boxed(),
        Type::String => any::<String>().prop_map(Val::String).boxed(),
        Type::List(item) => vec(value_of(&item), 0..3).prop_map(Val::List).boxed(),
        Type::Tuple(types) => types.iter().map(value_of).collect::<Vec<_>>().prop_map(Val::Tuple).boxed(),
        Type::Record(fields) => {
            let fields: Vec<_> = fields.into_iter().map(|(name, ty)| (Just(name), value_of(&ty))).collect();
            fields.prop_map(Val::Record).boxed()
        }
        Type::Variant(cases) => select(cases)
            .prop_flat_map(|(name, ty)| (Just(name), payload(ty.as_ref())))
            .prop_map(|(name, value)| Val::Variant(name, value))
            .boxed(),
        Type::Enum(cases) => select(cases).prop_map(Val::Enum).boxed(),
        Type::Flags(flags) => subsequence(flags, 0..=4).prop_map(Val::Flags).boxed(),
        Type::Option(item) => prop_oneof![payload(None), payload(Some(&item))].prop_map(Val::Option).boxed(),
        Type::Result(ok, err) => {
            prop_oneof![payload(ok.as_deref()).prop_map(Ok), payload(err.as_deref()).prop_map(Err)]
                .prop_map(Val::Result)
                .boxed()
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn values_survive_json((ty, value) in any_type().prop_flat_map(|ty| (Just(ty.clone()), value_of(&ty)))) {
        let parsed = serde_json::from_str(&json(value.clone()).to_string()).unwrap();
        prop_assert!(jsonschema::is_valid(&ty.schema(), &parsed), "{parsed} does not fit {}", ty.schema());
        prop_assert_eq!(ty.val(&parsed), Some(value));
    }
}

#[test]
fn numbers_that_do_not_fit_are_refused() {
    for (ty, text) in
        [(Type::U8, "256"), (Type::U64, "-1"), (Type::S64, "1e18"), (Type::S32, "1.5"), (Type::F32, "1e39")]
    {
        assert_eq!(ty.val(&text.parse().unwrap()), None, "{text} as {ty:?}");
    }
}
