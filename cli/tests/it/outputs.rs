//! The table, CSV, JSON and SVG.

use std::fs;

use crate::{cycle, fails, stdout};

#[test]
fn the_table_ends_in_lines_for_a_configuration_file() {
    let table = stdout(&cycle(10, 4), &["-s", "1mb,2mb", "-p", "allkeys-lfu"]);
    let expected = "\
standard input (one key a line): 40 reads, 0 writes

Hit ratio, %
  memory  allkeys-lfu
     1mb         75.0
     2mb         75.0
    mean         75.0

Recommended:
    maxmemory 1mb
    maxmemory-policy allkeys-lfu
";
    assert!(table.starts_with(expected), "{table}");
}

#[test]
fn csv_on_standard_output_comes_alone() {
    assert_eq!(
        stdout(
            &cycle(10, 4),
            &["-s", "1mb", "-p", "allkeys-lru", "--csv", "-"]
        ),
        "policy,maxmemory,hit_percent,hits,misses,evicted_keys,expired_keys,refused_writes,sample\n\
         allkeys-lru,1048576,75.0,30,10,0,0,0,1.0\n"
    );
}

#[cfg(unix)]
#[test]
fn names_from_the_user_stay_text_in_every_output() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let name = "<script>&\"\x1b[2J.csv";
    fs::write(path(name), "key,op,\x1b[1m\na,get\na,get\na,\x1b[0m").unwrap();
    let (svg, json) = (path("out.svg"), path("out.json"));
    let table = stdout(
        "",
        &[
            &path(name),
            "-s",
            "1mb..2mb",
            "--svg",
            &svg,
            "--json",
            &json,
        ],
    );
    assert!(!table.contains('\x1b'), "{table}");

    let json: serde_json::Value = serde_json::from_slice(&fs::read(json).unwrap()).unwrap();
    assert_eq!(json["trace"]["name"], name);

    let svg = fs::read_to_string(svg).unwrap();
    let svg = roxmltree::Document::parse(&svg).unwrap();
    let texts: Vec<_> = svg
        .descendants()
        .filter_map(|node| node.text())
        .map(str::trim)
        .collect();
    for text in [
        "<script>&\"\\u{1b}[2J.csv: 2 reads",
        "allkeys-adaptive",
        "1536kb",
    ] {
        assert!(texts.contains(&text), "{text} is not in {texts:?}");
    }
}

#[test]
fn an_output_that_would_lose_data_is_refused_before_the_replay() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    fs::write(path("trace"), "a\na\n").unwrap();
    fs::hard_link(path("trace"), path("link")).unwrap();
    fails(
        "",
        &[&path("trace"), "--csv", &path("link")],
        "it is the trace",
    );
    assert_eq!(fs::read(path("trace")).unwrap(), b"a\na\n");
    fails(
        "a",
        &["--svg", &path("missing/out.svg")],
        "folder does not exist",
    );
    fails("a", &["--csv", "-", "--json", "-"], "two outputs");
}
