//! What the graph engine adds to its steps, and the model calls that a plan saves.

use std::time::Duration;

use skillcell_agent::{Agent, ProviderModel, Selector};

use crate::support::model::{calling, model, results, saying};
use crate::support::*;
use crate::timing::Times;

const STEPS: usize = 20;
const ROUND: Duration = Duration::from_millis(100);

pub async fn run() {
    let site = Site::new();
    let chain = (0..STEPS).map(|step| {
        let value = step.checked_sub(1).map_or("input".into(), |before| format!("output.s{before}"));
        format!("{{id: s{step}, skill: probe, input: {{op: echo, value: '{{{{ {value}.value }}}}'}}}}")
    });
    let chain = Vec::from_iter(chain);
    site.probe("probe", "").workflow("chain", &Vec::from_iter(chain.iter().map(String::as_str)), "");
    let host = site
        .workflow(
            "fan",
            &["{id: each, skill: probe, for_each: '{{ input }}', input: {op: echo, value: '{{ item }}'}}"],
            "",
        )
        .host()
        .await;

    let [mut direct, mut chained, mut small, mut large] = std::array::from_fn(|_| Times::default());
    let call = async |skill, input: &Value| drop(host.call(skill, input.clone()).await.unwrap());
    let (input, few, many) =
        (json!({"op": "echo", "value": 1}), Value::from_iter(0..1000), Value::from_iter(0..10_000));
    call("chain", &input).await;
    for _ in 0..10 {
        direct.add(ROUND, async || call("probe", &input).await).await;
        chained.add(ROUND, async || call("chain", &input).await).await;
        small.add(ROUND, async || call("fan", &few).await).await;
        large.add(ROUND, async || call("fan", &many).await).await;
    }
    let (direct, step) = (direct.median(), chained.median() / STEPS as f64);
    println!(
        "\nA direct call takes {direct:.1} µs and a step in a chain of {STEPS} {step:.1} µs, so the engine adds {:.1} µs.",
        step - direct
    );
    let (small, large) = (small.median() / 1000.0, large.median() / 1000.0);
    println!(
        "A fan-out of 1,000 takes {small:.1} ms and one of 10,000 {large:.1} ms: {:.1} times as long.",
        large / small
    );

    // Each step needs the one before, so the plain loop can make only one in a turn.
    let requests = model(&site, "", |request, _| {
        let step = |value: Value| json!({"op": "return", "value": [value]});
        let plan = (0..5).map(|index| json!({"skill": "probe", "input": step(if index == 0 { json!(0) } else { format!("${}", index - 1).into() })}));
        match (request["tools"][0]["function"]["name"] == "run_plan", &results(request)[..]) {
            (true, []) => calling(&[("run_plan", json!({"steps": Value::from_iter(plan)}))]),
            (false, told) if told.len() < 5 => {
                calling(&[("probe", step(told.last().map_or(json!(0), |last| last["output"].clone())))])
            }
            (_, told) => saying(told.last().unwrap().to_string()),
        }
    });
    let (requests, host) = (requests.await, site.host().await);
    let agent = Agent::new(Selector::new(host.clone()), ProviderModel::configured(&host.catalog()).unwrap());
    for (label, agent) in [("The plain loop", agent.clone()), ("A plan", agent.planning())] {
        has(agent.run("probe five times", &()).await.answer.unwrap(), "[[[[[0]]]]]");
        println!("{label} needs {} model calls for five steps.", requests.lock().drain(..).count());
    }
}
