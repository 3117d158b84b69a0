//! Which keys each policy takes.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use wane::{Db, ErrorKind, Events, Policy};

use super::{close_limit, limited, policies};
use crate::support::*;

/// Of 1,000 `spared` and 1,000 `doomed` keys, how many are left after 500 more came.
fn survivors(config: &str, distinguish: impl Fn(&Db)) -> [usize; 2] {
    let db = still(config);
    fill(&db, "spared", 1000, 200, Some(HOUR));
    fill(&db, "doomed", 1000, 200, Some(HOUR));
    distinguish(&db);
    settle(&db);
    close_limit(&db);
    fill(&db, "newest", 500, 200, Some(2 * HOUR));
    ["spared", "doomed"].map(|group| present(&db, group, 1000))
}

fn read(db: &Db, group: &str, count: usize) {
    (0..count).for_each(|number| _ = db.get(key(group, number)));
}

/// Reads through the cache, and gives the share of hits.
fn hit_ratio(db: &Db, keys: impl Iterator<Item = String>) -> f64 {
    let hit =
        |key: String| db.touch(&key) || db.set_ex(key, [0; 200], HOUR).map(|()| false).unwrap();
    let hits = Vec::from_iter(keys.map(hit));
    hits.iter().filter(|&&hit| hit).count() as f64 / hits.len() as f64
}

#[test]
fn lru_takes_the_longest_unused_even_within_one_second() {
    for policy in ["allkeys-lru", "volatile-lru"] {
        let [spared, doomed] = survivors(&format!("maxmemory-policy {policy}"), |db| {
            read(db, "spared", 1000)
        });
        assert!(spared > 950 && doomed < 600, "{policy}: {spared}, {doomed}");
    }
}

#[test]
fn lrm_takes_the_longest_unmodified_however_much_it_is_read() {
    for policy in ["allkeys-lrm", "volatile-lrm"] {
        let [spared, doomed] = survivors(&format!("maxmemory-policy {policy}"), |db| {
            advance(db, ms(5000));
            fill(db, "spared", 1000, 200, Some(HOUR));
            advance(db, ms(5000));
            read(db, "doomed", 1000);
        });
        assert!(spared > 950 && doomed < 600, "{policy}: {spared}, {doomed}");
    }
}

#[test]
fn lfu_takes_the_least_used_however_recently() {
    for policy in ["allkeys-lfu", "volatile-lfu"] {
        let [spared, doomed] = survivors(
            &format!("maxmemory-policy {policy}\nlfu-log-factor 0"),
            |db| {
                (0..3).for_each(|_| read(db, "spared", 1000));
                advance(db, ms(5000));
                read(db, "doomed", 1000);
            },
        );
        assert!(
            spared > 950 && doomed < spared,
            "{policy}: {spared}, {doomed}"
        );
    }
}

#[test]
fn random_takes_no_notice_of_use() {
    for policy in ["allkeys-random", "volatile-random"] {
        let left = survivors(&format!("maxmemory-policy {policy}"), |db| {
            read(db, "spared", 1000)
        });
        assert!(
            left.iter().all(|left| (680..880).contains(left)),
            "{policy}: {left:?}"
        );
    }
}

#[test]
fn volatile_ttl_takes_the_earliest_deadline_of_any_database() {
    let db = limited(0, "volatile-ttl");
    let events = db
        .subscribe(
            wane::Filter::new(Events::EVICTED)
                .all_databases()
                .capacity(1),
        )
        .unwrap();
    for number in 0..1000 {
        let ttl = HOUR + ms(number as u64 * 377 % 1000);
        db.select(number as u32 % 3)
            .unwrap()
            .set_ex(key("k", number), [0; 200], ttl)
            .unwrap();
    }
    settle(&db);
    close_limit(&db);
    for number in 0..300 {
        db.set(key("n", number), [0; 200]).unwrap();
        let earliest_left = unix_ms(START) + HOUR + ms(stat(&db, "evicted_keys") as u64);
        assert!(
            waiting(&events)
                .iter()
                .all(|event| event.deadline().unwrap() < earliest_left)
        );
    }
    assert!(stat(&db, "evicted_keys") > 250);
}

#[test]
fn more_samples_come_closer_to_exact_lru() {
    let [one, many] = [1, 64].map(|samples| {
        let config = format!("maxmemory-policy allkeys-lru\nmaxmemory-samples {samples}");
        survivors(&config, |db| read(db, "spared", 1000))[0]
    });
    assert!(
        one < 950 && many >= 995,
        "{one} with one sample, {many} with 64"
    );
}

#[test]
fn volatile_policies_find_the_few_deadlines_among_many_and_then_refuse() {
    let db = still("");
    fill(&db, "lasting", 30_000, 1, None);
    settle(&db);
    for policy in policies("volatile") {
        db.config_set_many(&[
            ("maxmemory", "0"),
            ("maxmemory-policy", &policy.to_string()),
        ])
        .unwrap();
        fill(&db.select(1).unwrap(), "few", 2, 40_000, Some(HOUR));
        fill(&db, "few", 8, 40_000, Some(HOUR));
        close_limit(&db);
        let evicted = stat(&db, "evicted_keys");
        let refused = (0..40).find_map(|number| db.set(key("new", number), [0; 20_000]).err());
        assert_eq!(refused.unwrap().kind(), ErrorKind::OutOfMemory, "{policy}");
        assert_eq!(stat(&db, "evicted_keys") - evicted, 10, "{policy}");
        (0..40).for_each(|number| _ = db.del(key("new", number)));
        assert_eq!(db.len(), 30_000, "{policy}");
    }
}

