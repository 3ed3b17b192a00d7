//! `csv_summary` on tables as spreadsheets save them.

use crate::support::*;

const CLEAN: &str = "name,amount,day\nZoë,1200.5,2027-03-01\n\"Kim, Jr\",0.1,2027-03-25\nAda,,2027-01-31\nAda,0.2,2027-02-02\n";

async fn summarise(file: impl AsRef<[u8]>, mut options: Value) -> CallResult {
    let site = Site::new();
    options["path"] = "table.csv".into();
    call(&site.write("workspace/table.csv", file).host().await, "csv_summary", options).await
}

#[tokio::test]
async fn a_saved_table_gives_the_clean_files_figures() {
    let clean = summarise(CLEAN, json!({})).await.ok().clone();
    assert_eq!(clean["rows"], 4);
    assert_eq!(clean["columns"][0]["top"][0], json!({"value": "Ada", "count": 2}));
    assert_eq!(
        clean["columns"][1],
        json!({"name": "amount", "type": "number", "missing": 1, "min": 0.1, "max": 1200.5, "sum": 1200.8, "mean": 400.266666666667})
    );
    assert_eq!(
        clean["columns"][2],
        json!({"name": "day", "type": "date", "missing": 0, "min": "2027-01-31", "max": "2027-03-25"})
    );

    let german = "name;amount;day\nZoë;1.200,50 €;01.03.2027\nKim, Jr;0,1;25.03.2027\nAda;#N/A;31.01.2027\nAda;0,2;02.02.2027";
    let tabs = CLEAN.replace(',', "\t").replace("\t Jr", ", Jr");
    let utf16 = [0xFEFF].into_iter().chain(tabs.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        format!("Sales report\n\n{CLEAN}\n\n,,\n"),
        format!("Sales report,,\nExported:,2027-04-01,\n,,\n{CLEAN}"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace("1200.5", "\"$1,200.50\""),
        format!("{CLEAN}Total,1200.8,\n"),
        format!(
            "{}Subtotal,0.2,\n合计：,1200.8,\nExported by the shop,,\n",
            CLEAN.replace("Ada,,", "North total,1200.6,\nAda,,")
        ),
        format!("sep=;\n{german}"),
        german.into(),
    ];
    for file in texts.into_iter().map(String::into_bytes).chain([utf16]) {
        let result = summarise(&file, json!({})).await;
        assert_eq!(
            (&result.ok()["rows"], &result.ok()["columns"]),
            (&clean["rows"], &clean["columns"]),
            "{}",
            String::from_utf8_lossy(&file)
        );
    }
}

#[tokio::test]
async fn an_unclear_table_gets_a_message_and_the_option_that_settles_it() {
    let unclear = "item;price\na;1.200\nb;3.400\n";
    has(&summarise(unclear, json!({})).await.fails(code::FAILED).message, "`1.200` on line 2");
    assert_eq!(summarise(unclear, json!({"decimal": ","})).await.ok()["columns"][1]["sum"], 4600);
    let windows = b"name,n\nZo\xEB,1\n";
    has(&summarise(windows, json!({})).await.fails(code::FAILED).message, "line 2 is not UTF-8");
    assert_eq!(
        summarise(windows, json!({"encoding": "windows-1252"})).await.ok()["first_rows"],
        json!([["Zoë", "1"]])
    );
    has(
        &summarise("a,b\n1,2\n3,4\n5,6,7\n", json!({})).await.fails(code::FAILED).message,
        "line 4 has 3 cells",
    );
    has(
        &summarise("a,b,c\n1,2,\"open\n3,4,x\n", json!({})).await.fails(code::FAILED).message,
        "a quote on line 2 is never closed",
    );
    let no_total = summarise("stat,x\nmean,0.1\nmax,0.2\nsum,0.7\n", json!({})).await;
    assert_eq!((&no_total.ok()["rows"], no_total.ok()["notes"].as_array().unwrap().len()), (&json!(3), 1));
    has(&summarise("", json!({})).await.fails(code::FAILED).message, "empty");
    has(
        summarise("n,d\n1,03/04/2026\n2,05/04/2026\n", json!({})).await.ok()["columns"][1]["note"]
            .as_str()
            .unwrap(),
        "unclear",
    );
}

#[tokio::test]
async fn odd_shapes_lose_no_row() {
    for (file, rows, name, sum) in [
        ("1.5,2\n2.5,3\n", 2, "column_1", json!(4)),
        ("amount\n1,5\n2,25\n", 2, "amount", json!(3.75)),
        ("2026,2027\n1,2\n", 1, "2026", json!(1)),
        ("zip\n02134\n", 1, "zip", json!(null)),
    ] {
        let table = summarise(file, json!({})).await.ok().clone();
        assert_eq!(
            json!([table["rows"], table["columns"][0]["name"], table["columns"][0]["sum"]]),
            json!([rows, name, sum]),
            "{file}"
        );
    }
}
