//! How due keys go, and how their memory is freed.

mod clocks;
mod freeing;
mod strategies;
