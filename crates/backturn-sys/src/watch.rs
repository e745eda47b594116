//! Hearing of changes in folders. Only inotify will do: it queues an event before the call that
//! caused it returns, so a cookie proves that all earlier changes are in. FSEvents and
//! `ReadDirectoryChangesW` promise no such thing.

#[cfg(not(target_os = "linux"))]
pub use crate::no_daemon::Watcher;
#[cfg(target_os = "linux")]
pub use crate::system::inotify::Watcher;

/// What happened in the folder of one watch.
pub enum Event<'a> {
    /// To an entry that is no folder. `is_gone` says that it was deleted or moved away.
    File { name: &'a [u8], is_gone: bool },
    /// To a folder in it: it came, went, or had its mode changed.
    Folder { name: &'a [u8] },
    /// The watch has ended.
    Ended,
    /// Events were lost, for any watch.
    Overflow,
}
