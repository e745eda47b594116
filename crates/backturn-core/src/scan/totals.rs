//! Counting what the walk finds, and refusing a workspace that is too large.

use std::sync::atomic::Ordering::Relaxed;

use super::{
    Scan,
    item::{Item, State},
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        text::format_size,
    },
    settings::Limits,
};

impl<'c> Scan<'c> {
    /// Adds the files among `items` to the totals.
    pub(super) fn count(&self, items: &[Item<'c>]) -> Result<()> {
        let (mut files, mut bytes) = (0, 0);
        for item in items {
            if let State::Pending { stamp, .. } = &item.state {
                self.pending_files.fetch_add(1, Relaxed);
                self.pending_bytes.fetch_add(stamp.size, Relaxed);
            }
            // Ignored data has its own budget, and never gets a workspace refused.
            if let Some(size) = item.state.size().filter(|_| !item.role.is_data()) {
                files += 1;
                bytes += size;
            }
        }
        self.add_to_totals(files, bytes)
    }

    /// Refuses the workspace once the totals pass a limit.
    pub(super) fn add_to_totals(&self, files: u64, bytes: u64) -> Result<()> {
        self.task.advance(files);
        let Limits { files: max_files, size: max_size, .. } = self.limits;
        let (limit, setting) = if self.files.fetch_add(files, Relaxed) + files > max_files {
            (format!("{max_files} files"), "workspace.max_files")
        } else if self.bytes.fetch_add(bytes, Relaxed) + bytes > max_size {
            (format_size(max_size), "workspace.max_size")
        } else {
            return Ok(());
        };
        let root = self.request.root.display();
        let message = format!("{root} holds more than {limit} to capture, the limit `{setting}`");
        Err(Error::new(ErrorKind::Refused, message).with_hint(format!(
            "Work in a smaller folder, list what to skip in .backturnignore, or raise the limit \
             with `backturn config set {setting} …`."
        )))
    }
}
