//! Commands that only read a key.

use std::time::Duration;

use super::Db;
use crate::entry::{Entry, Value, ValueRef};
use crate::error::{Error, Result};
use crate::keyspace::{Cx, Lookup, Store};
use crate::rank::{self, Access, Order};
use crate::stats::Counter;
use crate::table::Hash;

/// Keys whose cache misses a batched read overlaps.
const BATCH: usize = 16;

/// Looks a key up as a hit or a miss.
fn counted<'g>(cx: &'g Cx<'_>, store: &'g Store, hash: Hash, key: &[u8]) -> Option<Entry<'g>> {
    if let Lookup::Live(found) = cx.lookup(store, hash, key) {
        cx.count(Counter::Hits);
        return Some(found.entry);
    }
    cx.count(Counter::Misses);
    cx.emit_miss(store, key);
    None
}

impl Db {
    /// A hit or a miss that is not a use.
    #[inline(always)]
    pub(super) fn peek<R>(
        &self,
        key: &[u8],
        read: impl FnOnce(&Cx<'_>, Entry<'_>) -> R,
    ) -> Option<R> {
        self.enter(
            #[inline(always)]
            |cx, store| counted(cx, store, store.table.hash(key), key).map(|entry| read(cx, entry)),
        )?
    }

    /// GET. A host object comes as a [`Value`] with no bytes.
    ///
    /// ```
    /// let db = wane::Db::open("")?;
    /// db.set("greeting", "hello")?;
    /// assert_eq!(db.get("greeting").unwrap(), "hello");
    /// assert_eq!(db.get("farewell"), None);
    /// # Ok::<(), wane::Error>(())
    /// ```
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        self.read(key, |value| value.to_value())
    }

    /// GET without a copy: lends the value to `read`.
    ///
    /// `read` may use the database. It blocks no other call, but **nothing that any thread
    /// removes is freed until it returns**, so keep it short.
    ///
    /// ```
    /// let db = wane::Db::open("")?;
    /// db.set("page", "<html>")?;
    /// assert_eq!(db.read("page", |page| page.starts_with(b"<")), Some(true));
    /// # Ok::<(), wane::Error>(())
    /// ```
    #[inline]
    pub fn read<R>(
        &self,
        key: impl AsRef<[u8]>,
        read: impl FnOnce(ValueRef<'_>) -> R,
    ) -> Option<R> {
        let (world, key) = (&self.core.world, key.as_ref());
        let hash = self.keyspace.approach(key);
        let second = world.clock.rough_seconds();
        if self.core.is_usable()
            && let Some(seat) = world.roster.last_seat()
        {
            let pin = world.reclaimer.pin(seat.epochs(), &seat.shared.retirer);
            let table = &self.keyspace.load(&pin).table;
            if let Some(entry) =
                world.read_quickly(seat.shared, seat.local(), &pin, table, hash, key, second)
            {
                return entry.map(|entry| read(ValueRef(entry.payload())));
            }
        }
        self.read_slowly(key, read)
    }

    #[inline(never)]
    fn read_slowly<R>(&self, key: &[u8], read: impl FnOnce(ValueRef<'_>) -> R) -> Option<R> {
        self.peek(key, |cx, entry| {
            cx.touch(entry);
            read(ValueRef(entry.payload()))
        })
    }

    /// GET of each key, several times as fast as one by one because their memory is fetched
    /// together. Each read is atomic; the batch is not.
    ///
    /// ```
    /// let db = wane::Db::open("")?;
    /// db.set("b", "2")?;
    /// let values = db.get_many(&["a", "b"]);
    /// assert!(values[0].is_none() && values[1].as_ref().unwrap() == "2");
    /// # Ok::<(), wane::Error>(())
    /// ```
    pub fn get_many<K: AsRef<[u8]>>(&self, keys: &[K]) -> Vec<Option<Value>> {
        let mut values = Vec::with_capacity(keys.len());
        self.read_many(keys, |_, value| {
            values.push(value.map(|value| value.to_value()))
        });
        values
    }

    /// [`get_many`](Self::get_many) without copies: calls `read` with each key's index and
    /// value, in order, on the terms of [`read`](Self::read).
    pub fn read_many<K: AsRef<[u8]>>(
        &self,
        keys: &[K],
        mut read: impl FnMut(usize, Option<ValueRef<'_>>),
    ) {
        for (first, keys) in (0..).step_by(BATCH).zip(keys.chunks(BATCH)) {
            let done = self.enter(|cx, store| {
                let (table, mut hashes) = (&store.table, [Hash(0); BATCH]);
                for (hash, key) in hashes.iter_mut().zip(keys) {
                    *hash = table.hash(key.as_ref());
                    table.prefetch_bucket(&cx.pin, *hash);
                }
                let second = cx.now.rough_seconds();
                hashes[..keys.len()]
                    .iter()
                    .for_each(|&hash| table.prefetch_entry(&cx.pin, hash));
                for ((index, key), hash) in (first..).zip(keys).zip(hashes) {
                    let key = key.as_ref();
                    let entry = (cx
                        .world
                        .read_quickly(cx.worker, cx.scratch, &cx.pin, table, hash, key, second))
                    .unwrap_or_else(|| {
                        counted(cx, store, hash, key).inspect(|&entry| cx.touch(entry))
                    });
                    read(index, entry.map(|entry| ValueRef(entry.payload())));
                }
            });
            if done.is_none() {
                (first..first + keys.len()).for_each(|index| read(index, None));
            }
        }
    }

    /// EXISTS. It does not count as a use of the key.
    pub fn exists(&self, key: impl AsRef<[u8]>) -> bool {
        self.peek(key.as_ref(), |_, _| ()).is_some()
    }

    /// TOUCH: counts as a use of the key, and says whether it is there.
    pub fn touch(&self, key: impl AsRef<[u8]>) -> bool {
        self.read(key, |_| ()).is_some()
    }

    /// STRLEN.
    pub fn strlen(&self, key: impl AsRef<[u8]>) -> Option<usize> {
        self.read(key, |value| value.len())
    }

    /// OBJECT IDLETIME: whole seconds since the key was used, or modified under an LRM policy.
    /// It wraps after 182 days.
    pub fn idle_time(&self, key: impl AsRef<[u8]>) -> Option<Duration> {
        self.object(key.as_ref(), |cx, access| {
            Duration::from_secs(access.idle_seconds(cx.moment()))
        })
    }

    /// OBJECT FREQ: the key's logarithmic count of uses. Only an LFU policy keeps it.
    pub fn frequency(&self, key: impl AsRef<[u8]>) -> Result<Option<u8>> {
        self.check()?;
        let settings = &self.core.world.settings;
        let frequency = self.object(key.as_ref(), |cx, access| {
            access.frequency(cx.moment(), settings)
        });
        if frequency.is_some() && rank::order(settings.policy()) != Order::Frequency {
            return Err(Error::invalid(
                "an LFU maxmemory-policy is not selected, so uses are not counted",
            ));
        }
        Ok(frequency)
    }

    /// As in Redis, a miss is counted but raises no event.
    fn object<R>(&self, key: &[u8], read: impl FnOnce(&Cx<'_>, Access) -> R) -> Option<R> {
        self.enter(|cx, store| {
            let Lookup::Live(found) = cx.lookup(store, store.table.hash(key), key) else {
                cx.count(Counter::Misses);
                return None;
            };
            cx.count(Counter::Hits);
            Some(read(cx, Access(found.entry.access())))
        })?
    }
}
