//! A thread of the application: random commands, with every value that it sees verified.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use wane::{ErrorKind, LoadError, LoadOptions, ScanOptions, SetOptions, Update};

use crate::ledger::{Object, value, verify};
use crate::rig::Rig;

struct Worker<'a> {
    rig: &'a Rig,
    random: SmallRng,
    serial: u64,
}

pub fn run(rig: &Rig, number: u64) {
    let mut worker = Worker {
        rig,
        random: SmallRng::seed_from_u64(number),
        serial: number << 48,
    };
    while rig.running() {
        worker.serial += 1;
        let outcome = match worker.random.random_ratio(1, 8) {
            true => worker.on_flushed(),
            false => worker.on_audited(),
        };
        if let Err(error) = outcome {
            let refused = matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Busy);
            assert!(refused, "{error}");
        }
        rig.collect();
        rig.calls.fetch_add(1, Relaxed);
    }
}

/// The phases differ so much that the blocks which one frees are of no use to the next.
fn usual_sizes(phase: u64) -> std::ops::Range<usize> {
    [0..64, 64..1024, 1024..4096][phase as usize % 3].clone()
}

impl Worker<'_> {
    /// A quarter of the calls fight over sixteen keys. The rest spread over more than fit.
    fn key(&mut self) -> Vec<u8> {
        let range = match self.random.random_ratio(1, 4) {
            true => 16,
            false => self.rig.limit / 64,
        };
        let number = self.random.random_range(0..range);
        format!("{number:0width$}", width = number % 40).into_bytes()
    }

    fn value(&mut self, key: &[u8]) -> Vec<u8> {
        let sizes = match self.random.random_ratio(1, 500) {
            true => 0..self.rig.limit / 256,
            false => usual_sizes(self.rig.phase.load(Relaxed)),
        };
        value(key, self.serial, self.random.random_range(sizes))
    }

    fn ttl(&mut self) -> Duration {
        let longest = [5, 1000, 60_000, 3_600_000][self.random.random_range(0..4)];
        Duration::from_millis(self.random.random_range(1..=longest))
    }

    fn options(&mut self) -> SetOptions<'static> {
        let options = SetOptions::new();
        match self.random.random_range(0..8) {
            0 | 1 => options,
            2 => options.keep_ttl(),
            3 => options.if_absent().ttl(self.ttl()),
            4 => options.if_present().ttl(self.ttl()),
            _ => options.ttl(self.ttl()),
        }
    }

    fn on_audited(&mut self) -> wane::Result<()> {
        let (db, key) = (&self.rig.audited, &self.key()[..]);
        let seen = match self.random.random_range(0..100) {
            0..45 => {
                if db.set_with(key, self.value(key), self.options())? {
                    self.rig.values.created.add(self.serial);
                }
                None
            }
            45..65 => db.get(key),
            65..80 => db.read(key, |value| verify(key, &value)).and(None),
            80..85 => db.get_ex(key, self.ttl())?,
            85..90 => db.expire(key, self.ttl()).map(|_| None)?,
            90..93 => db.get_persist(key)?,
            93..96 => db.get_del(key)?,
            96..99 => db.unlink(key).map(|_| None)?,
            _ => {
                for key in db
                    .random_key()
                    .into_iter()
                    .chain(db.scan(ScanOptions::new()).take(4))
                {
                    db.read(&key, |value| verify(&key, &value));
                }
                None
            }
        };
        if let Some(value) = seen {
            verify(key, &value);
        }
        Ok(())
    }

    /// Keys that begin with `o` hold host objects.
    fn on_flushed(&mut self) -> wane::Result<()> {
        let (db, key) = (&self.rig.flushed, &self.key()[..]);
        let (object_key, value) = ([b"o", key].concat(), self.value(key));
        match self.random.random_range(0..4) {
            0 => {
                let size = value.len();
                let object = Object::new(value, self.serial, self.rig.objects.clone());
                db.set_object(object_key, Arc::new(object), size, self.options())?;
            }
            1 => {
                if let Some(object) = db.get_object::<Object>(object_key)? {
                    verify(key, &object.value);
                }
            }
            2 => {
                db.update(key, |old| match old.map(|old| verify(key, &old)) {
                    Some(serial) if serial % 4 == 0 => Update::Delete,
                    _ => Update::Set(value.clone()),
                })?;
            }
            _ => {
                let options = LoadOptions::new().expiry(self.ttl());
                match db.get_or_load(key, options, || Ok::<_, Infallible>(value)) {
                    Ok(value) => _ = verify(key, &value),
                    Err(LoadError::Engine(error)) => return Err(error),
                    Err(error) => panic!("{error}"),
                }
            }
        }
        Ok(())
    }
}
