//! Outbound HTTP, against servers on loopback.

use crate::support::web::{Web, proxy_to};
use crate::support::*;

const TOKEN: &str = "s3cr3t/token+0123456789";

fn fetch(url: impl Into<String>) -> Value {
    json!({"op": "fetch", "url": url.into()})
}

async fn host_with_rule(site: &Site, web: &Web, rule: &str, more: &str) -> Host {
    site.probe("probe", format!("permissions: {{network: [{}]}}\n{more}", rule.replace("URL", &web.url)));
    site.builder().bundled(skillcell_standard::SKILLS).allow_net(&web.host).build().await.unwrap()
}

fn with_secret(site: &Site, placement: &str) {
    site.write("token.txt", format!("\u{feff}{TOKEN}\r\n"));
    site.config(format!(
        "secrets: {{key: {{file: ../token.txt, hosts: [127.0.0.1], skills: [probe], {placement}}}}}"
    ));
}

#[tokio::test]
async fn one_port_is_allowed_and_the_hint_for_another_works_when_pasted() {
    let (site, web, other) = (Site::new(), Web::start().await, Web::start().await);
    let host = host_with_rule(&site, &web, "'URL'", "").await;
    assert_eq!(call(&host, "probe", fetch(&web.url)).await.ok()["status"], 200);
    let post = json!({"op": "fetch", "method": "POST", "url": format!("{}/a?b=c", other.url)});
    let hint = call(&host, "probe", post.clone()).await.fails(code::PERMISSION_DENIED).hint.clone().unwrap();
    assert!(other.seen.lock().is_empty());

    site.probe("probe", format!("permissions: {{network: ['{}', {}]}}", web.url, quoted(&hint, 0)));
    call(&site.host().await, "probe", post.clone()).await.fails(code::PERMISSION_DENIED);
    let host = site
        .builder()
        .allow_net(quoted(&hint, 2).strip_prefix("--allow-net ").unwrap())
        .build()
        .await
        .unwrap();
    assert_eq!(call(&host, "probe", post).await.ok()["status"], 200);
}

#[tokio::test]
async fn a_rule_limits_path_and_method() {
    let (site, web) = (Site::new(), Web::start().await);
    let host = host_with_rule(&site, &web, "'URL/v1/*'", "").await;
    for input in [
        fetch(format!("{}/v2/a", web.url)),
        fetch(format!("{}/v1/../v2", web.url)),
        json!({"op": "fetch", "method": "DELETE", "url": format!("{}/v1/a", web.url)}),
    ] {
        call(&host, "probe", input).await.fails(code::PERMISSION_DENIED);
    }
    call(&host, "probe", json!({"op": "fetch", "url": format!("{}/v1/a", web.url), "headers": {"x-http-method-override": "DELETE"}})).await.ok();
    let seen = web.seen.lock();
    assert_eq!((seen.len(), &seen[0]["headers"]["x-http-method-override"]), (1, &Value::Null));
}

#[tokio::test]
async fn a_name_that_resolves_to_loopback_needs_the_operator() {
    let (site, web) = (Site::new(), Web::start().await);
    let url = format!("http://localhost:{}/", web.port);
    let host = site
        .probe("probe", format!("permissions: {{network: ['{url}']}}"))
        .builder()
        .allow_net("*")
        .build()
        .await
        .unwrap();
    has(
        call(&host, "probe", fetch(&url)).await.fails(code::PERMISSION_DENIED).hint.as_ref().unwrap(),
        "private address",
    );
    assert!(web.seen.lock().is_empty());
    call(&site.builder().allow_net("localhost").build().await.unwrap(), "probe", fetch(url)).await.ok();
}

