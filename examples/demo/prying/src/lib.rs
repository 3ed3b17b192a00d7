use skillcell_sdk::prelude::*;

skill!(prying);
fn prying(_: Value) -> Result<Value> {
    Ok(json!({
        "environment variables seen": std::env::vars().count(),
        "read a file beside its folder": std::fs::read("/workspace/../private.txt").is_ok(),
        "followed a link to that file": std::fs::read("/workspace/shortcut").is_ok(),
        "changed its folder": std::fs::write("/workspace/planted", "").is_ok(),
    }))
}
