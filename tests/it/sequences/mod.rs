//! Seeded random sequences of commands, checked against a simple model and against Redis.

mod command;
mod model;
mod oracle;
