//! The user's terminal, which is this process's stdin.

use std::{
    io::{self, Read},
    os::unix::net::UnixStream,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    process::{self, Signal},
    stdio::stdin,
    termios::{self, OptionalActions, Termios, Winsize},
};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGWINCH};

use crate::signal::terminating_signals;

/// The exit code that a shell reports for a process whose terminal was closed.
pub const CLOSED_EXIT_CODE: u8 = 128 + SIGHUP as u8;

/// Has the terminal show colours for their escape codes, and returns whether it does.
pub fn enable_colors() -> bool {
    true
}

/// Blocks until the terminal may have been closed. [`is_closed`] then tells for certain.
pub fn wait_for_hangup() {
    // On macOS `poll` does not report a hang-up, so one may have happened at any time.
    if cfg!(target_os = "macos") {
        return;
    }
    // With no event asked for, only a hang-up or an error ends the wait.
    while poll(&mut [PollFd::new(&stdin(), PollFlags::empty())], None) == Err(Errno::INTR) {}
}

pub fn is_closed() -> bool {
    termios::tcgetattr(stdin()).is_err()
}

/// The size of a terminal.
#[derive(Clone, Copy)]
pub struct Size(pub(crate) Winsize);

impl Size {
    pub fn rows(self) -> u16 {
        self.0.ws_row
    }

    pub fn columns(self) -> u16 {
        self.0.ws_col
    }
}

/// The terminal in raw mode, until this is dropped. Meanwhile, requests to end this process are
/// kept for [`crate::pty::Pty`] to pass on.
pub struct RawTerminal {
    pub(crate) original_modes: Termios,
    /// Becomes readable when a signal arrives.
    pub(crate) signal_pipe: UnixStream,
    /// The number of the last signal that would have ended this process, or 0.
    terminating_signal: Arc<AtomicUsize>,
}

impl RawTerminal {
    pub fn enter() -> io::Result<Self> {
        let (signal_pipe, signal_writer) = UnixStream::pair()?;
        signal_pipe.set_nonblocking(true)?;
        let terminating_signal = Arc::new(AtomicUsize::new(0));
        for signal in terminating_signals() {
            signal_hook::flag::register_usize(signal, terminating_signal.clone(), signal as usize)?;
        }
        for signal in terminating_signals().chain([SIGCHLD, SIGWINCH]) {
            signal_hook::low_level::pipe::register(signal, signal_writer.try_clone()?)?;
        }
        let original_modes = termios::tcgetattr(stdin())?;
        let terminal = Self { original_modes, signal_pipe, terminating_signal };
        terminal.make_raw()?;
        Ok(terminal)
    }

    fn make_raw(&self) -> io::Result<()> {
        let mut raw = self.original_modes.clone();
        raw.make_raw();
        Ok(termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?)
    }

    fn restore_modes(&self) -> io::Result<()> {
        Ok(termios::tcsetattr(stdin(), OptionalActions::Drain, &self.original_modes)?)
    }

    pub fn size(&self) -> Size {
        let usual = Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
        Size(termios::tcgetwinsize(stdin()).unwrap_or(usual))
    }

    /// Gives the terminal back to the shell, and returns after `fg`.
    pub fn suspend(&self) -> io::Result<()> {
        self.restore_modes()?;
        process::kill_current_process_group(Signal::TSTP)?;
        self.make_raw()
    }

    /// Empties the signal pipe, and returns the signal that asked this process to end, if one did.
    pub(crate) fn take_terminating_signal(&self) -> Option<Signal> {
        let _ = (&self.signal_pipe).read(&mut [0; 256]); // The number of signals does not matter.
        Signal::from_named_raw(self.terminating_signal.swap(0, Relaxed) as i32)
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = self.restore_modes(); // The terminal may be gone.
    }
}
