//! Lists the SDKs, `wit/` and the Python interpreter's source, for `src/carried.rs` to include.

use std::path::Path;

fn main() -> std::io::Result<()> {
    let root = std::env::current_dir()?.join("../..").canonicalize()?;
    let mut table = String::new();
    for folder in ["guest-sdk", "wit", "skills/python"].map(|folder| root.join(folder)) {
        println!("cargo::rerun-if-changed={}", folder.display());
        let is_source = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            !name.starts_with('.') && !["node_modules", "__pycache__", "target"].contains(&&*name)
        };
        for entry in walkdir::WalkDir::new(folder)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_source)
        {
            let path = entry?.into_path();
            if path.is_file() {
                table +=
                    &format!("({:?}, include_str!({path:?})),", path.strip_prefix(&root).unwrap_or(&path));
            }
        }
    }
    std::fs::write(
        Path::new(&std::env::var_os("OUT_DIR").unwrap_or_default()).join("carried.rs"),
        format!("&[{table}]"),
    )
}
