//! A scratch project with a home of its own.

use std::{
    ffi::OsStr,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use backturn_sys::path::RealPath;
use serde_json::Value;

pub struct Project {
    _top: tempfile::TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub program: PathBuf,
}

impl Project {
    /// A project with these files, each as its path and its text.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let top = tempfile::tempdir().unwrap();
        let [root, home] = ["my project", "home"].map(|name| {
            let folder = top.path().real_path().unwrap().join(name);
            fs::create_dir(&folder).unwrap();
            folder
        });
        let program = Path::new(env!("CARGO_BIN_EXE_backturn")).real_path().unwrap();
        let project = Self { _top: top, root, home, program };
        for (path, text) in files {
            project.write(path, text);
        }
        project
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn remove(&self, path: &str) {
        backturn_sys::fs::remove_all(&self.root.join(path)).unwrap();
    }

    /// Every file and empty folder, as `path=text` and `path/`, in the order of their paths.
    pub fn listing(&self) -> String {
        let (mut found, mut folders) = (Vec::new(), vec![(String::new(), self.root.clone())]);
        while let Some((prefix, folder)) = folders.pop() {
            let entries: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).collect();
            if entries.is_empty() {
                found.push(prefix.clone());
            }
            for entry in entries {
                let name = format!("{prefix}{}", entry.file_name().display());
                if entry.file_type().unwrap().is_dir() {
                    folders.push((name + "/", entry.path()));
                } else {
                    found.push(format!("{name}={}", fs::read_to_string(entry.path()).unwrap()));
                }
            }
        }
        found.sort();
        found.join(" ")
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        backturn_sys::child::clear_environment(&mut command);
        command.current_dir(if self.root.exists() { &self.root } else { &self.home });
        for name in ["HOME", "USERPROFILE", "TEMP", "TMP"] {
            command.env(name, &self.home);
        }
        command.env("BACKTURN_DAEMON", "off").env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    /// backturn with the arguments `line`, which is split at spaces.
    pub fn backturn(&self, line: &str) -> Command {
        let mut command = self.command(&self.program);
        command.args(line.split_whitespace());
        command
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        output(&mut self.backturn(line), "", 0)
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        json(&mut self.backturn(&format!("--json {line}")))
    }

    /// Records what `work` does as a turn of the agent.
    #[track_caller]
    pub fn turn(&self, work: impl FnOnce()) {
        self.ok("turn begin");
        work();
        self.ok("turn end");
    }
}

/// Runs `command` with `input`, checks its exit status, and returns its stdout and then its stderr.
#[track_caller]
pub fn output(command: &mut Command, input: &str, status: i32) -> String {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes()); // It need not read it.
    let ended = child.wait_with_output().unwrap();
    let text = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
    assert_eq!(ended.status.code(), Some(status), "{command:?}\n{text}");
    text
}

#[track_caller]
pub fn json(command: &mut Command) -> Value {
    let text = output(command, "", 0);
    let first = serde_json::Deserializer::from_str(&text).into_iter().next();
    first.and_then(Result::ok).unwrap_or_else(|| panic!("no JSON in {text}"))
}

/// The fields `names` of each object in a list, joined as `a b, a b`.
pub fn columns(list: &Value, names: &str) -> String {
    let cell = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let row = |object: &Value| names.split(' ').map(|name| cell(&object[name])).collect::<Vec<_>>();
    list.as_array()
        .unwrap()
        .iter()
        .map(|object| row(object).join(" "))
        .collect::<Vec<_>>()
        .join(", ")
}
