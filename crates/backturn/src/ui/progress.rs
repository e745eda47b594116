//! The progress bar, drawn by a thread that polls the engine.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use backturn_core::{Progress, Task};
use indicatif::{ProgressBar, ProgressStyle};

/// Work that ends sooner than this gets no bar.
const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(50);

/// The bar that is on the screen, if there is one.
#[derive(Default)]
pub(super) struct Bar(Arc<Mutex<Option<ProgressBar>>>);

impl Bar {
    pub(super) fn watch(&self, progress: Progress) {
        let bar = Self(self.0.clone());
        // If no thread can be started, the work goes on without a bar.
        let _ = std::thread::Builder::new().spawn(move || bar.follow(&progress));
    }

    fn follow(&self, progress: &Progress) -> ! {
        let mut work_began = Instant::now();
        let mut last_busy = Instant::now();
        loop {
            std::thread::sleep(TICK);
            let mut shown = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(task) = progress.current() {
                last_busy = Instant::now();
                if work_began.elapsed() >= DELAY {
                    update(shown.get_or_insert_with(ProgressBar::no_length), task);
                }
                continue;
            }
            if let Some(bar) = shown.take() {
                bar.finish_and_clear();
            }
            // After a shorter gap, the next task is part of the same piece of work.
            if last_busy.elapsed() > DELAY {
                work_began = Instant::now();
            }
        }
    }

    pub(super) fn clear(&self) {
        if let Some(bar) = self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.clear();
    }
}

fn update(bar: &ProgressBar, task: Task) {
    let template = match task.total {
        Some(_) => "{msg} [{bar:30}] {human_pos}/{human_len}",
        None if task.done > 0 => "{msg} {spinner} {human_pos}",
        None => "{msg} {spinner}",
    };
    bar.set_style(
        ProgressStyle::with_template(template).expect("a valid template").progress_chars("=> "),
    );
    bar.set_length(task.total.unwrap_or(u64::MAX));
    bar.set_position(task.done);
    bar.set_message(task.name);
    bar.tick();
}
