//! The user's console.

use std::{convert::Infallible, io};

/// The exit code that a shell reports for a process whose terminal was closed.
pub const CLOSED_EXIT_CODE: u8 = 129;

/// Has the console show colours for their escape codes, and returns whether it does.
pub fn enable_colors() -> bool {
    anstyle_query::windows::enable_ansi_colors() == Some(true)
}

/// Never returns, since closing a console ends its processes.
pub fn wait_for_hangup() {
    loop {
        std::thread::park();
    }
}

pub fn is_closed() -> bool {
    false
}

/// Only a [`crate::pty::Pty`] needs a size, so no value of this type can be made.
#[derive(Clone, Copy)]
pub struct Size(pub(super) Infallible);

impl Size {
    pub fn rows(self) -> u16 {
        match self.0 {}
    }

    pub fn columns(self) -> u16 {
        match self.0 {}
    }
}

/// Likewise, no value of this type can be made.
pub struct RawTerminal(Infallible);

impl RawTerminal {
    pub fn enter() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn size(&self) -> Size {
        match self.0 {}
    }

    pub fn suspend(&self) -> io::Result<()> {
        match self.0 {}
    }
}

/// On Unix, dropping one gives the terminal back.
impl Drop for RawTerminal {
    fn drop(&mut self) {
        match self.0 {}
    }
}
