//! The figures are those of the real engine.

use serde_json::Value;

use crate::{cycle, fails, json};

fn percent(report: &Value, index: usize) -> f64 {
    report["results"][index]["hit_percent"].as_f64().unwrap()
}

#[test]
fn default_sizes_reach_from_too_small_to_one_that_holds_the_trace() {
    let report = json(&cycle(1000, 4), "--value-size 1kb -p allkeys-lru");
    let results = report["results"].as_array().unwrap();
    let largest = results.last().unwrap();
    assert_eq!(
        (&largest["hits"], &largest["evicted_keys"]),
        (&3000.into(), &0.into())
    );
    assert!(largest["maxmemory"].as_u64().unwrap() <= 3 << 20);
    assert!(percent(&report, 0) < 10.0);
    assert_eq!(report["recommendation"]["hits"], 3000);
}

#[test]
fn each_cache_runs_its_own_policy_and_limit_on_any_number_of_threads() {
    for threads in [1, 3] {
        let args =
            format!("--value-size 1kb -s 8mb,1mb -p allkeys-lru,noeviction --threads {threads}");
        let report = json(&cycle(2000, 4), &args);
        let results = &report["results"];
        // A loop that does not fit defeats LRU, and a cache that never evicts keeps a part.
        assert!(
            percent(&report, 0) < 10.0 && percent(&report, 1) > 20.0,
            "{report}"
        );
        assert!(results[0]["evicted_keys"].as_u64() > Some(5000));
        assert_eq!(
            (&results[0]["refused_writes"], &results[1]["evicted_keys"]),
            (&0.into(), &0.into())
        );
        assert!(results[1]["refused_writes"].as_u64() > Some(4000));
        assert_eq!([percent(&report, 2), percent(&report, 3)], [75.0; 2]);
    }
}

#[test]
fn trace_times_or_a_rate_drive_expiry() {
    let hits = |trace, args| json(trace, args)["results"][0]["hits"].clone();
    assert_eq!(
        hits(
            "time,key,ttl\n100,a,10\n109,a,10\n111,a,10\n120,a,10",
            "-s 1mb"
        ),
        2
    );
    let timeless = "key,ttl\na,1.5\na,1.5\na,1.5\na,1.5";
    assert_eq!(hits(timeless, "-s 1mb"), 3);
    assert_eq!(hits(timeless, "-s 1mb --rate 1"), 2);
}

#[test]
fn a_capture_keeps_databases_apart_and_obeys_ttls_deletes_and_flushes() {
    let script = [
        (0, "mset a v b v c v d v"),
        (1, "set a v"),
        (0, "mget a b c d"), // 4 hits
        (1, "mget a b"),     // 1 hit
        (0, "del a"),
        (0, "pexpire b 500"),
        (0, "expire c 2"),
        (0, "persist c"),
        (1, "flushdb"),
        (0, "ping"),
        (0, "mget a b c d"), // 2 hits
        (1, "get a"),
        (40, "set z v"),
        (40, "get z"), // 1 hit
        (1, "flushall"),
        (0, "get d"),
    ];
    let lines = script.iter().enumerate().map(|(second, (db, command))| {
        let words = command.replace(' ', "\" \"");
        format!(
            "{}.000000 [{db} 127.0.0.1:1] \"{words}\"\n",
            1_700_000_000 + second
        )
    });
    let report = json(
        &lines.collect::<String>(),
        "-s 8mb -p allkeys-lru --no-fill",
    );
    let result = &report["results"][0];
    assert_eq!(
        [&result["hits"], &result["misses"], &result["expired_keys"]],
        [8, 5, 1]
    );
    assert_eq!(report["trace"]["passed_over"]["PING"], 1);
}

#[test]
fn a_cache_larger_than_the_ram_is_estimated_from_a_sample() {
    let trace = cycle(20_000, 4);
    let args = "--value-size 400 -p allkeys-random -s 6mb";
    let (whole, sampled) = (
        json(&trace, args),
        json(&trace, &format!("{args} --ram 2mb")),
    );
    assert_eq!(whole["results"][0]["sample"], 1.0);
    assert!(sampled["results"][0]["sample"].as_f64().unwrap() < 0.34);
    assert!((20.0..60.0).contains(&percent(&whole, 0)), "{whole}");
    assert!(
        (percent(&whole, 0) - percent(&sampled, 0)).abs() < 5.0,
        "{whole} {sampled}"
    );
}

#[test]
fn a_trace_longer_than_the_look_ahead_is_replayed_whole() {
    let report = json(&cycle(100, 700), "--ram 4mb -p allkeys-lru");
    assert_eq!(report["recommendation"]["misses"], 100);
    assert_eq!(report["recommendation"]["hits"], 69_900);
    assert!(
        report["notes"]
            .to_string()
            .contains("chosen from the first")
    );
}

#[test]
fn a_bad_line_beyond_the_look_ahead_stops_the_replay() {
    let trace = format!("key,size\n{}a,big\n", "a,1\n".repeat(70_000));
    fails(
        &trace,
        &["--ram", "4mb", "-s", "1mb", "-p", "allkeys-lru"],
        "line 70002",
    );
}

#[test]
fn bad_arguments_say_what_is_allowed() {
    fails("a", &["-p", "lru"], "allkeys-lru");
    fails("a", &["-s", "0"], "above 0");
    fails("a", &["--set", "appendonly=yes"], "maxmemory-samples");
    fails("a", &["--set", "maxmemory-samples=many"], "1 to 64");
    fails("a", &["no-such-trace"], "cannot open no-such-trace");
    fails("", &[], "no reads");
}
