//! Redis over a Unix socket, through the `redis` crate, with a connection for each thread.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use redis::{Connection, Value};

use super::{Cache, Room};
use crate::keys::{CHUNK, Key, TTL, VALUE, touch};
use crate::server::Server;

pub struct Redis {
    idle: Mutex<Vec<Connection>>,
    /// Commands sent before their replies are read.
    depth: usize,
    server: Server,
}

impl Redis {
    pub fn open(program: &Path, room: Room, depth: usize) -> Result<Self> {
        let server = Server::start(program)?;
        server.configure("maxmemory", &room.bytes().to_string())?;
        server.configure("maxmemory-policy", "allkeys-lru")?;
        Ok(Self {
            idle: Mutex::default(),
            depth,
            server,
        })
    }

    /// Sends a SET for each request that has a value and a GET for the others. Counts misses.
    fn send<'a>(
        &self,
        requests: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
        depth: usize,
    ) -> usize {
        let idle = self.idle.lock().unwrap().pop();
        let mut connection = idle.unwrap_or_else(|| self.server.connect().expect("Redis is up"));
        let (mut requests, mut pipeline, mut misses) = (requests.peekable(), redis::pipe(), 0);
        while requests.peek().is_some() {
            pipeline.clear();
            for (key, value) in requests.by_ref().take(depth) {
                match value {
                    Some(value) => pipeline.set_ex(key, value, TTL.as_secs()),
                    None => pipeline.cmd("GET").arg(key),
                };
            }
            for reply in pipeline
                .query::<Vec<Value>>(&mut connection)
                .expect("Redis answers")
            {
                match reply {
                    Value::BulkString(value) => touch(&value),
                    Value::Nil => misses += 1,
                    _ => {}
                }
            }
        }
        self.idle.lock().unwrap().push(connection);
        misses
    }
}

impl Cache for Redis {
    fn read(&self, key: &[u8]) -> bool {
        self.send([(key, None)].into_iter(), 1) == 0
    }

    fn write(&self, key: &[u8], value: &[u8]) {
        self.send([(key, Some(value))].into_iter(), 1);
    }

    fn process(&self) -> u32 {
        self.server.process()
    }

    fn read_all(&self, keys: &[Key]) -> usize {
        self.send(keys.iter().map(|key| (&key[..], None)), self.depth)
    }

    /// Only loads the server and is never timed, so it is always pipelined.
    fn write_all(&self, keys: &[Key]) {
        self.send(keys.iter().map(|key| (&key[..], Some(&VALUE[..]))), CHUNK);
    }

    fn mix(&self, keys: &[Key], writes: &[bool]) -> usize {
        let values = writes.iter().map(|write| write.then_some(&VALUE[..]));
        self.send(keys.iter().map(|key| &key[..]).zip(values), self.depth)
    }
}
