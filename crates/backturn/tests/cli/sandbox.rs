//! A scratch project with a home of its own, and ways to act on it and look at it.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    io::Write,
    os::unix::{
        fs::PermissionsExt,
        process::{CommandExt, ExitStatusExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Once},
    time::{Duration, Instant},
};

use bstr::BString;
use serde_json::Value;
use signal_hook::{
    consts::{SIGINT, SIGKILL},
    flag::register_conditional_default,
};

const NOBODY: u32 = 65534;

pub struct Sandbox {
    top: tempfile::TempDir,
    pub project: PathBuf,
    pub program: PathBuf,
    pub variables: Vec<(&'static str, String)>,
    user: Option<u32>,
}

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub was_killed: bool,
    pub stdout: BString,
    pub out: String,
    pub err: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    File(u32, BString),
    Link(PathBuf),
    Folder(u32),
}

pub type State = BTreeMap<PathBuf, Item>;

impl Sandbox {
    /// A project that the shell script `setup` fills.
    pub fn new(setup: &str) -> Self {
        Self::for_user(None, setup)
    }

    /// The same as a git repository, with everything committed.
    pub fn in_git(setup: &str) -> Self {
        Self::new(&format!("git init -q\n{setup}\ngit add -A; git commit -qm start --allow-empty"))
    }

    /// Everything runs as a user whom permissions bind, which they do not root.
    pub fn unprivileged(setup: &str) -> Self {
        Self::for_user(rustix::process::geteuid().is_root().then_some(NOBODY), setup)
    }

    fn for_user(user: Option<u32>, setup: &str) -> Self {
        // A shell starts background jobs with Ctrl-C ignored, which children would inherit.
        static HEEDS_CTRL_C: Once = Once::new();
        HEEDS_CTRL_C.call_once(|| {
            register_conditional_default(SIGINT, Arc::new(true.into())).unwrap();
        });
        let top = tempfile::tempdir().unwrap();
        let project = top.path().canonicalize().unwrap().join("project");
        let mut sandbox = Self {
            top,
            project,
            program: env!("CARGO_BIN_EXE_backturn").into(),
            variables: Vec::new(),
            user: None,
        };
        for folder in ["project", "home", "bin", "tmp"] {
            fs::create_dir(sandbox.beside(folder)).unwrap();
        }
        let identity = "[user]\nname = Test\nemail = test@localhost\n[init]\ndefaultBranch = main\n[maintenance]\nauto = false\n";
        fs::write(sandbox.beside("home/.gitconfig"), identity).unwrap();
        let built = sandbox.program.display();
        match user {
            Some(user) => {
                sandbox.sh(&format!("cp '{built}' ../bin/backturn; chown -R {user}:{user} .."))
            }
            None => sandbox.sh(&format!("ln -s '{built}' ../bin/backturn")),
        };
        (sandbox.user, sandbox.program) = (user, sandbox.beside("bin/backturn"));
        sandbox.sh(setup);
        sandbox
    }

    /// A path beside the project.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.top.path().canonicalize().unwrap().join(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:{}", self.beside("bin").display(), std::env::var("PATH").unwrap());
        command.current_dir(&self.project).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", path)
            .env("HOME", self.beside("home"))
            .env("TMPDIR", self.beside("tmp"));
        command
            .env("BACKTURN_HOME", self.beside("data"))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("TZ", "UTC");
        command.env("BACKTURN_DAEMON", "off").envs(self.variables.clone());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// backturn with the arguments `line`, which is split as a shell would.
    pub fn backturn(&self, line: &str) -> Command {
        let mut command = self.command(&self.program);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        outcome(&mut self.backturn(line), b"")
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).expect(0).out
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("--json {line}")).expect(0).json()
    }

    /// Runs a script that must succeed, and returns what it prints.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        outcome(self.command("sh").args(["-ec", &format!("umask 022\n{script}")]), b"")
            .expect(0)
            .out
    }

    /// Records `script` as a turn of the agent, with itself as the prompt.
    #[track_caller]
    pub fn turn(&self, script: &str) -> Outcome {
        self.turn_in("", script)
    }

    #[track_caller]
    pub fn turn_in(&self, options: &str, script: &str) -> Outcome {
        let mut command = self.backturn(options);
        outcome(
            command.args(["run", "-m", script, "--", "sh", "-ec", &format!("umask 022\n{script}")]),
            b"",
        )
        .expect(0)
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.project.join(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.project.join(path).symlink_metadata().is_ok()
    }

    /// Everything in the project but git's own data.
    pub fn state(&self) -> State {
        state_of(&self.project, false)
    }

    pub fn store(&self) -> PathBuf {
        self.json("status")["store"].as_str().unwrap().into()
    }

    /// Stock git must find nothing wrong with the store.
    #[track_caller]
    pub fn fsck(&self) {
        let mut git = self.command("git");
        let checked = outcome(
            git.arg("--git-dir").arg(self.store()).args(["fsck", "--strict", "--no-dangling"]),
            b"",
        )
        .expect(0);
        assert!(
            checked.out.is_empty() && checked.err.lines().all(|line| line.starts_with("notice:")),
            "{checked:?}"
        );
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(self.top.path()).output();
    }
}

pub fn outcome(command: &mut Command, input: &[u8]) -> Outcome {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let _ = child.stdin.take().unwrap().write_all(input); // It need not read it.
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Outcome {
        status: output.status.code().unwrap_or(-1),
        was_killed: output.status.signal() == Some(SIGKILL),
        out: text(&output.stdout),
        err: text(&output.stderr),
        stdout: output.stdout.into(),
    }
}

impl Outcome {
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stdout:\n{}\nstderr:\n{}", self.out, self.err);
        self
    }

    /// The command must have succeeded, or have ended as the injected `fault` makes it end: by
    /// `SIGKILL`, or with an error message. A crash is neither.
    #[track_caller]
    pub fn expect_success_or_fault(self, fault: &str) -> Self {
        let ended_by_fault = match fault {
            "kill" => self.was_killed,
            _ => {
                self.status == 1 && (self.err.contains("error: ") || self.out.contains("\"error\""))
            }
        };
        assert!(self.status == 0 || ended_by_fault, "{fault}: {self:?}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no `{text}` in:\n{}\n{}",
            self.out,
            self.err
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|cause| panic!("{cause}: {self:?}"))
    }
}

pub fn state_of(root: &Path, with_git: bool) -> State {
    let (mut state, mut folders) = (State::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)
            .unwrap()
            .map(Result::unwrap)
            .filter(|entry| with_git || entry.file_name() != ".git")
        {
            let (path, found) = (entry.path(), entry.metadata().unwrap());
            let mode = found.permissions().mode() & 0o7777;
            let item = if found.is_symlink() {
                Item::Link(fs::read_link(&path).unwrap())
            } else if found.is_dir() {
                folders.push(path.clone());
                Item::Folder(mode)
            } else {
                Item::File(
                    mode,
                    if found.is_file() {
                        fs::read(&path).unwrap().into()
                    } else {
                        "special".into()
                    },
                )
            };
            state.insert(path.strip_prefix(root).unwrap().to_owned(), item);
        }
    }
    state
}

/// The fields `names` of each object in a list, joined as `a b, a b`.
pub fn columns(list: &Value, names: &str) -> String {
    let cell = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let row = |object: &Value| {
        names.split(' ').map(|name| cell(&object[name])).collect::<Vec<_>>().join(" ")
    };
    list.as_array().unwrap().iter().map(row).collect::<Vec<_>>().join(", ")
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}
