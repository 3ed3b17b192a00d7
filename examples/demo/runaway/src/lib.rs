use skillcell_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Resource {
    Cpu,
    Memory,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    waste: Resource,
}

skill!(runaway);
fn runaway(input: Input) -> Result<()> {
    let mut hoard = Vec::new();
    loop {
        if let Resource::Memory = std::hint::black_box(&input.waste) {
            hoard.push(std::hint::black_box(vec![1u8; 1 << 20]));
        }
    }
}
