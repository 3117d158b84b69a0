//! INFO and the Prometheus text.

use std::collections::BTreeMap;

use wane::{Db, ErrorKind, Events};

use crate::support::*;

/// An engine in which most figures are not zero.
fn used() -> (Db, wane::Subscription) {
    let db = still("maxmemory 512kb\nmaxmemory-policy allkeys-adaptive");
    let events = db.subscribe(Events::ALL).unwrap();
    fill(&db, "k", 3000, 200, None);
    (db, events)
}

fn fields(db: &Db) -> BTreeMap<String, String> {
    let text = db.info().unwrap();
    let lines = text
        .split_terminator("\r\n")
        .filter(|line| !line.is_empty() && !line.starts_with("# "));
    let field = |line: &str| {
        line.split_once(':')
            .map(|(name, value)| (name.into(), value.into()))
    };
    lines.map(|line| field(line).unwrap()).collect()
}

#[test]
fn info_has_redis_fields_and_stat_agrees_with_it() {
    let (db, _events) = used();
    let fields = fields(&db);
    let redis = "expired_keys expired_keys_active expired_time_cap_reached_count evicted_keys \
        expire_cycle_cpu_milliseconds total_eviction_exceeded_time current_eviction_exceeded_time \
        keyspace_hits keyspace_misses lazyfree_pending_objects lazyfreed_objects used_memory \
        maxmemory mem_not_counted_for_evict hz configured_hz lru_clock";
    for name in redis.split(' ') {
        assert_eq!(fields[name], stat(&db, name).to_string(), "{name}");
    }
    assert_eq!(
        (&*fields["maxmemory_policy"], &*fields["expired_stale_perc"]),
        ("allkeys-adaptive", "0.00")
    );
    assert_eq!(stat(&db, "evicted_keys"), 3000 - db.len() as i64);
    assert_eq!(refusal(db.stat("evicted")), ErrorKind::Invalid);
}

#[test]
fn used_memory_is_the_sum_of_its_parts() {
    let (db, _events) = used();
    let parts = [
        "used_memory_dataset",
        "mem_tables",
        "mem_policy",
        "mem_queues",
        "mem_engine",
    ];
    let parts = parts.map(|name| stat(&db, name));
    assert!(parts.iter().all(|&bytes| bytes > 0), "{parts:?}");
    assert_eq!(stat(&db, "used_memory"), parts.iter().sum());
}

#[test]
fn the_keyspace_section_lists_only_databases_with_keys() {
    let db = still("");
    db.select(1).unwrap();
    fill(&db, "lasting", 30, 1, None);
    fill(&db, "timed", 20, 1, Some(ms(5000)));
    db.select(12).unwrap().set("k", "v").unwrap();
    advance(&db, ms(1000));
    let lines =
        "# Keyspace\r\ndb0:keys=50,expires=20,avg_ttl=4000\r\ndb12:keys=1,expires=0,avg_ttl=0\r\n";
    assert!(db.info().unwrap().ends_with(lines));
    let text = db.prometheus().unwrap();
    assert!(text.contains("wane_db_keys{db=\"0\"} 50\nwane_db_keys{db=\"12\"} 1\n"));
    assert!(text.contains("wane_db_keys_expiring{db=\"0\"} 20\n"));
}

#[test]
fn expiry_lag_is_reported_to_within_an_eighth() {
    let db = still("");
    for number in 1..=100 {
        db.set_ex(key("k", number), "v", ms(number as u64)).unwrap();
    }
    advance(&db, ms(102));
    settle(&db);
    for (name, lag) in [("p50", 50_000), ("p99", 99_000), ("max", 100_000)] {
        let reported = stat(&db, &format!("expire_lag_{name}_us"));
        assert!(
            (lag..=(lag + lag / 8).min(100_000)).contains(&reported),
            "{name}: {reported}"
        );
    }
}

#[test]
fn the_prometheus_text_is_well_formed_and_has_every_figure_of_info() {
    let (db, _events) = used();
    let (text, mut samples) = (db.prometheus().unwrap(), BTreeMap::new());
    assert!(text.ends_with('\n') && !text.contains('\r'));
    for family in text.split("# HELP ").skip(1) {
        let (name, mut lines) = (family.split(' ').next().unwrap(), family.lines().skip(1));
        assert!(
            name.bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        );
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        assert_eq!(lines.next().unwrap(), format!("# TYPE {name} {kind}"));
        for (series, value) in lines.map(|line| line.rsplit_once(' ').unwrap()) {
            assert!(series.split('{').next() == Some(name) && value.parse::<f64>().is_ok());
            assert_eq!(
                samples.insert(series.trim_end_matches("_total"), value),
                None,
                "{series}"
            );
        }
    }
    for (name, value) in fields(&db)
        .iter()
        .filter(|(_, value)| value.parse::<f64>().is_ok())
    {
        assert_eq!(samples[&*format!("wane_{name}")], value, "{name}");
    }
}