#[test]
fn a_key_that_loses_its_deadline_is_safe_from_volatile_policies() {
    for policy in policies("volatile") {
        let db = limited(256 << 10, policy);
        // The pool now remembers some of these as candidates.
        fill(&db, "k", 1500, 200, Some(HOUR));
        (0..1500).for_each(|number| _ = db.persist(key("k", number)));
        let left = present(&db, "k", 1500);
        (0..200).for_each(|number| _ = db.set_ex(key("n", number), [0; 200], HOUR));
        assert_eq!(present(&db, "k", 1500), left, "{policy}");
    }
}

#[test]
fn expired_keys_go_before_live_ones_under_every_policy() {
    for policy in Policy::ALL {
        let db = still(&format!("active-expire lazy\nmaxmemory-policy {policy}"));
        fill(&db, "live", 2000, 200, Some(HOUR));
        fill(&db.select(5).unwrap(), "stale", 100, 1000, Some(ms(1)));
        settle(&db);
        close_limit(&db);
        advance(&db, ms(2));
        fill(&db, "new", 300, 200, None);
        assert_eq!((stat(&db, "evicted_keys"), db.len()), (0, 2300), "{policy}");
        assert!(stat(&db, "expired_keys") > 50, "{policy}");
    }
}

#[test]
fn databases_compete_for_memory_as_one() {
    for policy in policies("") {
        let db = limited(512 << 10, policy);
        let idle = db.select(9).unwrap();
        fill(&idle, "old", 1500, 200, Some(HOUR));
        advance(&db, ms(600_000));
        for round in 0..8 {
            let keys = (0..1000)
                .chain(0..1000)
                .map(|number| key("new", round * 1000 + number));
            hit_ratio(&db, keys);
        }
        assert!(
            idle.len() < 500 && db.len() > 1000,
            "{policy}: {} old keys",
            idle.len()
        );
    }
}

#[test]
fn a_new_key_in_a_cache_full_of_hot_ones_is_a_hit() {
    for policy in policies("") {
        let db = manual(&format!("maxmemory 256kb\nmaxmemory-policy {policy}"));
        fill(&db, "hot", 1200, 200, Some(HOUR));
        (0..3).for_each(|_| read(&db, "hot", 1200));
        for number in 0..500 {
            db.set_ex(key("new", number), vec![0; 50 + number], ms(100))
                .unwrap();
            assert!(db.touch(key("new", number)), "{policy}");
        }
    }
}

#[test]
fn the_hit_ratio_recovers_when_the_hot_set_moves_and_the_policy_is_switched() {
    let (db, mut random) = (
        limited(256 << 10, "allkeys-lru"),
        SmallRng::seed_from_u64(1),
    );
    let order = [
        "lru", "lfu", "lfu", "adaptive", "adaptive", "lru", "adaptive", "lfu",
    ];
    for (phase, policy) in order.into_iter().enumerate() {
        db.config_set("maxmemory-policy", &format!("allkeys-{policy}"))
            .unwrap();
        // Nine requests in ten are for a hot set of half the cache; the rest never come again.
        let mut round = || {
            advance(&db, ms(60_000));
            let request = |_| match random.random_ratio(9, 10) {
                true => key("hot", phase * 400 + random.random_range(0..400)),
                false => key("one", random.random_range(0..9_999_999)),
            };
            hit_ratio(&db, (0..2000).map(request))
        };
        assert!((0..15).any(|_| round() > 0.85), "phase {phase}, {policy}");
        (0..2).for_each(|_| _ = round());
    }
    assert_eq!(stat(&db, "mem_policy"), 0, "the model goes with its policy");
}

#[test]
fn adaptive_resists_the_loops_and_scans_that_defeat_lru() {
    let late_mean = |rounds: Vec<f64>| rounds[4..].iter().sum::<f64>() / 8.0;
    let ratios = |policy| {
        let db = limited(256 << 10, policy);
        let looped = (0..12).map(|_| hit_ratio(&db, (0..1500).map(|number| key("loop", number))));
        let looped = late_mean(looped.collect());
        let db = limited(256 << 10, policy);
        let scanned = (0..12).map(|round| {
            hit_ratio(
                &db,
                (0..1200).map(|number| key("scan", round * 1200 + number)),
            );
            let ratio = hit_ratio(&db, (0..400).map(|number| key("hot", number)));
            read(&db, "hot", 400);
            ratio
        });
        [looped, late_mean(scanned.collect())]
    };
    let lru = ratios("allkeys-lru");
    for policy in ["allkeys-adaptive", "volatile-adaptive"] {
        let adaptive = ratios(policy);
        assert!(
            adaptive[0] > lru[0] + 0.1 && adaptive[1] > lru[1] + 0.4,
            "{adaptive:?}, {lru:?}"
        );
    }
}

#[test]
fn adaptive_prefers_small_values_to_large_ones_that_are_used_as_often() {
    let (db, mut random) = (
        limited(512 << 10, "allkeys-adaptive"),
        SmallRng::seed_from_u64(1),
    );
    for _ in 0..20_000 {
        let (group, size) = [("small", 100), ("large", 3000)][random.random_range(0..2)];
        let key = key(group, random.random_range(0..1000));
        if !db.touch(&key) {
            db.set(key, vec![0; size]).unwrap();
        }
    }
    let [small, large] = ["small", "large"].map(|group| present(&db, group, 1000));
    assert!(small > 3 * large, "{small} small, {large} large");
}
