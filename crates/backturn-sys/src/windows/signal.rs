//! Requests to end this process, such as Ctrl-C.

use std::sync::{Arc, OnceLock, atomic::AtomicBool};

use signal_hook::consts::{SIGBREAK, SIGINT};

/// From now on, a request to end this process only sets the returned flag, so that work can stop
/// in order. Every call returns the same flag.
pub fn hold_termination() -> &'static AtomicBool {
    static REQUESTED: OnceLock<Arc<AtomicBool>> = OnceLock::new();
    REQUESTED.get_or_init(|| {
        let requested = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGBREAK] {
            // If this fails, the signal ends the process, and the next command recovers.
            let _ = signal_hook::flag::register(signal, requested.clone());
        }
        requested
    })
}
