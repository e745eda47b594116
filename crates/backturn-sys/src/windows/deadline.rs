//! Reading from a pipe whose writer may never finish.
//!
//! An anonymous pipe cannot be polled here, so a thread does the reading. It ends with the process.

use std::{
    collections::VecDeque,
    io::{self, PipeReader, Read},
    sync::mpsc::{Receiver, RecvTimeoutError, sync_channel},
    time::Instant,
};

/// A reader that fails with [`io::ErrorKind::TimedOut`] if it would have to wait past a deadline.
pub struct DeadlineReader {
    chunks: Receiver<io::Result<Vec<u8>>>,
    unread: VecDeque<u8>,
    deadline: Instant,
}

impl DeadlineReader {
    pub fn stdin(deadline: Instant) -> io::Result<Self> {
        Ok(Self::new(io::stdin(), deadline))
    }

    pub fn pipe(pipe: PipeReader, deadline: Instant) -> Self {
        Self::new(pipe, deadline)
    }

    fn new(mut source: impl Read + Send + 'static, deadline: Instant) -> Self {
        let (sender, chunks) = sync_channel(1);
        std::thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let chunk = source.read(&mut buffer).map(|length| buffer[..length].to_vec());
                let is_last = !chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
                if sender.send(chunk).is_err() || is_last {
                    return;
                }
            }
        });
        Self { chunks, unread: VecDeque::new(), deadline }
    }

    pub fn set_deadline(&mut self, deadline: Instant) {
        self.deadline = deadline;
    }
}

impl Read for DeadlineReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            let remaining = self.deadline.saturating_duration_since(Instant::now());
            self.unread = match self.chunks.recv_timeout(remaining) {
                Ok(chunk) => chunk?.into(),
                Err(RecvTimeoutError::Timeout) => return Err(io::ErrorKind::TimedOut.into()),
                Err(RecvTimeoutError::Disconnected) => return Ok(0),
            };
        }
        self.unread.read(buffer)
    }
}
