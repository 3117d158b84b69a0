//! The integration tests, as modules of one binary.

#[cfg(feature = "capi")]
mod header;
mod linearizability;
mod panics;
mod stress;
mod support;
