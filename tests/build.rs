//! Compiles the Rust guests of the tests.

#[path = "../skills/guests.rs"]
mod guests;

fn main() {
    for input in ["guests/rust", "../guest-sdk/rust/src", "../wit"] {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rustc-env=GUESTS={}", guests::build("skillcell-test-programs").display());
}
