//! Does whatever a test asks, well-behaved or not. It is also the Rust guest of the SDKs' shared suite.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::io::{Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use skillcell_sdk::bindings::wasi::http::types::{Fields, OutgoingRequest};
use skillcell_sdk::prelude::*;

mod chance {
    wit_bindgen::generate!({
    inline: "package tests:chance; world chance { import wasi:random/random@0.2.0; }
                package wasi:random@0.2.0 { interface random { get-random-bytes: func(len: u64) -> list<u8>; get-random-u64: func() -> u64; } }",
    generate_all,
    });
}

static CALLS: AtomicU32 = AtomicU32::new(0);

skill!(probe);
fn probe(input: Value) -> Result<Value> {
    let text = |key: &str| input[key].as_str().unwrap_or_default();
    let (path, count) = (text("path"), input["count"].as_u64().unwrap_or(u64::MAX));
    match text("op") {
        "echo" => return Ok(json!({"value": input["value"]})),
        "input" => return Ok(input),
        "return" => return Ok(input["value"].clone()),
        "raise" => panic!("boom"),
        "refuse" => {
            let code = input["code"].as_str().unwrap_or("BUSI_REFUSED");
            return Err(Error::new(code, "no").with_details(json!({"why": "test"})));
        }
        "log" => {
            log::info!("noted");
            print!("printed");
            skillcell_sdk::progress(1.0, Some(2.0), "half");
        }
        "progress" => {
            skillcell_sdk::progress(input["done"].as_f64().unwrap_or(0.0), input["total"].as_f64(), "")
        }
        "greet" => {
            return Ok(json!({"content": [{"type": "text", "text": format!("Hello, {}!", text("name"))}]}));
        }
        "print" => (0..count).for_each(|_| print!("{}", text("text"))),
        "print_and_raise" => {
            (0..count).for_each(|_| eprintln!("{}", text("text")));
            panic!("the last words");
        }
        "call" => {
            return Ok(json!({"output": skillcell_sdk::call::<Value>(text("skill"), &input["input"])?}));
        }
        "call_again" => return skillcell_sdk::call(text("skill"), &input),
        "flaky" => {
            let attempt = skillcell_sdk::restore::<u64>()?.unwrap_or(0) + 1;
            skillcell_sdk::checkpoint(&attempt)?;
            return if attempt < count {
                Err(Error::new("INFRA_UNAVAILABLE", "not yet"))
            } else {
                Ok(json!(attempt))
            };
        }
        "random" => return Ok(json!({"value": RandomState::new().hash_one(0) >> 12})),
        "world" => {
            let (start, now) = (std::time::Instant::now(), std::time::UNIX_EPOCH.elapsed()?);
            let drawn = chance::wasi::random::random::get_random_u64() >> 12;
            return Ok(json!([
                now.as_nanos() as u64,
                start.elapsed().as_nanos() as u64,
                drawn,
                RandomState::new().hash_one(0) >> 12,
                probe(input["step"].clone())?
            ]));
        }
        "spin" => (0..count).for_each(|turn| _ = black_box(turn)),
        "spin_in_host" => {
            let noise = "é".repeat(4 << 20);
            loop {
                skillcell_sdk::progress(0.0, None, &noise);
            }
        }
        "recurse" => return Ok(json!(recurse(0))),
        "hog" => (0..count).for_each(|_| std::mem::forget(black_box(vec![1u8; 1 << 20]))),
        "sleep" => std::thread::sleep(Duration::from_millis(input["ms"].as_u64().unwrap_or(3_600_000))),
        "flood" => return Ok(json!({"value": "x".repeat(17 << 20)})),
        "remember" => {
            let found = fs::read_to_string("/tmp/note").ok();
            fs::write("/tmp/note", "seen")?;
            return Ok(json!({"calls": CALLS.fetch_add(1, Ordering::Relaxed), "note": found}));
        }
        "surroundings" => {
            return Ok(
                json!({"env": std::env::vars().collect::<Vec<_>>(), "args": std::env::args().collect::<Vec<_>>()}),
            );
        }
        "steps" => {
            for step in input["steps"].as_array().into_iter().flatten() {
                probe(step.clone())?;
            }
        }
        "cope" => return Ok(json!({"failed": probe(input["step"].clone()).is_err()})),

        "read" => return Ok(json!({"text": fs::read_to_string(path)?})),
        "write" => fs::write(path, text("text"))?,
        "append" => {
            File::options().append(true).create(true).open(path)?.write_all(text("text").as_bytes())?
        }
        "mkdir" => fs::create_dir_all(path)?,
        "remove" => fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))?,
        "rename" => fs::rename(path, text("to"))?,
        "link" => fs::hard_link(path, text("to"))?,
        #[allow(deprecated, reason = "its successor is not stable on WASI")]
        "symlink" => fs::soft_link(path, text("to"))?,
        "touch" => File::open(path)?.set_modified(std::time::UNIX_EPOCH)?,
        "fill" => {
            let (mut file, block) =
                (File::create(input["path"].as_str().unwrap_or("/tmp/fill"))?, vec![0; 1 << 20]);
            (0..count).try_for_each(|_| file.write_all(&block))?;
        }
        "stretch" => File::create(path)?.set_len(count)?,
        "write_far" => {
            let mut file = File::create(path)?;
            file.seek(SeekFrom::Start(count))?;
            file.write_all(b"x")?;
        }
        "scatter" => (0..count).try_for_each(|index| fs::write(format!("{path}/{index}"), ""))?,
        "nest" => {
            // Each turn moves the whole tree one level down, so no path is ever long.
            fs::create_dir("/tmp/tree")?;
            for _ in 0..count {
                fs::create_dir("/tmp/outer")?;
                fs::rename("/tmp/tree", "/tmp/outer/d")?;
                fs::rename("/tmp/outer", "/tmp/tree")?;
            }
        }
        "hold_files" => drop((0..count).map(|_| File::create("/tmp/held")).collect::<Result<Vec<_>, _>>()?),

        "fetch" => {
            let mut request =
                skillcell_sdk::http::request(input["method"].as_str().unwrap_or("GET"), text("url"));
            for (name, value) in input["headers"].as_object().into_iter().flatten() {
                request = request.header(name, value.as_str().unwrap_or_default());
            }
            let response = request.body(text("body")).send()?;
            let (status, echo) = (response.status, response.header("x-echo").map(str::to_owned));
            log::debug!("x-echo: {echo:?}");
            return Ok(json!({"status": status, "body": response.text()?}));
        }
        "long_request" => {
            let (request, long) = (OutgoingRequest::new(Fields::new()), "a".repeat(count as usize));
            return Ok(json!([
                request.set_authority(Some(&long)).is_ok(),
                request.set_path_with_query(Some(&format!("/#{long}"))).is_ok()
            ]));
        }
        "connect" => drop(std::net::TcpStream::connect(text("address"))?),
        "listen" => drop(std::net::UdpSocket::bind("127.0.0.1:0")?),
        other => return Err(Error::invalid_input(format_args!("no such op: {other}"))),
    }
    Ok(json!({}))
}

#[allow(unconditional_recursion, reason = "that is its purpose")]
fn recurse(depth: u64) -> u64 {
    black_box(recurse(black_box(depth + 1))) + 1
}
