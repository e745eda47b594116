//! The binary, driven as its users drive it. Each test has its own home, store and git settings.

// They are written as `sh` scripts. The tests in `portable` run on Windows too.
#![cfg(unix)]

mod attribution;
mod bad_input;
mod borrowing;
mod branch_out;
mod capture;
mod crash;
mod daemon;
mod data_budget;
mod databases;
mod debug_log;
#[cfg(target_os = "linux")]
mod disks;
mod fan_out;
mod find;
mod git_accidents;
mod git_config;
mod git_upkeep;
mod go_back;
mod history;
mod hooks;
mod hosts;
mod hunks;
mod ignored_data;
mod install;
mod interference;
mod json_fields;
mod like_macos;
mod links_in_copies;
mod long_history;
mod mend;
mod menu;
mod model;
mod newer_stores;
mod outside_files;
mod places;
mod printed;
mod property_git;
mod property_restore;
mod property_undo;
mod prune;
mod pty;
mod real_agents;
mod recover;
mod rediscovery;
mod restore;
mod rewind;
mod same_workspace;
mod sandbox;
mod saved_by_link;
mod search;
mod settings;
mod step_commands;
mod story;
mod stress;
mod summaries;
mod summary_provider;
mod terminal;
mod truth;
mod undo;
mod users_git;
mod workspaces;
mod wrapper;
