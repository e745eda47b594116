//! Everything that differs between operating systems, and the low-level file calls.

mod dir;
mod open_files;
mod process;
mod stamp;
mod watcher;

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::Path,
    sync::OnceLock,
    time::{SystemTime, UNIX_EPOCH},
};

pub(crate) use dir::Dir;
pub(crate) use open_files::{Access, Holder, OpenFiles};
pub(crate) use process::Process;
pub(crate) use stamp::{Clock, FileKind, Stamp};
pub(crate) use watcher::{Notice, Watcher};

/// The usual data folder, from the home folder.
pub(crate) const DATA_DIR: &str =
    if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };

/// Milliseconds since 1970.
pub(crate) fn now_ms() -> i64 {
    now_us() / 1000
}

/// Microseconds since 1970.
pub(crate) fn now_us() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
}

/// Creates `path` and its missing parents, for their owner alone.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options that read and write a file, creating it for its owner alone.
pub(crate) fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false).mode(0o600);
    options
}

/// Waits until a file, or a folder's list of names, is on disk.
pub(crate) fn sync_path(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Reads without moving the file's own position, so that threads can share it.
pub(crate) struct ReadAt<'a> {
    file: &'a File,
    offset: u64,
}

impl<'a> ReadAt<'a> {
    pub(crate) fn new(file: &'a File, offset: u64) -> Self {
        Self { file, offset }
    }
}

impl io::Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// Makes the empty file `to` share the content of `from`, if the file system can.
pub(crate) fn clone_file(from: &File, to: &File) -> bool {
    #[cfg(target_os = "linux")]
    return rustix::fs::ioctl_ficlone(to, from).is_ok();
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (from, to);
        false
    }
}

/// Waits until every process with a lower `ticket` has closed `file`. Each locks the byte at its
/// own ticket, and then waits for all the bytes before it.
pub(crate) fn wait_in_line(file: &File, ticket: i64) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    #[allow(unsafe_code)]
    let lock = |kind: libc::c_int, start: i64, length: i64| {
        // SAFETY: all zeros are a valid `flock`, and the call only reads it.
        let outcome = unsafe {
            let mut range: libc::flock = std::mem::zeroed();
            (range.l_type, range.l_start, range.l_len) = (kind as _, start as _, length as _);
            libc::fcntl(file.as_raw_fd(), libc::F_SETLKW, &range)
        };
        if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    lock(libc::F_WRLCK as _, ticket, 1)?;
    lock(libc::F_RDLCK as _, 0, ticket)?;
    lock(libc::F_UNLCK as _, 0, ticket)
}

/// A name for the time since the machine last started, where the system has one.
pub(crate) fn boot_id() -> Option<Vec<u8>> {
    static ID: OnceLock<Option<Vec<u8>>> = OnceLock::new();
    ID.get_or_init(|| fs::read("/proc/sys/kernel/random/boot_id").ok()).clone()
}

/// Maps a file that is only ever appended to or replaced by rename.
pub(crate) fn map(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: a mapping is only unsound if the mapped bytes change or are cut off. The engine maps
    // packs, which are immutable, and the stat cache, which it never rewrites in place.
    #[allow(unsafe_code)]
    unsafe {
        memmap2::Mmap::map(file)
    }
}

/// Runs `work` on the engine's threads, whose stacks hold the deepest folder that a scan enters.
pub(crate) fn on_all_cores<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    // Each thread holds buffers, and past this many the disk is the limit anyway.
    const MOST_THREADS: usize = 16;
    static POOL: OnceLock<Option<rayon::ThreadPool>> = OnceLock::new();
    let pool = POOL.get_or_init(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let builder = rayon::ThreadPoolBuilder::new();
        builder.num_threads(cores.min(MOST_THREADS)).stack_size(32 << 20).build().ok()
    });
    match pool {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// A name for a folder that survives a rename but not a copy.
///
/// Inode numbers are reused, so the time of birth goes with it. Where there is none, the device
/// does, though that may change at the next mount.
pub(crate) fn identity(path: &Path) -> io::Result<String> {
    use std::os::unix::fs::MetadataExt;
    let metadata = fs::metadata(path)?;
    let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(match born.filter(|born| born.subsec_nanos() != 0) {
        Some(born) => format!("{}-born-{}", metadata.ino(), born.as_nanos()),
        None => format!("{}-on-{}", metadata.ino(), metadata.dev()),
    })
}

/// Whether no other folder can ever have had this [`identity`].
pub(crate) fn is_unique(identity: &str) -> bool {
    identity.contains("-born-")
}

/// The inode number in an [`identity`] that is not unique.
pub(crate) fn inode_of_reusable(identity: &str) -> Option<&str> {
    Some(identity.split_once("-on-")?.0)
}

/// Sets a file's time to now, and makes it if need be.
pub(crate) fn touch(path: &Path) -> io::Result<()> {
    private_file().open(path)?.set_modified(std::time::SystemTime::now())
}
