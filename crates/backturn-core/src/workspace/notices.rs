//! What the user should be told besides a call's result.

use std::{fs, sync::PoisonError};

use super::Workspace;

/// One JSON string a line: the notices that no person has been shown yet.
const UNSEEN_FILE: &str = "unseen-notices.jsonl";

impl Workspace {
    /// What the user should be told, such as that an interrupted restore was rolled back. Each
    /// notice is given once, so call this only where a person will see the result.
    pub fn take_notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        if let Some(store) = self.store_if_open() {
            // Moving the file first means that a notice added meanwhile is not removed with it.
            let taken = store.file(&format!("{UNSEEN_FILE}.{:016x}", fastrand::u64(..)));
            if fs::rename(store.file(UNSEEN_FILE), &taken).is_ok() {
                notices = read_notices(&taken);
                let _ = fs::remove_file(taken); // Nothing reads a file of that name.
            }
        }
        notices.extend(self.take_own_notices());
        notices
    }

    /// The notices about this value's own calls, without those that wait in the store for a person.
    #[doc(hidden)]
    pub fn take_own_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The notices that wait in the store for a person. They go on waiting.
    #[doc(hidden)]
    pub fn unseen_notices(&self) -> Vec<String> {
        self.store_if_open().map_or_else(Vec::new, |store| read_notices(&store.file(UNSEEN_FILE)))
    }

    /// Keeps a notice in the store until some process calls [`Self::take_notices`].
    #[doc(hidden)]
    pub fn keep_notice(&self, text: String) {
        let line = serde_json::to_string(&text).expect("plain data") + "\n";
        if self.store_if_open().is_none_or(|store| store.append(UNSEEN_FILE, &line).is_err()) {
            self.notice(text);
        }
    }

    /// Adds a notice that only matters to the caller of the current call.
    pub(crate) fn notice(&self, text: String) {
        let mut notices = self.notices.lock().unwrap_or_else(PoisonError::into_inner);
        if !notices.contains(&text) {
            notices.push(text);
        }
    }
}

fn read_notices(path: &std::path::Path) -> Vec<String> {
    let lines = fs::read(path).unwrap_or_default();
    let lines = lines.split(|&byte| byte == b'\n');
    let mut notices: Vec<String> =
        lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
    notices.dedup();
    notices
}
