//! A native skill that calls a sandboxed one. Run it with `cargo run --example embed`.

use skillcell::{Call, Host, NativeSkill, json};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Document {
    path: String,
}

async fn reading_time(document: Document, call: Call) -> Result<String, skillcell::Error> {
    let stats = call.call("read_file_stats", json!({"path": document.path})).await?;
    Ok(format!("{:.1} minutes", stats["words"].as_f64().unwrap_or(0.0) / 200.0))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let native = NativeSkill::new("reading_time", "Use to say how long a file takes to read.", reading_time)
        .manifest("permissions: {skills: [read_file_stats]}");
    let builder = Host::builder().bundled(skillcell_standard::SKILLS).native(native);
    let host = builder.grant_dir("workspace", ".").build().await?;
    println!("{}", host.call("reading_time", json!({"path": "README.md"})).await?);
    Ok(())
}
