//! Requests to end this process, such as Ctrl-C.

use std::sync::{Arc, OnceLock, atomic::AtomicBool};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

/// From now on, a request to end this process only sets the returned flag, so that work can stop
/// in order. Every call returns the same flag.
pub fn hold_termination() -> &'static AtomicBool {
    static REQUESTED: OnceLock<Arc<AtomicBool>> = OnceLock::new();
    REQUESTED.get_or_init(|| {
        let requested = Arc::new(AtomicBool::new(false));
        for signal in terminating_signals() {
            // If this fails, the signal ends the process, and the next command recovers.
            let _ = signal_hook::flag::register(signal, requested.clone());
        }
        requested
    })
}

/// The signals that would end this process. One that is ignored, as under `nohup`, stays ignored.
pub(crate) fn terminating_signals() -> impl Iterator<Item = i32> {
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(|&signal| !is_ignored(signal))
}

#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
