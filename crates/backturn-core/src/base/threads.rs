//! The engine's own thread pool, which leaves an embedder's global one alone.

use std::{panic::resume_unwind, sync::OnceLock, thread};

use rayon::prelude::*;

use super::error::Result;

/// Each thread holds buffers, and past this many threads the disk is the limit anyway.
const MOST_THREADS: usize = 16;
/// Enough for the deepest folder that a scan enters.
const STACK_SIZE: usize = 32 << 20;
/// So many levels of folders fit on any caller's own stack.
const SHALLOW: usize = 16;

/// Runs `work` so that its parallel iterators use the engine's threads.
pub(crate) fn on_all_cores<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: OnceLock<Option<rayon::ThreadPool>> = OnceLock::new();
    let pool = POOL.get_or_init(|| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let builder = rayon::ThreadPoolBuilder::new();
        builder.num_threads(cores.min(MOST_THREADS)).stack_size(STACK_SIZE).build().ok()
    });
    match pool {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// Runs `waiting`, which mostly waits for the disk, on a thread of its own while this one runs
/// `work`. On one of the engine's threads, it would leave a core idle.
pub(crate) fn beside<A: Send, B>(
    waiting: impl Fn() -> A + Sync,
    work: impl FnOnce() -> B,
) -> (A, B) {
    thread::scope(|scope| match thread::Builder::new().spawn_scoped(scope, &waiting) {
        Ok(thread) => {
            let worked = work();
            (thread.join().unwrap_or_else(|panic| resume_unwind(panic)), worked)
        }
        // A runaway program may have used up all threads, just when it must be undone.
        Err(_) => (waiting(), work()),
    })
}

/// Visits the branches of a folder that lies `depth` levels down. A single branch stays on this
/// thread, since starting the others takes longer than following one path to its file.
pub(crate) fn visit_branches<Branch: Send>(
    branches: Vec<Branch>,
    depth: usize,
    visit: impl Fn(Branch) -> Result<()> + Send + Sync,
) -> Result<()> {
    if branches.len() <= 1 && depth < SHALLOW {
        return branches.into_iter().try_for_each(visit);
    }
    on_all_cores(|| branches.into_par_iter().with_max_len(1).try_for_each(visit))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stays_on_this_thread(branches: usize, depth: usize) -> bool {
        let (caller, visitors) = (thread::current().id(), std::sync::Mutex::new(Vec::new()));
        let visit = |()| {
            visitors.lock().unwrap().push(thread::current().id());
            Ok(())
        };
        visit_branches(vec![(); branches], depth, visit).unwrap();
        visitors.into_inner().unwrap() == vec![caller; branches]
    }

    #[test]
    fn only_a_single_shallow_branch_uses_the_callers_stack() {
        assert!(stays_on_this_thread(1, SHALLOW - 1));
        assert!(!stays_on_this_thread(1, SHALLOW));
        assert!(!stays_on_this_thread(2, 0));
    }
}
