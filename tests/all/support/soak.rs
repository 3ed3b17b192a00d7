//! Mixed calls, good and bad, during reloads. The tests make a few thousand, and the benchmark a million.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use skillcell::CancellationToken;

use super::*;

const CALLERS: u64 = 32;
const LIMITS: &str = "constraints: {quota: {fuel: 3000000, input_kb: 64, memory_kb: 8192}}";

pub async fn host(site: &Site) -> Host {
    let step = "{id: a, skill: probe, for_each: [1, 2], input: {op: return, value: '{{ input.value }}'}}";
    site.probe("probe", LIMITS).workflow("flow", &[step], "").config("traces: {max_mb: 64}");
    site.builder().home(skillcell::Home::at(site.path("home"))).build().await.unwrap()
}

async fn one(host: &Host, number: u64) {
    let mut random = fastrand::Rng::with_seed(number);
    let probe = |input| host.request(Request::new("probe", input));
    let fails = async |input, code| _ = probe(input).await.fails(code);
    match random.u32(..200) {
        0 => fails(json!({"op": "spin"}), code::FUEL_EXHAUSTED).await,
        1 => fails(json!({"op": "stretch", "text": "x".repeat(100_000)}), code::INVALID_INPUT).await,
        2 => assert!(probe(json!({"op": "hog"})).await.error.is_some()),
        3..6 => fails(json!({"op": "raise"}), code::CRASHED).await,
        6..9 => assert_eq!(probe(json!({"op": "remember"})).await.ok(), &json!({"calls": 0, "note": null})),
        9..12 => {
            assert_eq!(call(host, "flow", json!({"value": number})).await.ok(), &json!([number, number]))
        }
        // Cancelled by its token or dropped, while it computes or while it waits with a file in /tmp.
        12..18 => {
            let waits = json!({"op": "steps", "steps": [{"op": "write", "path": "/tmp/a", "text": "a"}, {"op": "sleep"}]});
            let mut request =
                Request::new("probe", if random.bool() { waits } else { json!({"op": "spin"}) });
            let cancel = request.cancel.insert(CancellationToken::new()).clone();
            let mut running = std::pin::pin!(host.request(request));
            if tokio::time::timeout(Duration::from_micros(random.u64(..2000)), &mut running).await.is_err()
                && random.bool()
            {
                cancel.cancel();
                assert!(running.await.error.is_some());
            }
        }
        _ => assert_eq!(probe(json!({"op": "return", "value": number})).await.ok(), number),
    }
}

/// Makes the calls with these numbers, and checks that each gets its own result. Returns the number of reloads.
pub async fn calls(site: &Site, host: &Host, numbers: std::ops::Range<u64>) -> u64 {
    let (next, mut reloads) = (Arc::new(AtomicU64::new(numbers.start)), 0);
    let callers = (0..CALLERS).map(|_| {
        let (host, next) = (host.clone(), next.clone());
        tokio::spawn(async move {
            while let Some(number) = Some(next.fetch_add(1, Relaxed)).filter(|number| *number < numbers.end) {
                one(&host, number).await;
                tokio::task::coop::consume_budget().await;
            }
        })
    });
    let reloading = async {
        loop {
            site.manifest("probe", format!("{LIMITS}\ntags: [t{reloads}]"));
            host.reload().await;
            reloads += 1;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        ended = futures_util::future::try_join_all(callers) => drop(ended.unwrap()),
        () = reloading => {}
    }
    reloads
}
