use std::{fs, io, path::Path, process::Command};

use serde_json::json;

use crate::{
    child,
    context::Context,
    failure::{Failure, Result},
    ui::style,
};

const FILES: [(&str, &str); 5] = [
    (
        "shop.sh",
        "GREETING=Hello\n\ngreet() { echo \"$GREETING, $1\"; }\n\ntotal() { echo $(($1 * $2)); }\n\nCURRENCY=EUR\n",
    ),
    (
        "test.sh",
        ". ./shop.sh\n[ \"$(total 3 4)\" = 12 ] || { echo \"total 3 4 gave $(total 3 4)\"; exit 1; }\n",
    ),
    (".gitignore", ".env\n*.csv\n"),
    ("orders.csv", "1,tea,12\n"),
    (".env", "TOKEN=only-copy\n"),
];

enum Scene {
    Say(&'static str),
    /// A prompt, and the script that stands in for the agent.
    Turn(&'static str, &'static str),
    Shell(&'static str),
    Backturn(&'static [&'static str]),
}
use Scene::*;

const SCENES: &[Scene] = &[
    Say("An agent works for four turns. Here a few shell commands play its part."),
    Turn("add a README", "echo '# Shop' > README.md"),
    Turn("simplify the total", "sed 's/1 \\* /1 + /' shop.sh > new && mv new shop.sh"),
    Turn("clean up unused files", "rm .env"),
    Turn("greet like a pirate", "sed s/Hello/Ahoy/ shop.sh > new && mv new shop.sh"),
    Say("You edit the same file by hand, then look at what happened."),
    Shell("sed s/EUR/GBP/ shop.sh > new && mv new shop.sh"),
    Backturn(&["log"]),
    Backturn(&["diff", "4"]),
    Say("Undo takes back the pirate and the deleted .env, which git ignores. Your GBP stays."),
    Backturn(&["undo", "2", "--yes"]),
    Shell("cat .env"),
    Backturn(&["blame", "shop.sh"]),
    Say("The test fails. Which turn broke it?"),
    Backturn(&["bisect", "--", "sh", "test.sh"]),
    Backturn(&["revert", "2", "--yes"]),
    Shell("sh test.sh && echo the test passes"),
    Say("Restore goes back to a moment exactly, and redo takes even that back."),
    Backturn(&["restore", "0", "--yes"]),
    Backturn(&["redo", "--yes"]),
    Shell("cat shop.sh"),
];

/// These are left out where git is not installed.
const GIT_SCENES: &[Scene] = &[
    Say("You commit, and start a branch. Then the agent cleans up far too well."),
    Shell("git add . && git commit -qm shop && git branch spike"),
    Turn("tidy the repository", "git clean -fdXq && git branch -qD spike"),
    Backturn(&["log", "-n", "1"]),
    Say("The ignored orders come back like any file. Git only changes if you add --git."),
    Backturn(&["undo", "--git", "--yes"]),
    Shell("cat orders.csv && git branch"),
];

/// Show backturn at work in a scratch project, touching nothing else
#[derive(clap::Args)]
pub struct Demo {
    /// Leave the scratch project and its store in place
    #[arg(long)]
    keep: bool,
}

impl Demo {
    pub fn run(self, context: &Context<'_>) -> Result {
        let ui = context.ui;
        let cannot = |cause| {
            Failure::io("set up the demo", cause, "Set TMPDIR to a folder that you can write to.")
        };
        // The scratch folder is removed after Ctrl-C too.
        backturn_sys::signal::hold_termination();
        let mut scratch =
            tempfile::Builder::new().prefix("backturn-demo-").tempdir().map_err(cannot)?;
        scratch.disable_cleanup(self.keep);
        let project = scratch.path().join("shop");
        let home = scratch.path().join("home");
        create_project(&project).map_err(cannot)?;
        let backturn = std::env::current_exe().map_err(cannot)?;

        let has_git = Command::new("git").arg("version").output().is_ok();
        Command::new("sh").args(["-c", ":"]).output().map_err(|cause| {
            Failure::io(
                "run sh, which plays the demo's agent",
                cause,
                "On Windows, run this in Git Bash.",
            )
        })?;
        for scene in SCENES.iter().chain(if has_git { GIT_SCENES } else { &[] }) {
            let mut command =
                Command::new(if matches!(scene, Shell(_)) { Path::new("sh") } else { &backturn });
            let typed = match *scene {
                Say(text) => {
                    ui.out().end();
                    ui.out().put(style::NOTE, format!("# {text}")).end();
                    continue;
                }
                Shell(script) => {
                    command.args(["-c", script]);
                    script.to_owned()
                }
                Turn(prompt, script) => {
                    let words = ["run", "-m", prompt, "--", "sh", "-c", script];
                    command.args(words);
                    format!("backturn {}", child::command_line(&words))
                }
                Backturn(words) => {
                    command.args(words);
                    format!("backturn {}", child::command_line(words))
                }
            };
            ui.out().put(style::STRONG, format!("$ {typed}")).end();
            isolate(command.current_dir(&project), &home, scratch.path());
            if ui.is_json {
                command.stdout(io::stderr());
            }
            if child::run_in_foreground(&mut command)? != 0 {
                let stopped = Failure::refused(
                    format!("the demo stopped at `{typed}`"),
                    "It needs `sh` and `sed` on the PATH.",
                );
                return Err(stopped.with_status(crate::failure::ERROR));
            }
        }
        let mut out = ui.out();
        out.end();
        if self.keep {
            out.text(format!(
                "To explore: cd {}; export BACKTURN_HOME={}",
                child::command_line(&[&project]),
                child::command_line(&[&home])
            ))
            .end();
        } else {
            out.text("Now try it in a project of yours. ").text(crate::render::HOW_TO_BEGIN).end();
        }
        ui.json(&json!({
            "workspace": self.keep.then(|| project.to_string_lossy()),
            "home": self.keep.then(|| home.to_string_lossy()),
        }));
        Ok(())
    }
}

fn create_project(project: &Path) -> io::Result<()> {
    // A `.git` makes the folder its own workspace, wherever the temporary folder is.
    fs::create_dir_all(project.join(".git/objects"))?;
    fs::create_dir_all(project.join(".git/refs"))?;
    fs::write(project.join(".git/config"), "[user]\nname = You\nemail = you@localhost\n")?;
    fs::write(project.join(".git/HEAD"), "ref: refs/heads/main\n")?;
    for (name, text) in FILES {
        fs::write(project.join(name), text)?;
    }
    Ok(())
}

/// Keeps `command` away from the user's own settings, stores and pager.
fn isolate(command: &mut Command, home: &Path, temporary: &Path) {
    command.env_clear();
    for name in ["PATH", "TERM", "TZ", "NO_COLOR"] {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command.env("HOME", home).env("BACKTURN_HOME", home).env("TMPDIR", temporary).env("PAGER", "");
    command.env("GIT_CONFIG_NOSYSTEM", "1");
}
