//! Reading from a pipe whose writer may never finish.

use std::{
    fs::File,
    io::{self, PipeReader, Read},
    os::fd::{AsFd, OwnedFd},
    time::Instant,
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A reader that fails with [`io::ErrorKind::TimedOut`] if it would have to wait past a deadline.
pub struct DeadlineReader {
    /// It has no buffer, or `poll` would wait for bytes that were read already.
    source: File,
    deadline: Instant,
}

impl DeadlineReader {
    pub fn stdin(deadline: Instant) -> io::Result<Self> {
        Ok(Self { source: io::stdin().as_fd().try_clone_to_owned()?.into(), deadline })
    }

    pub fn pipe(pipe: PipeReader, deadline: Instant) -> Self {
        Self { source: OwnedFd::from(pipe).into(), deadline }
    }

    pub fn set_deadline(&mut self, deadline: Instant) {
        self.deadline = deadline;
    }
}

impl Read for DeadlineReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let remaining = self.deadline.saturating_duration_since(Instant::now());
        let timeout = Timespec::try_from(remaining).map_err(io::Error::other)?;
        match poll(&mut [PollFd::new(&self.source, PollFlags::IN)], Some(&timeout))? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => self.source.read(buffer),
        }
    }
}
