//! What only happens on a terminal: questions, colour, the pager and the progress bar.

use std::{
    fs::File,
    io::{Read, Write},
    process::{Child, Command},
    sync::{Arc, Mutex},
};

use rustix::pty::{self, OpenptFlags};

use crate::sandbox::{Sandbox, wait_until};

pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let keyboard = File::from(
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap(),
        );
        pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
        let flags =
            rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let end = || {
            rustix::fs::open(
                pty::ptsname(&keyboard, Vec::new()).unwrap(),
                flags,
                rustix::fs::Mode::empty(),
            )
            .unwrap()
        };
        let child =
            command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let screen = Arc::new(Mutex::new(Vec::new()));
        let (mut output, shared) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shared.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { child, keyboard, screen }
    }

    fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        wait_until(|| {
            let has_ended = Arc::strong_count(&self.screen) == 1;
            assert!(self.screen().contains(text) || !has_ended, "no `{text}` in {}", self.screen());
            self.screen().contains(text)
        });
        self
    }

    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for the exit, and returns all that was shown.
    #[track_caller]
    pub fn expect(&mut self, status: i32) -> String {
        assert_eq!(self.child.wait().unwrap().code(), Some(status), "{}", self.screen());
        wait_until(|| Arc::strong_count(&self.screen) == 1);
        self.screen()
    }
}

#[test]
fn a_change_is_asked_about() {
    let sandbox = Sandbox::new("echo a > a");
    sandbox.turn("echo b > a");
    for (answer, status, content) in [("\n", 3, "b\n"), ("y\n", 0, "a\n")] {
        Terminal::start(sandbox.backturn("restore 0"))
            .wait_for("[y/N]")
            .send(answer)
            .expect(status);
        assert_eq!(sandbox.read("a"), content);
    }
}

#[test]
fn a_file_that_changes_before_the_yes_refuses_with_the_new_plan() {
    let sandbox = Sandbox::new("echo a > a");
    sandbox.turn("echo b > a");
    let mut terminal = Terminal::start(sandbox.backturn("--color never restore 0"));
    terminal.wait_for("M a  +1 -1").wait_for("[y/N]");
    sandbox.sh("echo mine >> a");
    terminal.send("y\n").wait_for("M a  +1 -2").wait_for("a has changed since").expect(3);
    assert_eq!(sandbox.read("a"), "b\nmine\n");
}

#[test]
fn a_diff_is_coloured_paged_and_harmless() {
    let sandbox = Sandbox::new("echo a > a");
    sandbox.turn(r"printf 'b\033[2J\n' > a");
    let mut paged = sandbox.backturn("diff");
    paged.env("PAGER", "sed s/^/paged:/");
    let screen = Terminal::start(paged).expect(0);
    assert!(screen.contains("paged:\u{1b}[32m+b\\u{1b}[2J"), "{screen:?}");
    let mut plain = sandbox.backturn("show 1 a");
    plain.env("NO_COLOR", "1").env("PAGER", "no-such-pager");
    assert_eq!(Terminal::start(plain).expect(0), "b\\u{1b}[2J\r\n");
}

#[test]
fn slow_work_shows_progress() {
    let sandbox = Sandbox::new("echo a > a; backturn save");
    let lock = File::open(sandbox.store().join("backturn/lock")).unwrap();
    lock.lock().unwrap();
    let mut terminal = Terminal::start(sandbox.backturn("save"));
    terminal.wait_for("Waiting for another backturn");
    drop(lock);
    terminal.wait_for("Saved").expect(0);
}
