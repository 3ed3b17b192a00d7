//! A WASI command that knows nothing of Skillcell.

fn main() {
    let input: serde_json::Value = serde_json::from_reader(std::io::stdin()).unwrap();
    eprintln!("started");
    match input["op"].as_str() {
        Some("text") => println!("plain words"),
        Some("flood") => loop {
            println!("{:4000}", 1);
        },
        Some("fail") => {
            eprintln!("it went wrong");
            std::process::exit(2);
        }
        _ => println!("{}", serde_json::json!({"got": input, "args": std::env::args().collect::<Vec<_>>()})),
    }
}