#[tokio::test]
async fn a_404_has_its_body_and_an_empty_post_has_a_length() {
    let (site, web) = (Site::new(), Web::start().await);
    let host = host_with_rule(&site, &web, "{url: 'URL', methods: [GET, post]}", "").await;
    assert_eq!(
        call(&host, "probe", fetch(format!("{}/missing", web.url))).await.ok(),
        &json!({"status": 404, "body": r#"{"error":"no such thing"}"#})
    );
    call(&host, "probe", json!({"op": "fetch", "method": "POST", "url": web.url})).await.ok();
    assert_eq!(web.seen.lock()[1]["headers"]["content-length"], "0");
    let body = "字".repeat(500_000);
    assert!(
        call(
            &host,
            "probe",
            json!({"op": "fetch", "method": "POST", "url": format!("{}/body", web.url), "body": body})
        )
        .await
        .ok()["body"]
            == body
    );
}

#[tokio::test]
async fn time_bytes_and_requests_are_capped() {
    let (site, web) = (Site::new(), Web::start().await);
    let host = host_with_rule(&site, &web, "'URL'", "constraints: {timeout_ms: 500}").await;
    call(&host, "probe", fetch(format!("{}/drip", web.url))).await.fails(code::TIMEOUT);
    let host = host_with_rule(
        &site,
        &web,
        "{url: 'URL', methods: [GET, PUT]}",
        "constraints: {quota: {network_kb: 100, requests: 3}}",
    )
    .await;
    call(&host, "probe", fetch(format!("{}/endless", web.url))).await.fails(code::NETWORK_LIMIT);
    call(
        &host,
        "probe",
        json!({"op": "fetch", "method": "PUT", "url": web.url, "body": "x".repeat(200_000)}),
    )
    .await
    .fails(code::NETWORK_LIMIT);
    web.seen.lock().clear();
    call(&host, "probe", json!({"op": "steps", "steps": vec![fetch(&web.url); 4]}))
        .await
        .fails(code::NETWORK_LIMIT);
    assert_eq!(web.seen.lock().len(), 3);
}

#[tokio::test]
async fn a_secret_reaches_its_server_and_no_echo_of_it_reaches_the_guest() {
    let (site, web) = (Site::new(), Web::start().await);
    for (placement, pointer, sent) in [
        ("", "/headers/authorization", format!("Bearer {TOKEN}")),
        ("header: X-Api-Key", "/headers/x-api-key", TOKEN.into()),
        ("query: key", "/uri", "/?a=1&key=s3cr3t%2Ftoken%2B0123456789".into()),
    ] {
        with_secret(&site, placement);
        let host = host_with_rule(&site, &web, "{url: 'URL', secret: key}", "").await;
        let result = call(
            &host,
            "probe",
            fetch(format!("{}/?a=1{}", web.url, if pointer == "/uri" { "&key=mine" } else { "" })),
        )
        .await;
        assert_eq!(web.seen.lock().last().unwrap().pointer(pointer).unwrap(), &sent);
        has(result.ok()["body"].as_str().unwrap(), "********");
        assert!(!json!(result).to_string().contains("s3cr3t"), "{result:?}");
    }
    with_secret(&site, "");
    let host = host_with_rule(&site, &web, "{url: 'URL', secret: key}", "").await;
    let by_the_byte = call(&host, "probe", fetch(format!("{}/token-by-the-byte", web.url))).await;
    assert_eq!(by_the_byte.ok()["body"], format!("Bearer {}", "*".repeat(TOKEN.len())));
    has(
        &call(&host, "probe", fetch(format!("{}/token-compressed", web.url)))
            .await
            .fails(code::FAILED)
            .message,
        "compressed",
    );
}

#[tokio::test]
async fn a_secret_is_only_for_its_skills_and_their_listed_callers() {
    let (site, web) = (Site::new(), Web::start().await);
    with_secret(&site, "");
    site.probe(
        "other",
        format!("permissions: {{skills: [probe], network: [{{url: '{}', secret: key}}]}}", web.url),
    );
    let host = host_with_rule(&site, &web, "{url: 'URL', secret: key}", "").await;
    for input in [fetch(&web.url), json!({"op": "call", "skill": "probe", "input": fetch(&web.url)})] {
        has(
            call(&host, "other", input).await.fails(code::PERMISSION_DENIED).hint.as_ref().unwrap(),
            "add `other` to `secrets.key.skills`",
        );
    }
    assert!(web.seen.lock().is_empty());
}

#[tokio::test]
async fn tls_is_verified_and_connections_are_reused() {
    let (site, web) = (Site::new(), Web::start().await);
    let (port, certificate, connections) = web.behind_tls().await;
    let url = format!("https://localhost:{port}/");
    site.probe("probe", format!("permissions: {{network: ['{url}']}}")).write("ca.pem", certificate);
    has(
        &call(&site.config("network: {allow: [localhost]}").host().await, "probe", fetch(&url))
            .await
            .fails(code::FAILED)
            .message,
        "certificate",
    );
    connections.lock().clear();
    let host = site.config("network: {allow: [localhost], ca_file: ../ca.pem}").host().await;
    for _ in 0..10 {
        assert_eq!(call(&host, "probe", fetch(&url)).await.ok()["status"], 200);
    }
    assert!(connections.lock().len() < 5);
}

#[tokio::test]
async fn a_company_proxy_is_used_and_the_allowlist_still_holds() {
    let (site, web) = (Site::new(), Web::start().await);
    let (port, certificate, _) = web.behind_tls().await;
    let (proxy, asked) = proxy_to(port).await;
    site.probe("probe", "permissions: {network: ['*']}").write("ca.pem", certificate);
    site.config(format!(
        "network: {{allow: ['localhost:{port}'], proxy: 'http://127.0.0.1:{proxy}', ca_file: ../ca.pem}}"
    ));
    let host = site.host().await;
    call(&host, "probe", fetch(format!("https://localhost:{}/", web.port)))
        .await
        .fails(code::PERMISSION_DENIED);
    assert_eq!(call(&host, "probe", fetch(format!("https://localhost:{port}/"))).await.ok()["status"], 200);
    assert_eq!(*asked.lock(), [format!("CONNECT localhost:{port} HTTP/1.1")]);
}

#[tokio::test]
async fn http_get_checks_each_redirect_and_cuts_between_characters() {
    let (site, web, other) = (Site::new(), Web::start().await, Web::start().await);
    let host = host_with_rule(&site, &web, "", "").await;
    let get = async |path: String| {
        call(&host, "http_get", json!({"url": format!("{}{path}", web.url), "max_bytes": 1000})).await
    };
    assert_eq!(get("/redirect?to=/missing".into()).await.ok()["status"], 404);
    get(format!("/redirect?to={}", other.url)).await.fails(code::PERMISSION_DENIED);
    assert!(other.seen.lock().is_empty());
    assert_eq!(get("/endless".into()).await.ok()["body"], "字".repeat(333));
}

#[tokio::test]
async fn an_http_skill_is_one_request_under_the_same_rules() {
    let (site, web) = (Site::new(), Web::start().await);
    let skill = |name, path: &str, method: &str, more: &str| {
        site.manifest(
            name,
            format!(
                "implementation: {{type: http, endpoint: '{}{path}', method: {method}}}\n{more}",
                web.url
            ),
        );
    };
    skill("flaky", "/flaky", "GET", "constraints: {retry: {max_attempts: 3, delay_ms: 1}}");
    skill("lookup", "/users/{{ input.id }}?v=2", "get", "");
    skill("send", "/send", "POST", "");
    skill("book", "/taken", "POST", "error_codes: [{code: BUSI_TAKEN}]");
    skill("busy", "/busy", "GET", "constraints: {retry: {max_attempts: 3}}");
    skill("slow", "/drip", "GET", "constraints: {timeout_ms: 300}");
    has(
        call(&site.host().await, "send", json!({}))
            .await
            .fails(code::PERMISSION_DENIED)
            .hint
            .as_ref()
            .unwrap(),
        "--allow-net",
    );

    let host = site.builder().allow_net(&web.host).build().await.unwrap();
    assert_eq!(call(&host, "flaky", json!({})).await.usage.attempts, 3);
    let lookup = call(&host, "lookup", json!({"id": "a/b?c", "tag": ["x y", 2], "v": 9})).await;
    assert_eq!(lookup.ok()["uri"], "/users/a%2Fb%3Fc?v=2&tag=x+y&tag=2");
    for id in ["", ".", ".."] {
        call(&host, "lookup", json!({"id": id})).await.fails(code::INVALID_INPUT);
    }
    assert_eq!(host.request(Request::new("send", json!({}))).await.status, Status::Pending);
    assert_eq!(call(&host, "send", json!({"to": "Kim"})).await.ok()["body"], r#"{"to":"Kim"}"#);
    call(&host, "book", json!({})).await.fails("BUSI_TAKEN");
    let busy = call(&host, "busy", json!({})).await;
    assert_eq!((busy.fails(code::RATE_LIMITED).retry_after_ms, busy.usage.attempts), (Some(3_600_000), 1));
    call(&host, "slow", json!({})).await.fails(code::TIMEOUT);
}
