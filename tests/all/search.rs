//! The selector.

use axum::Json;
use skillcell::Caller;
use skillcell_agent::{Search, Selector};

use crate::support::web::{Log, listen};
use crate::support::*;

const SKILLS: [(&str, &str); 6] = [
    ("weather", "description: Gives the forecast for a city.\ncategory: travel"),
    (
        "bookFlight",
        "description: Reserves a seat on a plane.\ncategory: travel\ninput_schema: {properties: {cabin: {enum: [economy]}}}",
    ),
    (
        "send_mail",
        "description: Sends a message to an address.\ntags: [email]\nexamples: [tell Kim that the parcel left]",
    ),
    ("money_back", "description: Returns a payment.\ntriggers: [pay, 退款]"),
    ("translate", "description: 把文本翻译成另一种语言。"),
    ("airqualityindex", "description: A number from 1 to 500."),
];

fn site(config: &str) -> Site {
    let site = Site::new();
    for (name, keys) in SKILLS {
        let implementation = "implementation: {type: http, endpoint: 'https://example.com', method: GET}";
        site.write(&format!("skills/{name}.yaml"), format!("name: {name}\n{keys}\n{implementation}"));
    }
    site.config(config);
    site
}

async fn found(selector: &Selector, search: Search) -> Vec<String> {
    let found = selector.search(&search, &Caller::default()).await.unwrap();
    found.iter().map(|found| format!("{} {}", found.name, found.source)).collect()
}

#[tokio::test]
async fn every_part_of_a_manifest_is_searched_and_a_trigger_comes_first() {
    let site = site("selector: {top_k: 2}");
    let selector = Selector::new(site.builder().build().await.unwrap());
    for (request, expected) in [
        ("booking flights", &["bookFlight lexical"][..]),
        ("economy please", &["bookFlight lexical"]),
        ("an email", &["send_mail lexical"]),
        ("where is the parcel", &["send_mail lexical"]),
        ("请翻译这句话", &["translate lexical"]),
        ("the index", &["airqualityindex lexical"]),
        ("PAY for the city forecast", &["money_back trigger", "weather lexical"]),
        ("我要退款", &["money_back trigger"]),
        ("display", &[]),
        (
            "Book a flight, with an economy seat on a plane to travel to a city. Then send it.",
            &["bookFlight lexical", "send_mail lexical"],
        ),
    ] {
        assert_eq!(found(&selector, Search::new(request)).await, expected, "{request}");
    }
    let routed =
        |category: &str| Search { category: Some(category.into()), ..Search::new("send the forecast") };
    assert_eq!(found(&selector, routed("Travel")).await, ["weather lexical", "bookFlight category"]);
    has(selector.search(&routed("travle"), &Caller::default()).await.err().unwrap().message, "`travel`");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_endpoint_embeds_each_text_once_across_processes() {
    let ((listener, port), texts) = (listen().await, Log::<Value>::default());
    let log = texts.clone();
    let embed = move |headers: axum::http::HeaderMap, Json(request): Json<Value>| async move {
        assert_eq!(
            (headers["authorization"].to_str().unwrap(), &request["model"]),
            ("Bearer the-key", &json!("tiny"))
        );
        let input = request["input"].as_array().unwrap();
        log.lock().extend(input.clone());
        let is_weather =
            |text: &Value| ["forecast", "umbrella"].iter().any(|word| text.to_string().contains(word));
        let data = input
            .iter()
            .enumerate()
            .rev()
            .map(|(index, text)| json!({"index": index, "embedding": [u8::from(is_weather(text)), 1]}));
        Json(json!({"data": Value::from_iter(data)}))
    };
    tokio::spawn(async {
        axum::serve(listener, axum::Router::new().route("/v1/embeddings", axum::routing::post(embed))).await
    });
    let site = site(&format!(
        "selector: {{embedding: {{base_url: 'http://127.0.0.1:{port}/v1', name: tiny, api_key_env: KEY}}}}"
    ));
    std::fs::remove_file(site.path("home/cache")).unwrap();
    let search = || {
        let mut command = site.command(&["search", "umbrella", "--json", "--no-standard-skills"]);
        let best = Ran::of(command.env("KEY", "the-key")).exits(0).json()["skills"][0].take();
        assert_eq!(json!([best["name"], best["source"]]), json!(["weather", "embedding"]));
        std::mem::take(&mut *texts.lock())
    };
    assert_eq!(search().len(), 6 * 2 + 1 + 1);
    site.write("skills/money_back.yaml", site.read("skills/money_back.yaml").replace("Returns", "Refunds"));
    assert_eq!(search(), ["Refunds a payment.", "umbrella"]);
}

/// Downloads the model, once for all runs of the tests.
#[tokio::test]
async fn the_local_model_finds_english_skills_by_meaning_and_in_chinese() {
    let site = site("selector: {embedding: local, top_k: 1}");
    let selector = Selector::new(site.builder().build().await.unwrap());
    assert_eq!(found(&selector, Search::new("will it rain tomorrow?")).await, ["weather embedding"]);
    assert_eq!(found(&selector, Search::new("订一张去上海的机票")).await, ["bookFlight embedding"]);
    site.config("selector: {embedding: {folder: nowhere}}");
    has(site.run(&["search", "rain"]).exits(2).err, "config.json");
}
