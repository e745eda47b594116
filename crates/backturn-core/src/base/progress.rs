//! How far a slow call has come. The engine only counts; a front end may poll and draw.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// A shared view of the engine's current work. Clones see the same counts.
#[derive(Debug, Clone, Default)]
pub struct Progress(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    task: Mutex<Option<Task>>,
    done: AtomicU64,
}

/// One reading of [`Progress`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task {
    /// What is being done, such as "Storing files".
    pub name: &'static str,
    /// How many items are done.
    pub done: u64,
    /// How many there are, if that is known.
    pub total: Option<u64>,
}

impl Progress {
    /// The task under way, if any.
    pub fn current(&self) -> Option<Task> {
        let task = *self.0.task.lock().unwrap_or_else(PoisonError::into_inner);
        task.map(|task| Task { done: self.0.done.load(Relaxed), ..task })
    }

    /// Begins a task, which lasts as long as the returned value.
    pub fn begin(&self, name: &'static str, total: Option<u64>) -> Running<'_> {
        self.0.done.store(0, Relaxed);
        self.set(Some(Task { name, done: 0, total }));
        Running(self)
    }

    fn set(&self, task: Option<Task>) {
        *self.0.task.lock().unwrap_or_else(PoisonError::into_inner) = task;
    }
}

/// A task under way.
#[derive(Debug)]
pub struct Running<'a>(&'a Progress);

impl Running<'_> {
    pub(crate) fn advance(&self, items: u64) {
        self.0.0.done.fetch_add(items, Relaxed);
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.set(None);
    }
}
