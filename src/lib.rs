//! Redis's key expiry and memory eviction as a lock-free library.

#[allow(dead_code, unused_imports)]
mod config;
mod error;

pub use config::{ActiveExpire, ClockKind, Events, Import, PassedOver, Policy};
pub use error::{Error, ErrorKind, Result};
