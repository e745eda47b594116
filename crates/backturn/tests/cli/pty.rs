//! A terminal to run programs on: it keeps what they print, draws it, and answers their queries.

use std::{
    fs::File,
    io::{Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use bstr::ByteSlice;
use rustix::{
    fs::{Mode, OFlags},
    process::{Pid, Signal},
    pty::{self, OpenptFlags},
    termios::{self, Winsize},
};

use crate::sandbox::wait_until;

pub struct Terminal {
    child: Child,
    pub keyboard: File,
    shown: Arc<Mutex<(Vec<u8>, vt100::Parser)>>,
}

/// Starts `command` on a new terminal, which hangs up when the file is closed.
pub fn spawn(mut command: Command, columns: u16, rows: u16) -> (Child, File) {
    // Other tests start programs meanwhile, so the flag is set at once where that is possible.
    #[cfg(target_os = "linux")]
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
    let keyboard = File::from(pty::openpt(flags).unwrap());
    rustix::io::fcntl_setfd(&keyboard, rustix::io::FdFlags::CLOEXEC).unwrap();
    pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
    termios::tcsetwinsize(
        &keyboard,
        Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
    )
    .unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let end = || {
        rustix::fs::open(pty::ptsname(&keyboard, Vec::new()).unwrap(), flags, Mode::empty())
            .unwrap()
    };
    command
        .env("TERM", "xterm-256color")
        .env("LANG", "C.UTF-8")
        .stdin(end())
        .stdout(end())
        .stderr(end());
    #[allow(unsafe_code)]
    // SAFETY: these are two system calls, which take no lock and allocate nothing.
    unsafe {
        command.pre_exec(|| {
            Ok(rustix::process::setsid()
                .and_then(|_| rustix::process::ioctl_tiocsctty(rustix::stdio::stdin()))?)
        });
    }
    (command.spawn().unwrap(), keyboard)
}

impl Terminal {
    pub fn start(command: Command) -> Self {
        Self::sized(command, 100, 30)
    }

    pub fn sized(command: Command, columns: u16, rows: u16) -> Self {
        let (child, keyboard) = spawn(command, columns, rows);
        let shown = Arc::new(Mutex::new((
            Vec::new(),
            vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0),
        )));
        let (mut line, shared) = (keyboard.try_clone().unwrap(), shown.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 65536];
            while let Ok(length @ 1..) = line.read(&mut buffer) {
                let (printed, parser) = &mut *shared.lock().unwrap();
                printed.extend(&buffer[..length]);
                parser.process(&buffer[..length]);
                let (row, column) = parser.screen().cursor_position();
                let answers = [
                    ("\x1b[6n", format!("\x1b[{};{}R", row + 1, column + 1)),
                    ("\x1b[c", "\x1b[?62c".to_owned()),
                ];
                for (_, answer) in
                    answers.iter().filter(|(query, _)| buffer[..length].contains_str(query))
                {
                    let _ = line.write_all(answer.as_bytes()); // The program may have ended.
                }
            }
        });
        Self { child, keyboard, shown }
    }

    /// All that was printed, with its escape sequences.
    pub fn printed(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap().0).into_owned()
    }

    /// What one would see now.
    pub fn screen(&self) -> vt100::Screen {
        self.shown.lock().unwrap().1.screen().clone()
    }

    #[track_caller]
    pub fn wait_until(
        &mut self,
        what: &str,
        mut condition: impl FnMut(&Self) -> bool,
    ) -> &mut Self {
        let began = Instant::now();
        loop {
            let is_over =
                Arc::strong_count(&self.shown) == 1 || began.elapsed() > Duration::from_secs(40);
            if condition(self) {
                return self;
            }
            assert!(!is_over, "no `{what}` on the screen:\n{}", self.screen().contents());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Waits until `text` has been printed at any time.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        self.wait_until(text, |terminal| terminal.printed().contains(text))
    }

    /// Waits until `text` is on the screen.
    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        self.wait_until(text, |terminal| terminal.screen().contents().contains(text))
    }

    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.shown
            .lock()
            .unwrap()
            .1
            .screen_mut()
            .set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        termios::tcsetwinsize(
            &self.keyboard,
            Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();
        self
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Programs take keys that come without a pause for a paste or an escape sequence.
    pub fn pause(&mut self, milliseconds: u64) -> &mut Self {
        std::thread::sleep(Duration::from_millis(milliseconds));
        self
    }

    /// Waits for the exit, and returns all that was printed.
    #[track_caller]
    pub fn expect(&mut self, status: i32) -> String {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(status), "{}", self.printed());
        wait_until(|| Arc::strong_count(&self.shown) == 1);
        self.printed()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        for signal in [Signal::HUP, Signal::KILL] {
            let began = Instant::now();
            if self.child.try_wait().unwrap().is_none() {
                let _ = rustix::process::kill_process_group(Pid::from_child(&self.child), signal);
            }
            while self.child.try_wait().unwrap().is_none()
                && began.elapsed() < Duration::from_secs(5)
            {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}
