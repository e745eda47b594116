//! The calls that only macOS has.

use std::{
    ffi::{c_char, c_int, c_void},
    io,
    mem::MaybeUninit,
    os::fd::{AsRawFd, BorrowedFd},
    path::{Path, PathBuf},
    ptr,
};

use super::open_files::Descriptor;

/// Waits until the drive has stored everything that was written to the volume of `file`.
/// `sync(2)` only starts the writes, and leaves them in the drive's cache.
#[allow(unsafe_code)]
pub(super) fn sync_volume(file: BorrowedFd<'_>) -> io::Result<()> {
    const SYNC_VOLUME_FULLSYNC: c_int = 1;
    const SYNC_VOLUME_WAIT: c_int = 2;
    // SAFETY: this is the declaration in <unistd.h>, and the call touches no memory.
    unsafe extern "C" {
        safe fn fsync_volume_np(descriptor: c_int, flags: c_int) -> c_int;
    }
    // It returns the error's number, and does not set `errno`.
    match fsync_volume_np(file.as_raw_fd(), SYNC_VOLUME_FULLSYNC | SYNC_VOLUME_WAIT) {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

#[allow(unsafe_code)]
pub(super) fn boot_id() -> Option<Vec<u8>> {
    let mut id = vec![0u8; 64];
    let mut length = id.len();
    let name = c"kern.bootsessionuuid";
    // SAFETY: the call writes at most `length` bytes to `id`, and is given no new value to read.
    let outcome = unsafe {
        libc::sysctlbyname(name.as_ptr(), id.as_mut_ptr().cast(), &mut length, ptr::null_mut(), 0)
    };
    id.truncate(length);
    (outcome == 0).then_some(id)
}

/// Where the volume of `path` is mounted, if it has the format APFS.
pub(super) fn apfs_volume_of(path: &Path) -> Option<PathBuf> {
    let text = |field: &[c_char]| -> Vec<u8> {
        field.iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect()
    };
    let volume = rustix::fs::statfs(path).ok()?;
    (text(&volume.f_fstypename) == b"apfs")
        .then(|| crate::path::from_bytes(&text(&volume.f_mntonname)).to_owned())
}

/// `struct vnode_fdinfo` of <sys/proc_info.h>, which the libc crate lacks.
#[repr(C)]
struct VnodeDescriptor {
    open_flags: u32,
    _rest_of_proc_fileinfo: [u32; 5],
    vnode: libc::vnode_info,
}

// The kernel's `PROC_PIDFDVNODEINFO_SIZE`.
const _: () = assert!(size_of::<VnodeDescriptor>() == 176);

/// The files that the processes of this user have open. Those of other users cannot be asked.
pub(super) fn open_descriptors() -> Vec<Descriptor> {
    let mut descriptors = Vec::new();
    for pid in all_pids() {
        for entry in descriptors_of(pid) {
            if entry.proc_fdtype == libc::PROX_FDTYPE_VNODE as u32 {
                descriptors.extend(describe(pid, entry.proc_fd));
            }
        }
    }
    descriptors
}

#[allow(unsafe_code)]
fn all_pids() -> Vec<c_int> {
    const PROC_ALL_PIDS: u32 = 1;
    // SAFETY: the call writes at most `size` bytes to `buffer`.
    list(0, |buffer, size| unsafe { libc::proc_listpids(PROC_ALL_PIDS, 0, buffer, size) })
}

#[allow(unsafe_code)]
fn descriptors_of(pid: c_int) -> Vec<libc::proc_fdinfo> {
    list(libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }, |buffer, size| {
        // SAFETY: the call writes at most `size` bytes to `buffer`.
        unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, buffer, size) }
    })
}

/// Calls one of libproc's listing functions. Given no buffer, each says how many bytes it needs,
/// with some to spare. Given one, it says how many it wrote. After an error it says 0.
fn list<T: Copy>(blank: T, fill: impl Fn(*mut c_void, c_int) -> c_int) -> Vec<T> {
    let count = |bytes: c_int| usize::try_from(bytes).unwrap_or(0) / size_of::<T>();
    let mut items = vec![blank; count(fill(ptr::null_mut(), 0))];
    if !items.is_empty() {
        let written = fill(items.as_mut_ptr().cast(), size_of_val(&items[..]) as c_int);
        items.truncate(count(written));
    }
    items
}

#[allow(unsafe_code)]
fn describe(pid: c_int, descriptor: c_int) -> Option<Descriptor> {
    const PROC_PIDFDVNODEINFO: c_int = 1;
    const FWRITE: u32 = 2;
    let size = size_of::<VnodeDescriptor>() as c_int;
    let mut info = MaybeUninit::<VnodeDescriptor>::zeroed();
    // SAFETY: the call writes at most `size` bytes, and any bytes are valid for these integers.
    let (written, info) = unsafe {
        let buffer = info.as_mut_ptr().cast();
        let written = libc::proc_pidfdinfo(pid, descriptor, PROC_PIDFDVNODEINFO, buffer, size);
        (written, info.assume_init())
    };
    let stat = &info.vnode.vi_stat;
    (written == size).then_some(Descriptor {
        pid: pid as u32,
        // `stat` reports the device as a signed number, which the standard library widens.
        file: (stat.vst_dev as libc::dev_t as u64, stat.vst_ino),
        can_write: info.open_flags & FWRITE != 0,
    })
}
