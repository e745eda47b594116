//! The pseudo-terminals of Unix.
//!
//! The program is not started directly. A monitor process leads its session, as a shell would. If
//! the program led the session, the kernel would drop its Ctrl-Z, since no process in the session
//! could continue it.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Child, Command},
    time::{Duration, Instant},
};

use rustix::{
    fs::{Mode, OFlags},
    io::{Errno, FdFlags},
    process::{self, Pid, Signal, WaitOptions, WaitStatus},
    pty::{self, OpenptFlags},
    stdio::stdin,
    termios::{self, LocalModes, OptionalActions},
};

use super::select;
use crate::{
    pty::{Echo, Event},
    terminal::{CLOSED_EXIT_CODE, RawTerminal, Size},
};

/// How long a program gets to end in order.
const GRACE: Duration = Duration::from_secs(5);
const BUFFER_BYTES: usize = 64 << 10;

pub struct Pty {
    master: File,
    monitor: Pid,
    /// Input that the program has not taken yet. Waiting for it could deadlock with its output.
    unsent: Vec<u8>,
    /// Some process still has the other end open.
    is_open: bool,
    exit_code: Option<u8>,
}

/// What a wait found ready, besides the program's output.
struct Ready {
    signal: bool,
    input: bool,
}

/// `None` for a process that has only stopped.
fn exit_code(status: WaitStatus) -> Option<u8> {
    let by_signal = status.terminating_signal().map(|signal| 128 + signal);
    status.exit_status().or(by_signal).map(|code| code as u8)
}

impl Pty {
    pub const IS_SUPPORTED: bool = true;

