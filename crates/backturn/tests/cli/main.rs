//! The binary, driven as its users drive it. Each test has its own home, store and git settings.

mod attribution;
mod bad_input;
mod branch_out;
mod capture;
mod crash;
mod daemon;
mod find;
mod history;
mod hooks;
mod install;
mod menu;
mod model;
mod property_restore;
mod property_undo;
mod pty;
mod real_agents;
mod restore;
mod rewind;
mod sandbox;
mod summaries;
mod terminal;
mod undo;
mod users_git;
mod wrapper;
