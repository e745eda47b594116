//! The engine's own thread pool, which leaves an embedder's global one alone.

use std::sync::OnceLock;

/// Each thread holds buffers, and past this many threads the disk is the limit anyway.
const MOST_THREADS: usize = 16;
/// Enough for the deepest folder that a scan enters.
const STACK_SIZE: usize = 32 << 20;

/// Runs `work` so that its parallel iterators use the engine's threads.
pub(crate) fn on_all_cores<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: OnceLock<Option<rayon::ThreadPool>> = OnceLock::new();
    let pool = POOL.get_or_init(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let builder = rayon::ThreadPoolBuilder::new();
        builder.num_threads(cores.min(MOST_THREADS)).stack_size(STACK_SIZE).build().ok()
    });
    match pool {
        Some(pool) => pool.install(work),
        None => work(),
    }
}
