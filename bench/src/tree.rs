//! The trees, and the tools that run on them, none of which sees the user's settings.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

pub struct Lab {
    pub dir: PathBuf,
    pub rounds: usize,
    pub backturn: PathBuf,
    /// The folder of the benchmark's own programs.
    pub programs: PathBuf,
}

/// A copy of the tree, with its own store and its own shadow repository.
pub struct Tree<'a> {
    lab: &'a Lab,
    program: PathBuf,
    pub root: PathBuf,
    pub home: PathBuf,
    pub shadow: PathBuf,
}

pub fn run(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn remove(dir: &Path) -> Result<()> {
    Ok(if dir.exists() { fs::remove_dir_all(dir) } else { Ok(()) }?)
}

impl Lab {
    /// Unpacks the source and commits it to `origin.git`, unless an earlier run has.
    pub fn prepare(dir: &Path, source: &Path, rounds: usize) -> Result<Self> {
        fs::create_dir_all(dir)?;
        let programs = std::env::current_exe()?.with_file_name("");
        let lab = Self {
            dir: dir.canonicalize()?,
            rounds,
            backturn: programs.join("backturn"),
            programs,
        };
        let plain = lab.tree("plain");
        if !lab.dir.join("prepared").exists() {
            eprintln!(
                "Unpacking {} and committing it, which takes a few minutes",
                source.display()
            );
            fs::create_dir_all(&plain.root)?;
            run(plain
                .command("tar", "--strip-components=1 -xf")
                .arg(std::path::absolute(source)?))?;
            let rules = fs::read_to_string(plain.root.join(".gitignore"))?;
            let debian = rules
                .find("#\n# Debian packaging")
                .context("the .gitignore has no Debian block")?;
            fs::write(plain.root.join(".gitignore"), &rules[..debian])?;
            run(&mut plain.command("git", "init -q --bare ../origin.git"))?;
            for line in ["-c core.looseCompression=0 add -A", "commit -qm linux", "repack -adqF"] {
                run(&mut plain
                    .command("git", &format!("--git-dir=../origin.git --work-tree=. {line}")))?;
            }
            fs::write(lab.dir.join("prepared"), "")?;
        }
        Ok(lab)
    }

    pub fn tree(&self, name: &str) -> Tree<'_> {
        let beside = |ending: &str| self.dir.join(format!("{name}{ending}"));
        Tree {
            lab: self,
            program: self.backturn.clone(),
            root: beside(""),
            home: beside(".backturn"),
            shadow: beside(".shadow"),
        }
    }

    /// An empty folder that no tool has seen.
    pub fn empty(&self, name: &str) -> Result<Tree<'_>> {
        let tree = self.tree(name);
        tree.forget()?;
        remove(&tree.root)?;
        fs::create_dir(&tree.root)?;
        Ok(tree)
    }

    /// A clean clone that no tool has seen.
    pub fn clone(&self, name: &str) -> Result<Tree<'_>> {
        let tree = self.tree(name);
        tree.forget()?;
        if tree.root.exists() {
            remove(&tree.root.join(".jj"))?;
            run(&mut tree.command("git", "checkout -qf HEAD -- ."))?;
        } else {
            run(self
                .tree("plain")
                .command("git", "clone -q --no-hardlinks ../origin.git")
                .arg(&tree.root))?;
        }
        // Git does not trust its index for files of the second in which it was written.
        std::thread::sleep(std::time::Duration::from_secs(1));
        run(&mut tree.command("git", "status --short"))?;
        settle();
        Ok(tree)
    }
}

/// Lets no tool pay for what another has written.
pub fn settle() {
    run(&mut Command::new("sync")).expect("every Linux has sync");
}

impl Tree<'_> {
    /// The same files, with another backturn and a store of its own.
    pub fn for_program(&self, program: &Path) -> Self {
        Self {
            lab: self.lab,
            program: program.to_owned(),
            root: self.root.clone(),
            home: self.root.with_extension("earlier"),
            shadow: self.root.with_extension("earlier-shadow"),
        }
    }

    pub fn forget(&self) -> Result<()> {
        remove(&self.home).and_then(|()| remove(&self.shadow))
    }

    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.root).env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", &self.lab.dir);
        command
            .env("BACKTURN_HOME", &self.home)
            .env("BACKTURN_DAEMON", "off")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        let names = [
            "GIT_AUTHOR_NAME",
            "GIT_AUTHOR_EMAIL",
            "GIT_COMMITTER_NAME",
            "GIT_COMMITTER_EMAIL",
            "JJ_USER",
            "JJ_EMAIL",
        ];
        command.envs(names.map(|name| (name, "bench")));
        // A collection in the background would slow whatever is timed next.
        command.envs([
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "gc.auto"),
            ("GIT_CONFIG_VALUE_0", "0"),
        ]);
        command
    }

    pub fn backturn(&self, arguments: &str) -> Command {
        self.command(&self.program, arguments)
    }

    pub fn jj(&self, arguments: &str) -> Command {
        self.command("jj", &format!("--config snapshot.max-new-file-size=100MiB {arguments}"))
    }

    pub fn shadow_git(&self, arguments: &str) -> Command {
        let mut git = self.command("git", "--work-tree=. --git-dir");
        git.arg(&self.shadow).args(arguments.split_whitespace());
        git
    }

    pub fn start_shadow(&self) -> Result<()> {
        run(self.command("git", "init -q --bare").arg(&self.shadow))?;
        run(&mut self.shadow_git("config feature.manyFiles true")).map(drop)
    }

    /// The shadow repository as a first checkpoint leaves it, but packed, and made quickly.
    pub fn seed_shadow(&self) -> Result<()> {
        run(self.command("git", "clone -q --bare ../origin.git").arg(&self.shadow))?;
        for line in [
            "config feature.manyFiles true",
            "read-tree HEAD",
            "update-index -q --refresh",
            "add -A",
            "write-tree",
        ] {
            run(&mut self.shadow_git(line))?;
        }
        Ok(())
    }

    pub fn shadow_checkpoint(&self) -> [Command; 2] {
        [self.shadow_git("add -A"), self.shadow_git("write-tree")]
    }

    /// Takes the first checkpoint, and waits for the upkeep that follows it.
    pub fn seed_store(&self) -> Result<()> {
        ["save", "tidy"].into_iter().try_for_each(|line| run(&mut self.backturn(line)).map(drop))
    }

    pub fn c_files(&self) -> Result<Vec<String>> {
        Ok(run(&mut self.command("git", "ls-files *.c"))?.lines().map(String::from).collect())
    }

    /// Adds a line to each of `files`, at a random place.
    pub fn edit(&self, files: &[&String], rng: &mut Rng) -> Result<()> {
        for file in files {
            let mut text = fs::read(self.root.join(file))?;
            let start = text[..rng.usize(..=text.len())]
                .iter()
                .rposition(|&byte| byte == b'\n')
                .map_or(0, |end| end + 1);
            text.splice(start..start, format!("/* edit {} */\n", rng.u64(..)).into_bytes());
            fs::write(self.root.join(file), text)?;
        }
        Ok(())
    }

    /// The MB that `dirs` take together; a file with several links counts once.
    pub fn disk_use(&self, dirs: &[&Path]) -> Result<f64> {
        let lines = run(self.command("du", "-skc").args(dirs))?;
        let total = lines
            .lines()
            .next_back()
            .and_then(|line| line.split('\t').next())
            .context("du printed nothing")?;
        Ok(total.parse::<f64>()? * 1024.0 / 1e6)
    }
}
