//! The standard Rust skills, apart from `csv_summary` and `http_get`.

use std::os::unix::ffi::OsStrExt;

use crate::support::*;

#[tokio::test]
async fn files_are_listed_searched_read_and_written() {
    let site = Site::new();
    site.write("workspace/b.txt", "one\r\nTwo needles\r\n")
        .write("workspace/docs/a.md", "no\nneedle 针")
        .write("workspace/.env", "needle")
        .write("workspace/blob", "needle\0");
    let host = site.host().await;
    let paths = async |input| {
        call(&host, "list_files", input).await.ok()["files"]
            .as_array()
            .unwrap()
            .iter()
            .map(|file| file["path"].clone())
            .collect::<Value>()
    };
    assert_eq!(paths(json!({})).await, json!(["/workspace/b.txt", "/workspace/blob"]));
    assert_eq!(paths(json!({"pattern": "*.md", "recursive": true})).await, json!(["/workspace/docs/a.md"]));
    assert_eq!(call(&host, "list_files", json!({"limit": 1})).await.ok()["truncated"], true);

    let found = json!([{"path": "/workspace/b.txt", "line": 2, "text": "Two needles"}, {"path": "/workspace/docs/a.md", "line": 2, "text": "needle 针"}]);
    assert_eq!(call(&host, "search_files", json!({"query": "NEEDLE"})).await.ok()["matches"], found);
    assert_eq!(
        call(&host, "search_files", json!({"query": r"^t\w+ \w+$", "regex": true})).await.ok()["matches"],
        json!([found[0]])
    );
    assert_eq!(
        call(&host, "search_files", json!({"query": r"no\sneedle", "regex": true})).await.ok()["matches"],
        json!([])
    );

    assert_eq!(
        call(&host, "read_file", json!({"path": "b.txt", "start_line": 2})).await.ok()["content"],
        "Two needles\r\n"
    );
    let cut = call(&host, "read_file", json!({"path": "docs/a.md", "start_line": 2, "max_bytes": 9})).await;
    assert_eq!((&cut.ok()["content"], &cut.ok()["truncated"]), (&json!("needle "), &json!(true)));
    has(
        &call(&host, "read_file", json!({"path": "gone"})).await.fails(code::FAILED).message,
        "/workspace/gone does not exist",
    );
    has(
        &call(&host, "read_file", json!({"path": "blob"})).await.fails(code::FAILED).message,
        "not UTF-8 text",
    );

    std::fs::write(site.path("workspace/docs").join(std::ffi::OsStr::from_bytes(b"r\xe9sum\xe9")), "")
        .unwrap();
    (0..50).for_each(|index| _ = site.write(&format!("workspace/docs/{index}"), ""));
    assert_eq!(
        paths(json!({"path": "docs"})).await.as_array().unwrap().len(),
        51,
        "one odd name hides no other"
    );

    for append in [false, true] {
        call(&host, "write_file", json!({"path": "new/dir/c", "content": "字", "append": append})).await.ok();
    }
    assert_eq!(site.read("workspace/new/dir/c"), "字字");
}

#[tokio::test]
async fn lines_words_and_characters_are_counted() {
    let site = Site::new();
    let host = site.host().await;
    for (text, counts) in [
        ("", [0, 0, 0]),
        ("a", [1, 1, 1]),
        ("a b\n\n字字\n", [3, 3, 8]),
        ("\u{feff}a\r\nb", [2, 2, 4]),
        ("a\rb\r", [2, 2, 4]),
    ] {
        site.write("workspace/a", text);
        let stats = call(&host, "read_file_stats", json!({"path": "/workspace/a"})).await;
        assert_eq!(
            ["lines", "words", "characters"].map(|key| stats.ok()[key].as_u64().unwrap()),
            counts,
            "{text:?}"
        );
    }
}

#[tokio::test]
async fn a_file_far_larger_than_the_cell_is_streamed() {
    let site = Site::new();
    site.write(
        "workspace/big.csv",
        format!(
            "name,amount\n{}needle,1\n",
            "a name that is long enough to fill the file,2\n".repeat(1_000_000)
        ),
    );
    let host = site.config("limits: {memory_kb: 8192}").host().await;
    assert_eq!(call(&host, "read_file_stats", json!({"path": "big.csv"})).await.ok()["lines"], 1_000_002);
    assert_eq!(
        call(&host, "search_files", json!({"query": "needle"})).await.ok()["matches"][0]["line"],
        1_000_002
    );
    assert_eq!(
        call(&host, "read_file", json!({"path": "big.csv", "start_line": 1_000_002})).await.ok()["content"],
        "needle,1\n"
    );
    assert_eq!(
        call(&host, "csv_summary", json!({"path": "big.csv"})).await.ok()["columns"][1]["sum"],
        2_000_001
    );
}

#[tokio::test]
async fn json_is_queried_and_text_is_matched() {
    let site = Site::new();
    let people = json!([{"name": "Kim", "id": u64::MAX}, {"name": "Ada", "id": 1}]);
    let host = site.write("workspace/p.json", format!("\u{feff}{people}")).host().await;
    for source in [json!({"data": people}), json!({"data": people.to_string()}), json!({"path": "p.json"})] {
        let mut input = source;
        input["query"] = "[?name == 'Kim'].id".into();
        assert_eq!(call(&host, "json_query", input).await.ok()["result"], json!([u64::MAX]));
    }
    call(&host, "json_query", json!({"data": 1, "query": "[["})).await.fails(code::INVALID_INPUT);
    let matched =
        call(&host, "regex_match", json!({"pattern": r"(?<n>\d+)元", "text": "价格 12元 和 7元"})).await;
    assert_eq!(
        matched.ok()["matches"][1],
        json!({"text": "7元", "start": 9, "end": 11, "groups": ["7"], "named": {"n": "7"}})
    );
    call(&host, "regex_match", json!({"pattern": "(", "text": ""})).await.fails(code::INVALID_INPUT);
}

#[tokio::test]
async fn dates_are_formatted_moved_and_converted() {
    let site = Site::new();
    let host = site.host().await;
    for (input, formatted) in [
        (json!({"date": "2027年3月1日", "format": "%A %-d %B"}), "Monday 1 March"),
        (
            json!({"date": "2027-03-01T01:00:00Z", "timezone": "America/New_York"}),
            "2027-02-28T20:00:00-05:00",
        ),
        (
            json!({"date": "2027-03-27 12:00", "timezone": "Europe/Oslo", "add": "1 day"}),
            "2027-03-28T12:00:00+02:00",
        ),
        (json!({"date": "03/04/2026", "input_format": "%d/%m/%Y", "format": "%F"}), "2026-04-03"),
        (json!({"date": 1_800_000_000}), "2027-01-15T08:00:00+00:00"),
    ] {
        let result = call(&host, "date_format", input).await;
        assert_eq!((&result.ok()["formatted"], result.denied.len()), (&json!(formatted), 0));
    }
    for unclear in [
        json!({"date": "03/04/2026"}),
        json!({"date": "03/04/05"}),
        json!({"date": "20270301120000"}),
        json!({"timezone": "Mars/Olympus"}),
        json!({"format": "YYYY-MM-DD"}),
    ] {
        call(&host, "date_format", unclear).await.fails(code::INVALID_INPUT);
    }
}
