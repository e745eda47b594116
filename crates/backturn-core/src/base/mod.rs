//! The small types and pure functions that every other layer uses.

pub(crate) mod blocks;
pub(crate) mod database;
pub(crate) mod entry;
pub(crate) mod environment;
pub(crate) mod error;
pub(crate) mod fault;
pub(crate) mod id;
pub(crate) mod lines;
pub(crate) mod merge;
pub(crate) mod moment;
pub(crate) mod path;
pub(crate) mod path_tree;
pub(crate) mod patterns;
pub(crate) mod progress;
pub(crate) mod text;
pub(crate) mod threads;
pub(crate) mod time;
