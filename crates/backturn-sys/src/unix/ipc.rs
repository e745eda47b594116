//! The daemon's socket on Linux.

use std::{
    fs,
    io::{self, Read, Write},
    os::{
        fd::AsRawFd,
        unix::net::{UnixListener, UnixStream},
    },
    path::Path,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    net::{AddressFamily, SocketAddrUnix, SocketType},
};

use crate::{ipc::Readiness, watch::Watcher};

/// Calls `open` with a name for `socket` that is short enough for a socket's address.
fn with_short_path<T>(socket: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = fs::File::open(socket.parent().unwrap_or(socket))?;
    let short_folder = format!("/proc/self/fd/{}", folder.as_raw_fd());
    open(&Path::new(&short_folder).join(socket.file_name().unwrap_or_default()))
}

/// One end of a connection, on which every read and write has a time limit.
pub struct Connection(UnixStream);

impl Connection {
    pub fn open(socket: &Path, limit: Duration) -> io::Result<Self> {
        let unconnected = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
        // The limit is set first, or a hung listener's full queue would block the connection.
        let connection = Self::with_limit(unconnected.into(), limit)?;
        with_short_path(socket, |path| {
            Ok(rustix::net::connect(&connection.0, &SocketAddrUnix::new(path)?)?)
        })?;
        Ok(connection)
    }

    fn with_limit(stream: UnixStream, limit: Duration) -> io::Result<Self> {
        stream.set_read_timeout(Some(limit))?;
        stream.set_write_timeout(Some(limit))?;
        Ok(Self(stream))
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub struct Listener(UnixListener);

impl Listener {
    /// Listens at `socket`, which must not exist, for its owner alone.
    pub fn bind(socket: &Path) -> io::Result<Self> {
        let listener = with_short_path(socket, |path| UnixListener::bind(path))?;
        crate::fs::set_mode_at(socket, 0o600)?;
        Ok(Self(listener))
    }

    pub fn accept(&self, limit: Duration) -> io::Result<Connection> {
        Connection::with_limit(self.0.accept()?.0, limit)
    }

    /// Waits at most `limit` for a caller, or for events of `watcher` if there is one.
    pub fn wait(&self, watcher: Option<&Watcher>, limit: Duration) -> io::Result<Readiness> {
        let mut sources = vec![PollFd::new(&self.0, PollFlags::IN)];
        if let Some(watcher) = watcher {
            sources.push(PollFd::from_borrowed_fd(watcher.fd(), PollFlags::IN));
        }
        match poll(&mut sources, Some(&Timespec::try_from(limit).map_err(io::Error::other)?)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(cause) => return Err(cause.into()),
        }
        let is_ready = |index| {
            sources.get(index).is_some_and(|source: &PollFd<'_>| !source.revents().is_empty())
        };
        Ok(Readiness { has_caller: is_ready(0), has_events: is_ready(1) })
    }
}
