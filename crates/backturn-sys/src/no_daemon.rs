//! The daemon's calls on a system that has no daemon. No value of these types can be made.

use std::{io, path::Path, time::Duration};

use crate::{ipc::Readiness, watch::Event};

pub enum Watcher {}

impl Watcher {
    pub const IS_SUPPORTED: bool = false;

    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn add(&self, _: &Path) -> io::Result<i32> {
        match *self {}
    }

    pub fn add_for_losses(&self, _: &Path) -> io::Result<i32> {
        match *self {}
    }

    pub fn remove(&self, _: i32) {
        match *self {}
    }

    pub fn drain(&self, _: impl FnMut(i32, Event<'_>)) -> io::Result<()> {
        match *self {}
    }
}

pub enum Connection {}

impl Connection {
    pub fn open(_: &Path, _: Duration) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl io::Read for Connection {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        match *self {}
    }
}

impl io::Write for Connection {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        match *self {}
    }

    fn flush(&mut self) -> io::Result<()> {
        match *self {}
    }
}

pub enum Listener {}

impl Listener {
    pub fn bind(_: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn accept(&self, _: Duration) -> io::Result<Connection> {
        match *self {}
    }

    pub fn wait(&self, _: Option<&Watcher>, _: Duration) -> io::Result<Readiness> {
        match *self {}
    }
}
