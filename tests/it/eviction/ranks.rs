//! OBJECT IDLETIME and FREQ.

use wane::ErrorKind;

use crate::support::*;

#[test]
fn the_lfu_counter_climbs_as_in_redis() {
    // The factor, the hits, the keys to average over, and the bounds of their mean counter.
    let table = [
        (0, 100, 1, 105.0..=105.0),
        (0, 1000, 1, 255.0..=255.0),
        (1, 100, 100, 17.5..=20.5),
        (1, 1000, 30, 45.0..=53.0),
        (1, 100_000, 1, 255.0..=255.0),
        (10, 100, 100, 9.0..=10.7),
        (10, 1000, 30, 17.3..=21.7),
        (10, 100_000, 1, 112.0..=182.0),
        (100, 100, 100, 6.4..=7.3),
        (100, 1000, 30, 8.6..=11.0),
        (100, 100_000, 1, 31.0..=70.0),
    ];
    for (factor, hits, keys, expected) in table {
        let db = still(&format!(
            "maxmemory-policy allkeys-lfu\nlfu-log-factor {factor}"
        ));
        fill(&db, "k", keys, 1, None);
        let counter = |key: String| {
            (0..hits).for_each(|_| _ = db.touch(&key));
            f64::from(db.frequency(key).unwrap().unwrap())
        };
        let mean = (0..keys)
            .map(|number| counter(key("k", number)))
            .sum::<f64>()
            / keys as f64;
        assert!(
            expected.contains(&mean),
            "factor {factor}, {hits} hits: {mean}"
        );
    }
}

#[test]
fn the_lfu_counter_decays_at_minute_boundaries() {
    let db = still("maxmemory-policy volatile-lfu\nlfu-log-factor 0");
    let frequency_with = |decay| {
        db.config_set("lfu-decay-time", decay).unwrap();
        db.frequency("k").unwrap().unwrap()
    };
    advance(&db, ms(59_000));
    db.set("k", "v").unwrap();
    (0..15).for_each(|_| _ = db.touch("k"));
    advance(&db, ms(1000));
    assert_eq!(frequency_with("1"), 19);
    advance(&db, ms(6 * 60_000));
    assert_eq!(
        ["0", "3", "1"].map(frequency_with),
        [20, 18, 13],
        "asking stores nothing"
    );
    db.set("k", "an overwrite is a use").unwrap();
    assert_eq!(frequency_with("0"), 14);
    advance(&db, HOUR);
    assert_eq!(frequency_with("1"), 0);
    db.del("k").and(db.set("k", "v")).unwrap();
    assert_eq!(frequency_with("1"), 5);
}

#[test]
fn switching_policy_leaves_no_meaningless_ranks() {
    let db = still("maxmemory-policy allkeys-lru\nlfu-log-factor 0");
    db.set("k", "v").unwrap();
    assert_eq!(
        (refusal(db.frequency("k")), db.frequency("absent")),
        (ErrorKind::Invalid, Ok(None))
    );
    advance(&db, ms(30_000));
    db.config_set("maxmemory-policy", "allkeys-lfu").unwrap();
    assert_eq!(
        (db.frequency("k"), db.idle_time("k")),
        (Ok(Some(5)), Some(ms(30_000)))
    );
    db.touch("k");
    advance(&db, ms(2000));
    db.config_set("maxmemory-policy", "allkeys-lru").unwrap();
    assert_eq!(
        (db.idle_time("k"), db.idle_time("absent")),
        (Some(ms(2000)), None)
    );
    advance(&db, 100 * 24 * HOUR);
    assert_eq!(db.idle_time("k"), Some(100 * 24 * HOUR + ms(2000)));
}
