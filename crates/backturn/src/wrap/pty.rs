//! The user's terminal, the program's, and the signals between them.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read, Write},
    os::unix::{net::UnixStream, process::CommandExt},
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{Mode, OFlags},
    io::{Errno, FdFlags},
    process::{self, Pid, Signal, WaitOptions, WaitStatus},
    pty::{self, OpenptFlags},
    stdio::stdin,
    termios::{self, LocalModes, OptionalActions, Termios, Winsize},
};
use signal_hook::consts::{SIGCHLD, SIGWINCH};

use crate::{child, failure::Result};

/// How long a program gets to end in order.
const GRACE: Duration = Duration::from_secs(5);

/// The user's terminal in raw mode, until this is dropped.
pub(super) struct Terminal {
    before: Termios,
    /// Readable when a signal has come.
    wake: UnixStream,
    /// The last one that would have ended this process.
    fatal: Arc<AtomicUsize>,
}

impl Terminal {
    pub(super) fn take() -> io::Result<Self> {
        let ((wake, bell), fatal) = (UnixStream::pair()?, Arc::new(AtomicUsize::new(0)));
        wake.set_nonblocking(true)?;
        for signal in child::fatal_signals() {
            signal_hook::flag::register_usize(signal, fatal.clone(), signal as usize)?;
        }
        for signal in child::fatal_signals().chain([SIGCHLD, SIGWINCH]) {
            signal_hook::low_level::pipe::register(signal, bell.try_clone()?)?;
        }
        let terminal = Self { before: termios::tcgetattr(stdin())?, wake, fatal };
        terminal.make_raw().map(|()| terminal)
    }

    fn make_raw(&self) -> io::Result<()> {
        let mut raw = self.before.clone();
        raw.make_raw();
        Ok(termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?)
    }

    pub(super) fn size(&self) -> Winsize {
        termios::tcgetwinsize(stdin()).unwrap_or(Winsize {
            ws_row: 24,
            ws_col: 80,
            ws_xpixel: 0,
            ws_ypixel: 0,
        })
    }

    /// Gives the terminal back to the shell, until `fg`.
    pub(super) fn suspend(&self) -> io::Result<()> {
        termios::tcsetattr(stdin(), OptionalActions::Drain, &self.before)?;
        process::kill_current_process_group(Signal::TSTP)?;
        self.make_raw()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Drain, &self.before); // It may be gone.
    }
}

/// How the program's terminal treats what is typed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Echo {
    Shown,
    /// As at a password prompt.
    Hidden,
    /// The program reads key by key, and shows what it likes.
    Own,
}

pub(super) enum Happening {
    Printed(Vec<u8>),
    Typed(Vec<u8>),
    Resized,
    Stopped,
    Ended(u8),
    Nothing,
}

pub(super) struct Pty {
    master: File,
    monitor: Pid,
    /// Typed, and not yet taken by the program. Waiting for it could deadlock with its output.
    unsent: Vec<u8>,
    is_open: bool,
    status: Option<u8>,
}

fn status_number(status: WaitStatus) -> Option<u8> {
    status
        .exit_status()
        .or(status.terminating_signal().map(|signal| 128 + signal))
        .map(|number| number as u8)
}

