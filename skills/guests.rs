//! For build scripts: compiles a workspace package's `cdylib` examples and programs to components.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const TARGET: &str = "wasm32-wasip2";

fn install_target() {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let printed = Command::new(rustc)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()
        .expect("rustc runs");
    if !PathBuf::from(String::from_utf8_lossy(&printed.stdout).trim()).exists() {
        println!("cargo::warning=running `rustup target add {TARGET}`");
        let added = Command::new("rustup").args(["target", "add", TARGET]).status();
        assert!(added.is_ok_and(|status| status.success()), "Skillcell needs Rust's {TARGET} target");
    }
}

/// Returns the folder that holds `NAME.wasm` for each example.
pub fn build(package: &str) -> PathBuf {
    install_target();
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. One folder for every profile builds the guests once.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let target_dir = out.ancestors().nth(4).expect("OUT_DIR is inside the target folder").join("guests");
    let status = Command::new(env::var_os("CARGO").expect("cargo sets it"))
        .args([
            "build",
            "--quiet",
            "--examples",
            "--profile",
            "guest",
            "--target",
            TARGET,
            "--package",
            package,
        ])
        .arg("--target-dir")
        .arg(&target_dir)
        // The outer build's flags are for the host, and its wrapper may be clippy.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status();
    assert!(status.expect("cargo runs").success(), "{package} did not build");
    target_dir.join(TARGET).join("guest/examples")
}
