//! Writes the table of the console's files.

use std::path::Path;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=console");
    let mut entries = Vec::new();
    for entry in std::env::current_dir()?.join("console").read_dir()? {
        let path = entry?.path();
        let kind = match path.extension().and_then(|extension| extension.to_str()) {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css",
            Some("js") => "text/javascript",
            Some("svg") => "image/svg+xml",
            _ => continue,
        };
        entries
            .push(format!("({:?}, {kind:?}, include_str!({path:?})),", path.file_name().unwrap_or_default()));
    }
    entries.sort();
    std::fs::write(
        Path::new(&std::env::var_os("OUT_DIR").unwrap_or_default()).join("console.rs"),
        format!("&[{}]", entries.concat()),
    )
}