impl Pty {
    pub(super) fn spawn(
        terminal: &Terminal,
        dir: &Path,
        program: &OsStr,
        arguments: &[OsString],
        (name, value): (&str, OsString),
    ) -> io::Result<Self> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master))?;
        let slave = rustix::fs::open(
            pty::ptsname(&master, Vec::new())?,
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        termios::tcsetattr(&slave, OptionalActions::Now, &terminal.before)?;
        termios::tcsetwinsize(&slave, terminal.size())?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg("-C")
            .arg(dir)
            .args(["monitor", "--"])
            .arg(program)
            .args(arguments)
            .env(name, value);
        let monitor = Pid::from_child(
            &command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave).spawn()?,
        );
        Ok(Self { master: master.into(), monitor, unsent: Vec::new(), is_open: true, status: None })
    }

    pub(super) fn send(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
    }

    pub(super) fn resize(&self, size: Winsize) {
        let _ = termios::tcsetwinsize(&self.master, size); // The program may just have ended.
    }

    pub(super) fn resume(&self) {
        let _ = process::kill_process(self.monitor, Signal::CONT); // As above.
    }

    pub(super) fn echo(&self) -> Echo {
        match termios::tcgetattr(&self.master).map(|modes| modes.local_modes) {
            Ok(modes) if modes.contains(LocalModes::ECHO) => Echo::Shown,
            Ok(modes) if !modes.contains(LocalModes::ICANON) => Echo::Own,
            _ => Echo::Hidden,
        }
    }

    fn signal_program(&self, signal: Signal) {
        let _ = termios::tcgetpgrp(&self.master)
            .and_then(|group| process::kill_process_group(group, signal)); // As above.
    }

    fn read(&mut self) -> Option<Vec<u8>> {
        let mut bytes = vec![0; 64 << 10];
        match self.master.read(&mut bytes) {
            Ok(length @ 1..) => return Some(bytes[..length].to_vec()),
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) => {}
            _ => self.is_open = false,
        }
        None
    }

    /// Waits for the next thing to happen. Without `terminal`, that can only be output.
    pub(super) fn next(
        &mut self,
        terminal: Option<&Terminal>,
        limit: Option<Duration>,
    ) -> io::Result<Happening> {
        if let Some(status) = self.status.filter(|_| terminal.is_some()) {
            return Ok(self.read().map_or(Happening::Ended(status), Happening::Printed));
        }
        let taken = self.master.write(&self.unsent).unwrap_or(0);
        self.unsent.drain(..taken);
        let (input, wanted) = (
            stdin(),
            if self.unsent.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT },
        );
        let mut sources: Vec<_> = terminal
            .into_iter()
            .flat_map(|terminal| {
                [PollFd::new(&terminal.wake, PollFlags::IN), PollFd::new(&input, PollFlags::IN)]
            })
            .collect();
        sources.extend(self.is_open.then(|| PollFd::new(&self.master, wanted)));
        match poll(&mut sources, limit.and_then(|limit| Timespec::try_from(limit).ok()).as_ref()) {
            Err(Errno::INTR) => return Ok(Happening::Nothing),
            polled => polled?,
        };
        let [has_signal, has_keys] =
            [0, 1].map(|index| terminal.is_some() && !sources[index].revents().is_empty());
        if has_keys && !has_signal {
            let mut bytes = vec![0; 64 << 10];
            return match rustix::io::read(input, &mut bytes[..]) {
                Ok(length @ 1..) => Ok(Happening::Typed(bytes[..length].to_vec())),
                Err(Errno::INTR | Errno::AGAIN) => Ok(Happening::Nothing),
                _ => self.end().map(|()| Happening::Ended(129)),
            };
        }
        // What the program printed before it stopped must be shown first.
        if let Some(bytes) = self.read() {
            return Ok(Happening::Printed(bytes));
        }
        let Some(terminal) = terminal.filter(|_| has_signal) else { return Ok(Happening::Nothing) };
        let _ = (&terminal.wake).read(&mut [0; 256]); // How many signals came is of no interest.
        Signal::from_named_raw(terminal.fatal.swap(0, Relaxed) as i32)
            .into_iter()
            .for_each(|signal| self.signal_program(signal));
        let status =
            process::waitpid(Some(self.monitor), WaitOptions::NOHANG | WaitOptions::UNTRACED)?
                .map(|(_, status)| status);
        self.status = status.and_then(status_number);
        Ok(if status.is_some_and(|status| status.stopped()) {
            Happening::Stopped
        } else {
            Happening::Resized
        })
    }

    /// Ends the program, by force if need be, and drops what it still prints.
    pub(super) fn end(&mut self) -> io::Result<()> {
        for signal in [Signal::TERM, Signal::KILL] {
            self.signal_program(signal);
            let began = Instant::now();
            while self.is_open && began.elapsed() < GRACE {
                self.next(None, Some(GRACE / 100))?;
            }
        }
        let _ = process::kill_process(self.monitor, Signal::KILL); // It has mostly ended by itself.
        process::waitpid(Some(self.monitor), WaitOptions::empty())?;
        Ok(())
    }
}

/// Leads the program's session, as a shell would. If the program led it, the kernel would drop
/// its Ctrl-Z, since no one in the session could continue it.
pub fn monitor(command: &mut Command) -> Result<u8> {
    let cannot = |cause: Errno| super::lost(cause.into());
    process::setsid().and_then(|_| process::ioctl_tiocsctty(stdin())).map_err(cannot)?;
    #[allow(unsafe_code)]
    // SAFETY: between the fork and the exec this only makes system calls, and allocates nothing.
    unsafe {
        command.process_group(0).pre_exec(|| {
            // Taking the terminal from the background raises this signal.
            let before = libc::signal(libc::SIGTTOU, libc::SIG_IGN);
            let taken = termios::tcsetpgrp(stdin(), process::getpgrp());
            libc::signal(libc::SIGTTOU, before);
            Ok(taken?)
        });
    }
    let program = Pid::from_child(&child::spawn(command)?);
    loop {
        match process::waitpid(Some(program), WaitOptions::UNTRACED)
            .map(|waited| waited.and_then(|(_, status)| status_number(status)))
        {
            Ok(Some(status)) => return Ok(status),
            Ok(None) => process::kill_process(process::getpid(), Signal::STOP)
                .and_then(|()| process::kill_process_group(program, Signal::CONT))
                .map_err(cannot)?,
            Err(Errno::INTR) => {}
            Err(cause) => return Err(cannot(cause)),
        }
    }
}
