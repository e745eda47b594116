//! The `/backturn` command, which the hook answers so that no model is called.
//!
//! It runs the ordinary command in another process, so the rules for going back are the command
//! line's, and a change that outlasts the hook's time limit is not cut short.

use std::{
    io::{self, Read, Seek},
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use crate::{child, ui::NO_TERMINAL};

const COMMANDS: [&str; 12] = [
    "log", "diff", "undo", "redo", "label", "rewind", "revert", "restore", "recover", "show",
    "blame", "status",
];
/// Past its own limit for a hook, the agent would send the command to the model.
const TIME_LIMIT: Duration = Duration::from_secs(25);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const MAX_LINES: usize = 60;
const MAX_LINE_BYTES: usize = 400;

/// Returns what the user sees for `/backturn` with `arguments`.
pub(super) fn answer(dir: &Path, session: &str, arguments: &str) -> String {
    let Some(words) = shlex::split(arguments) else {
        let hint = "Quote text as in a shell: \"it's good\"";
        return format!("A quote is not closed, so nothing was run. {hint}");
    };
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let output = match words[..] {
        // The menu needs a terminal, so the list of turns stands in for it.
        [] | ["rewind"] => {
            run(dir, session, &["log", "-n", "20"]).map(|log| format!("{log}\n\n{}", usage()))
        }
        [command, ..] if COMMANDS.contains(&command) => {
            run(dir, session, &words).map(|output| as_preview(output, arguments))
        }
        _ => Ok(usage()),
    };
    output.unwrap_or_else(|cause| format!("cannot run backturn: {cause}"))
}

/// A plan that the command could not ask about is a preview here, and no error.
fn as_preview(output: String, arguments: &str) -> String {
    let Some((plan, _)) = output.rsplit_once(&format!("error: {NO_TERMINAL}")) else {
        return output;
    };
    // After `--`, the option would be taken for a path.
    let (options, paths) = arguments.split_at(arguments.find(" -- ").unwrap_or(arguments.len()));
    format!("{plan}Nothing has changed yet. To go ahead: /backturn {} --yes{paths}", options.trim())
}

fn usage() -> String {
    format!(
        "/backturn takes {}, as on the command line. To go back: /backturn rewind TURN --both --yes",
        COMMANDS.join(", ")
    )
}

/// Runs backturn with `words`, and returns what it printed.
fn run(dir: &Path, session: &str, words: &[&str]) -> io::Result<String> {
    let mut output = tempfile::tempfile()?;
    let mut command = child::backturn(dir)?;
    command.args(["--session", session]).args(words);
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
    let mut process = command.spawn()?;
    let began = Instant::now();
    while process.try_wait()?.is_none() {
        if began.elapsed() > TIME_LIMIT {
            return Ok(
                "That goes on in the background; `/backturn log` shows when it is done.".to_owned()
            );
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let mut bytes = Vec::new();
    output.rewind()?;
    output.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(shorten(&String::from_utf8_lossy(&bytes)))
}

/// Makes a command's output safe and short enough for an agent's screen.
fn shorten(output: &str) -> String {
    let is_unsafe = |c| backturn_core::is_unprintable(c) && c != '\n' && c != '\t';
    let text = output.replace(is_unsafe, "\u{fffd}");
    let mut lines: Vec<&str> =
        text.lines().map(|line| &line[..line.floor_char_boundary(MAX_LINE_BYTES)]).collect();
    // The middle goes, since the start names what is lost and the end has the outcome.
    if lines.len() > MAX_LINES {
        let middle = MAX_LINES / 2..lines.len() - MAX_LINES / 2;
        lines.splice(middle, ["… (run it in a terminal for all of it)"]);
    }
    if lines.is_empty() { "No changes.".to_owned() } else { lines.join("\n") }
}
