//! What tracing costs, that it loses nothing, and how soon a trace is found.

use std::time::Instant;

use skillcell::{Home, NativeSkill};

use crate::peers::{rate, start};
use crate::support::*;
use crate::timing::Times;

const ROUNDS: u32 = 5;
const CALLS: usize = 100_000;
const STORED: usize = 1_000_000;

pub async fn run() {
    let sites = [Site::new(), Site::new(), Site::new()];
    sites[0].config("traces: {enabled: false}");
    let serve = |site: &Site| {
        start(&mut site.bare("word_count", "word_count").command(&[
            "mcp",
            "--no-standard-skills",
            "--skills",
            "skills",
        ]))
    };
    let [mut off, mut on, (mut counted, call)] = sites.each_ref().map(serve);
    let (without, with) =
        (0..ROUNDS).fold((0.0, 0.0), |(without, with), _| (without + rate(&mut off), with + rate(&mut on)));
    let rounds = f64::from(ROUNDS);
    println!(
        "\nMCP serves {:.0} calls a second without tracing and {:.0} with it, so it costs {:.0}%.",
        without / rounds,
        with / rounds,
        100.0 - 100.0 * with / without
    );

    // One call has been made already.
    for batch in (1..CALLS).collect::<Vec<_>>().chunks(16) {
        batch.iter().for_each(|_| _ = counted.send("tools/call", call.clone()));
        batch.iter().for_each(|_| drop(counted.receive()));
    }
    drop(counted.process.0.stdin.take());
    counted.process.0.wait().unwrap();
    println!(
        "{CALLS} calls and a clean stop leave {} spans.",
        sites[2].run(&["trace", "export"]).exits(0).out.lines().count()
    );

    let (site, echo) = (Site::new(), NativeSkill::new("echo", "Echoes.", async |input: Value, _| Ok(input)));
    let open = || site.builder().home(Home::at(site.path("home"))).native(echo.clone()).build();
    let (host, started, mut ids) = (open().await.unwrap(), Instant::now(), Vec::new());
    for number in 0..STORED {
        let id = host.request(Request::new("echo", json!({"text": "a b c"}))).await.trace_id;
        ids.extend((number % 1000 == 0).then_some(id));
    }
    host.shutdown(Default::default()).await;
    let (writing, size) = (started.elapsed(), site.path("home/traces.db").metadata().unwrap().len() >> 20);
    let (host, mut library, mut command) = (open().await.unwrap(), Times::default(), Times::default());
    for (number, id) in ids.iter().enumerate() {
        let started = Instant::now();
        assert_eq!(host.trace(id, None).await.unwrap().len(), 1);
        library.push(started.elapsed());
        if number % 20 == 0 {
            let started = Instant::now();
            site.run(&["trace", "show", id]).exits(0);
            command.push(started.elapsed());
        }
    }
    println!(
        "{STORED} spans are stored in {writing:.1?}, and take {size} MB. Finding one takes {:.2} ms at p99, and the whole of `trace show` {:.1} ms at the median.",
        library.percentile(0.99) / 1000.0,
        command.median() / 1000.0
    );
}
