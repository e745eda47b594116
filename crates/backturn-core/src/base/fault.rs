//! Named points at which tests make the engine fail. Ordinary builds compile them away.

use std::io;

#[cfg(not(feature = "fault-injection"))]
#[inline(always)]
pub(crate) fn point(_name: &str) -> io::Result<()> {
    Ok(())
}

/// `BACKTURN_FAULT=NAME:N:ACTION` acts at the Nth arrival at the point NAME; the name `*` counts
/// every point that writes. The actions are `kill`, `stop`, `full`, `denied`, `gone` and `io`.
#[cfg(feature = "fault-injection")]
pub(crate) fn point(name: &str) -> io::Result<()> {
    use std::sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::SeqCst},
    };

    use backturn_sys::{errno, process};

    static FAULT: LazyLock<Option<(String, u64, String)>> = LazyLock::new(|| {
        let spec = std::env::var("BACKTURN_FAULT").ok()?;
        let mut parts = spec.split(':');
        Some((parts.next()?.into(), parts.next()?.parse().ok()?, parts.next()?.into()))
    });
    static ARRIVALS: AtomicU64 = AtomicU64::new(0);

    let Some((wanted, nth, action)) = &*FAULT else { return Ok(()) };
    let matches = wanted == name || (wanted == "*" && !name.starts_with("read-"));
    if !matches || ARRIVALS.fetch_add(1, SeqCst) + 1 != *nth {
        return Ok(());
    }
    match action.as_str() {
        "kill" => process::kill_self(),
        "stop" => process::stop_self(),
        "full" => Err(errno::simulate(io::ErrorKind::StorageFull)),
        "denied" => Err(errno::simulate(io::ErrorKind::PermissionDenied)),
        "gone" => Err(errno::simulate(io::ErrorKind::NotFound)),
        _ => Err(errno::simulate(io::ErrorKind::Other)),
    }
}
