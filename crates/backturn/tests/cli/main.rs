//! The binary, driven as its users drive it. Each test has its own home, store and git settings.

mod attribution;
mod bad_input;
mod branch_out;
mod capture;
mod crash;
mod find;
mod history;
mod property_restore;
mod property_undo;
mod restore;
mod sandbox;
mod terminal;
mod undo;
mod users_git;