    /// Starts `monitor` on a new pseudo-terminal with the modes and size of `terminal`. That
    /// command must call [`lead_session`], start the program, and call [`supervise`].
    pub fn spawn(terminal: &RawTerminal, mut monitor: Command) -> io::Result<Self> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        termios::tcsetattr(&slave, OptionalActions::Now, &terminal.original_modes)?;
        termios::tcsetwinsize(&slave, terminal.size().0)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        monitor.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
        Ok(Self {
            master: master.into(),
            monitor: Pid::from_child(&monitor.spawn()?),
            unsent: Vec::new(),
            is_open: true,
            exit_code: None,
        })
    }

    /// Queues input for the program. It is written during the next waits.
    pub fn send(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
    }

    pub fn resize(&self, size: Size) {
        let _ = termios::tcsetwinsize(&self.master, size.0); // The program may just have ended.
    }

    /// Continues a suspended program.
    pub fn resume(&self) {
        let _ = process::kill_process(self.monitor, Signal::CONT); // It may just have ended.
    }

    pub fn echo(&self) -> Echo {
        match termios::tcgetattr(&self.master).map(|modes| modes.local_modes) {
            Ok(modes) if modes.contains(LocalModes::ECHO) => Echo::Shown,
            Ok(modes) if !modes.contains(LocalModes::ICANON) => Echo::ByProgram,
            _ => Echo::Hidden,
        }
    }

    /// Waits for the program or the user to do something, for at most `timeout`.
    pub fn next_event(
        &mut self,
        terminal: &RawTerminal,
        timeout: Option<Duration>,
    ) -> io::Result<Event> {
        if let Some(code) = self.exit_code {
            return Ok(self.read_output().map_or(Event::Exited(code), Event::Output));
        }
        let ready = self.wait(Some(terminal), timeout)?;
        if ready.input && !ready.signal {
            return self.read_input();
        }
        // What the program printed before it stopped must be shown first.
        if let Some(bytes) = self.read_output() {
            return Ok(Event::Output(bytes));
        }
        if !ready.signal {
            return Ok(Event::Idle);
        }
        if let Some(signal) = terminal.take_terminating_signal() {
            self.signal_program(signal);
        }
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
        match process::waitpid(Some(self.monitor), options)? {
            Some((_, status)) if status.stopped() => return Ok(Event::Suspended),
            Some((_, status)) => self.exit_code = exit_code(status),
            None => {}
        }
        Ok(Event::Resized)
    }

    /// Waits only for the program's output, for at most `timeout`.
    pub fn next_output(&mut self, timeout: Duration) -> io::Result<Option<Vec<u8>>> {
        self.wait(None, Some(timeout))?;
        Ok(self.read_output())
    }

    /// Ends the program, by force if need be, and drops what it still prints.
    pub fn end(&mut self) -> io::Result<()> {
        for signal in [Signal::TERM, Signal::KILL] {
            self.signal_program(signal);
            let began = Instant::now();
            while self.is_open && began.elapsed() < GRACE {
                self.next_output(GRACE / 100)?;
            }
        }
        let _ = process::kill_process(self.monitor, Signal::KILL); // It has mostly ended by itself.
        process::waitpid(Some(self.monitor), WaitOptions::empty())?;
        Ok(())
    }

    /// Writes what input the program will take, and waits for it or for `terminal`.
    fn wait(
        &mut self,
        terminal: Option<&RawTerminal>,
        timeout: Option<Duration>,
    ) -> io::Result<Ready> {
        let taken = self.master.write(&self.unsent).unwrap_or(0);
        self.unsent.drain(..taken);

        let signals = terminal.map(|terminal| terminal.signal_pipe.as_fd());
        let keyboard = terminal.map(|_| stdin());
        let program = self.is_open.then(|| self.master.as_fd());
        let writer = program.filter(|_| !self.unsent.is_empty());
        let [signal, input, _] = select::wait([signals, keyboard, program], writer, timeout)?;
        Ok(Ready { signal, input })
    }

    fn read_input(&mut self) -> io::Result<Event> {
        let mut buffer = vec![0; BUFFER_BYTES];
        match rustix::io::read(stdin(), &mut buffer[..]) {
            Ok(length @ 1..) => Ok(Event::Input(buffer[..length].to_vec())),
            Err(Errno::INTR | Errno::AGAIN) => Ok(Event::Idle),
            // The user's terminal was closed.
            Ok(0) | Err(_) => {
                self.end()?;
                Ok(Event::Exited(CLOSED_EXIT_CODE))
            }
        }
    }

    fn read_output(&mut self) -> Option<Vec<u8>> {
        use io::ErrorKind::{Interrupted, WouldBlock};
        let mut buffer = vec![0; BUFFER_BYTES];
        match self.master.read(&mut buffer) {
            Ok(length @ 1..) => return Some(buffer[..length].to_vec()),
            Err(cause) if matches!(cause.kind(), WouldBlock | Interrupted) => {}
            Ok(0) | Err(_) => self.is_open = false,
        }
        None
    }

    fn signal_program(&self, signal: Signal) {
        if let Ok(group) = termios::tcgetpgrp(&self.master) {
            let _ = process::kill_process_group(group, signal); // It may just have ended.
        }
    }
}

/// In the monitor: takes control of the pseudo-terminal, and sets `program` up to start in its
/// foreground.
#[allow(unsafe_code)]
pub fn lead_session(program: &mut Command) -> io::Result<()> {
    process::setsid()?;
    process::ioctl_tiocsctty(stdin())?;
    // SAFETY: between the fork and the exec this only makes system calls, and allocates nothing.
    unsafe {
        program.process_group(0).pre_exec(|| {
            // Taking the terminal from the background raises this signal.
            let handler = libc::signal(libc::SIGTTOU, libc::SIG_IGN);
            let taken = termios::tcsetpgrp(stdin(), process::getpgrp());
            libc::signal(libc::SIGTTOU, handler);
            Ok(taken?)
        });
    }
    Ok(())
}

/// In the monitor: waits for `program` to end, and returns its exit code. Whenever the program is
/// suspended, so is the monitor, which is how [`Pty`] learns of it.
pub fn supervise(program: &Child) -> io::Result<u8> {
    let program = Pid::from_child(program);
    loop {
        let waited = match process::waitpid(Some(program), WaitOptions::UNTRACED) {
            Err(Errno::INTR) => continue,
            waited => waited?,
        };
        if let Some(code) = waited.and_then(|(_, status)| exit_code(status)) {
            return Ok(code);
        }
        process::kill_process(process::getpid(), Signal::STOP)?;
        process::kill_process_group(program, Signal::CONT)?;
    }
}
