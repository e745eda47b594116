//! Hearing of changes through inotify.

use std::{
    io,
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};

use crate::watch::Event;

/// The file systems that only this kernel writes to: ext, XFS, Btrfs, tmpfs, overlayfs, ZFS,
/// F2FS and bcachefs. On any other, such as NFS or FUSE, a change may come without an event.
const LOCAL: [u32; 8] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0x0102_1994,
    0x794c_7630,
    0x2fc1_2fc1,
    0xf2f5_2010,
    0xca45_1a4e,
];

pub(crate) fn is_local(file_system: &rustix::fs::StatFs) -> bool {
    LOCAL.contains(&(file_system.f_type as u32))
}

pub struct Watcher(OwnedFd);

impl Watcher {
    pub const IS_SUPPORTED: bool = true;

    pub fn new() -> io::Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// Fails as `Unsupported` on a file system that cannot be relied on, and as `StorageFull`
    /// at the system's limit. A folder that is watched already gives its old number.
    pub fn add(&self, dir: &Path) -> io::Result<i32> {
        if !is_local(&rustix::fs::statfs(dir)?) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // A closing shows a write through a mapping, which has no event of its own.
        let content = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
        self.add_for(dir, content | WatchFlags::CREATE | WatchFlags::MOVED_TO)
    }

    /// Watches only for entries that go.
    pub fn add_for_losses(&self, dir: &Path) -> io::Result<i32> {
        self.add_for(dir, WatchFlags::empty())
    }

    fn add_for(&self, dir: &Path, events: WatchFlags) -> io::Result<i32> {
        let always = WatchFlags::DELETE
            | WatchFlags::MOVED_FROM
            | WatchFlags::ONLYDIR
            | WatchFlags::DONT_FOLLOW
            | WatchFlags::MASK_ADD;
        Ok(inotify::add_watch(&self.0, dir, events | always)?)
    }

    pub fn remove(&self, watch: i32) {
        let _ = inotify::remove_watch(&self.0, watch); // It may have ended with its folder.
    }

    /// Gives `each` all that is queued.
    pub fn drain(&self, mut each: impl FnMut(i32, Event<'_>)) -> io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Ok(()),
                event => event?,
            };
            let has = |flags| event.events().intersects(flags);
            let change = match event.file_name().map(|name| name.to_bytes()) {
                _ if has(ReadFlags::QUEUE_OVERFLOW) => Event::Overflow,
                Some(name) if has(ReadFlags::ISDIR) => Event::Folder { name },
                Some(name) => {
                    Event::File { name, is_gone: has(ReadFlags::DELETE | ReadFlags::MOVED_FROM) }
                }
                None if has(ReadFlags::IGNORED) => Event::Ended,
                None => continue,
            };
            each(event.wd(), change);
        }
    }
}
