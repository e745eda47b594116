//! backturn does not relay a pseudo-console on Windows. No value of this type can be made.

use std::{
    convert::Infallible,
    io,
    process::{Child, Command},
    time::Duration,
};

use crate::{
    pty::{Echo, Event},
    terminal::{RawTerminal, Size},
};

pub struct Pty(Infallible);

impl Pty {
    pub const IS_SUPPORTED: bool = false;

    pub fn spawn(_: &RawTerminal, _: Command) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn send(&mut self, _: &[u8]) {
        match self.0 {}
    }

    pub fn resize(&self, size: Size) {
        match size.0 {}
    }

    pub fn resume(&self) {
        match self.0 {}
    }

    pub fn echo(&self) -> Echo {
        match self.0 {}
    }

    pub fn next_event(&mut self, _: &RawTerminal, _: Option<Duration>) -> io::Result<Event> {
        match self.0 {}
    }

    pub fn next_output(&mut self, _: Duration) -> io::Result<Option<Vec<u8>>> {
        match self.0 {}
    }

    pub fn end(&mut self) -> io::Result<()> {
        match self.0 {}
    }
}

pub fn lead_session(_: &mut Command) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn supervise(_: &Child) -> io::Result<u8> {
    Err(io::ErrorKind::Unsupported.into())
}
