//! A component with typed exports that knows nothing of Skillcell.

#![cfg(target_arch = "wasm32")]

wit_bindgen::generate!({ path: "wit", generate_all });

use exports::test::typed::shapes::{self, Everything};

struct Typed;

impl Guest for Typed {
    fn setting(key: String) -> Option<String> {
        wasi::config::store::get(&key).unwrap()
    }
}

impl shapes::GuestCounter for Typed {
    fn new() -> Self {
        Self
    }
}

impl shapes::Guest for Typed {
    type Counter = Self;

    fn echo(value: Everything) -> Everything {
        value
    }

    fn divide(a: i32, b: i32) -> Result<i32, String> {
        a.checked_div(b).ok_or("division by zero".into())
    }
}

export!(Typed);
