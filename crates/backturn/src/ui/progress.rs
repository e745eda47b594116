//! The progress bar, drawn by a thread that polls the engine.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use backturn_core::{Progress, Task};
use indicatif::{ProgressBar, ProgressStyle};

const QUIET: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Bar(Arc<Mutex<Option<ProgressBar>>>);

impl Bar {
    pub(super) fn watch(&self, progress: Progress) {
        let shown = Self(self.0.clone());
        let draw = move || {
            let (mut since, mut last_busy) = (Instant::now(), Instant::now());
            loop {
                std::thread::sleep(TICK);
                let mut bar = shown.0.lock().unwrap_or_else(PoisonError::into_inner);
                match progress.current() {
                    Some(task) => {
                        last_busy = Instant::now();
                        if since.elapsed() >= QUIET {
                            update(bar.get_or_insert_with(ProgressBar::no_length), task);
                        }
                    }
                    None => {
                        bar.take().inspect(|bar| bar.finish_and_clear());
                        // A short gap lies between two tasks of one piece of work.
                        if last_busy.elapsed() > QUIET {
                            since = Instant::now();
                        }
                    }
                }
            }
        };
        let _ = std::thread::Builder::new().spawn(draw); // The work goes on without a bar.
    }

    pub(super) fn clear(&self) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .inspect(|bar| bar.finish_and_clear());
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
