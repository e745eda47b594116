//! Random tokens, for secrets and for names that must not collide.

use backturn_core::ErrorKind;

use crate::failure::{Failure, Result};

/// Returns 128 random bits from the operating system, in hex.
pub fn generate() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|cause| {
        let message = format!("cannot get random numbers: {cause}");
        Failure::of_kind(ErrorKind::Io, message, Some("Try again."))
    })?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
