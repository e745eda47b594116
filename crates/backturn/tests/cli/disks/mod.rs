//! backturn on real mounts. `scripts/test-disks` runs these tests, which are otherwise ignored.

mod folding;
mod full;
mod identity;
mod mount;
mod refusals;
