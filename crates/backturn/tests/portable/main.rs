//! The binary on any system, with no shell and no git. `scripts/test-windows` runs these under Wine.

mod agents;
mod going_back;
mod project;
mod servers;
#[cfg(windows)]
mod windows;
