//! The integration tests, as modules of one binary.

#[cfg(feature = "capi")]
mod header;
mod linearizability;
mod panics;
mod persist;
mod stress;
mod support;
