//! Compiles the standard skills, and writes the table that `src/lib.rs` includes.

mod guests;

use std::path::Path;

/// The schemas are taken here, natively, so that listing the skills compiles none of them.
macro_rules! with_schemas {
    ($($name:ident),*) => {
        [$((stringify!($name), skillcell_sdk::export::schemas(skillcell_standard_guests::$name::run))),*]
    };
}

fn main() -> std::io::Result<()> {
    for input in ["standard", "guests.rs", "../guest-sdk/rust/src", "../wit"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let (built, here) = (guests::build("skillcell-standard-guests"), std::env::current_dir()?);
    let skills = with_schemas!(
        csv_summary,
        date_format,
        http_get,
        json_query,
        list_files,
        read_file,
        read_file_stats,
        regex_match,
        search_files,
        write_file
    );
    let rust = skills.map(|(name, schemas)| {
        let (manifest, wasm) = (here.join(format!("standard/manifests/{name}.yaml")), built.join(format!("{name}.wasm")));
        format!("Bundled {{ name: {name:?}, manifest: include_str!({manifest:?}), component: Some((include_bytes!({wasm:?}), {schemas:?})) }},")
    });
    let others = [("python", "run_python"), ("python", "sql_query"), ("standard/manifests", "folder_report")]
        .map(|(folder, name)| {
            format!(
                "Bundled {{ name: {name:?}, manifest: include_str!({:?}), component: None }},",
                here.join(format!("{folder}/{name}.yaml"))
            )
        });
    let table = Path::new(&std::env::var_os("OUT_DIR").unwrap_or_default()).join("skills.rs");
    std::fs::write(table, format!("&[{}{}]", rust.concat(), others.concat()))
}
