//! The `/backturn` command, answered by the hook so that no model is called.

use std::{
    io::{self, Read, Seek},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

const COMMANDS: [&str; 11] = [
    "log", "diff", "undo", "redo", "label", "rewind", "revert", "restore", "show", "blame",
    "status",
];
/// Past its limit for a hook, the agent would send the command to the model.
const LIMIT: Duration = Duration::from_secs(25);
const MOST_LINES: usize = 60;

/// What the user sees for `/backturn` with `arguments`.
pub(super) fn answer(dir: &Path, session: &str, arguments: &str) -> String {
    let words = shlex::split(arguments)
        .unwrap_or_else(|| arguments.split_whitespace().map(String::from).collect());
    let usage = format!(
        "/backturn takes {}, as on the command line. To go back: /backturn rewind TURN --both --yes",
        COMMANDS.join(", ")
    );
    let said = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["rewind"] => {
            run(dir, session, &["log", "-n", "20"]).map(|log| format!("{log}\n\n{usage}"))
        }
        ref words @ [command, ..] if COMMANDS.contains(&command) => run(dir, session, words),
        _ => Ok(usage),
    };
    said.unwrap_or_else(|cause| format!("cannot run backturn: {cause}"))
}

fn run(dir: &Path, session: &str, words: &[&str]) -> io::Result<String> {
    let mut output = tempfile::tempfile()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("-C").arg(dir).args(["--session", session]).args(words);
    let mut child = command
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .spawn()?;
    let began = Instant::now();
    while child.try_wait()?.is_none() {
        if began.elapsed() > LIMIT {
            return Ok(
                "That goes on in the background; `/backturn log` shows when it is done.".to_owned()
            );
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let mut bytes = Vec::new();
    output.rewind().and_then(|()| output.take(1 << 20).read_to_end(&mut bytes))?;
    let text = String::from_utf8_lossy(&bytes)
        .replace(|c| backturn_core::is_unprintable(c) && c != '\n' && c != '\t', "\u{fffd}");
    let mut lines: Vec<&str> =
        text.lines().map(|line| &line[..line.floor_char_boundary(400)]).collect();
    // The end has the outcome, and the newest turns.
    if lines.len() > MOST_LINES {
        lines.splice(
            MOST_LINES / 2..lines.len() - MOST_LINES / 2,
            ["… (run it in a terminal for all of it)"],
        );
    }
    Ok(if lines.is_empty() { "No changes.".to_owned() } else { lines.join("\n") })
}
