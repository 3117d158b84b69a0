//! Redis's key expiry and memory eviction as a lock-free library.

mod error;

pub use error::{Error, ErrorKind, Result};
