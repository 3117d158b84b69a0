//! The rules of each command.

mod databases;
mod load;
mod objects;
mod scan;
mod strings;
mod ttl;
mod update;
