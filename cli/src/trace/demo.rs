//! A generated workload: a shop whose products are asked for with Zipf-like popularity, while a
//! crawler now and then walks through pages that nobody else wants.

use std::io::Write;

use anyhow::Result;

use super::request::{Op, Reader, Request};

const PRODUCTS: f64 = 50_000.0;
const CRAWLED_PAGES: u64 = 20_000;
/// Of every `PERIOD` requests, the last `CRAWL` are the crawler's.
const PERIOD: u64 = 25_000;
const CRAWL: u64 = 5_000;
/// Values are spread evenly, on a log scale, between these sizes.
const SMALLEST: f64 = 64.0;
const LARGEST: f64 = 2048.0;

#[derive(Default)]
pub struct Demo {
    sent: u64,
    crawled: u64,
    key: Vec<u8>,
}

impl Demo {
    pub const REQUESTS: u64 = 500_000;
}

/// A number in [0, 1) that depends only on `seed`: the output function of SplitMix64.
fn uniform(seed: u64) -> f64 {
    let mut x = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((x ^ (x >> 31)) >> 11) as f64 / (1u64 << 53) as f64
}

impl Reader for Demo {
    fn read(&mut self, sink: &mut dyn FnMut(Request<'_>)) -> Result<bool> {
        if self.sent == Self::REQUESTS {
            return Ok(false);
        }
        let page = if self.sent % PERIOD < PERIOD - CRAWL {
            PRODUCTS.powf(uniform(self.sent)) as u64
        } else {
            self.crawled += 1;
            PRODUCTS as u64 + self.crawled % CRAWLED_PAGES
        };
        let size = SMALLEST * (LARGEST / SMALLEST).powf(uniform(Self::REQUESTS + page));
        self.key.clear();
        write!(self.key, "page:{page}")?;
        let op = Op::Read {
            size: Some(size as u32),
            ttl: None,
        };
        sink(Request {
            time: Some(self.sent as i64),
            db: 0,
            key: &self.key,
            op,
        });
        self.sent += 1;
        Ok(true)
    }

    fn describe(&self) -> String {
        "generated".into()
    }
}
