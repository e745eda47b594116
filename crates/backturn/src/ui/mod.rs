//! The terminal: results on stdout; questions, warnings and progress on stderr.

mod out;
mod progress;
pub mod style;

use std::{
    cell::RefCell,
    fmt::Display,
    io::{self, IsTerminal},
};

use backturn_core::{Progress, is_unprintable};
use clap::ColorChoice;
pub use out::Out;
use serde_json::Value;

/// Why a plan is refused where no one can be asked.
pub const NO_TERMINAL: &str = "there is no terminal to ask on; nothing was changed";

use crate::failure::{Failure, Result};

pub struct Ui {
    pub is_json: bool,
    color: ColorChoice,
    bar: progress::Bar,
    /// The first write to stdout that failed.
    write_failure: RefCell<Option<io::Error>>,
}

impl Ui {
    pub fn new(is_json: bool, color: ColorChoice) -> Self {
        Self { is_json, color, bar: progress::Bar::default(), write_failure: RefCell::default() }
    }

    /// Draws a bar whenever the engine is slow.
    pub fn show_progress(&self, progress: &Progress) {
        if io::stderr().is_terminal() {
            self.bar.watch(progress.clone());
        }
    }

    fn uses_color(&self, is_terminal: bool) -> bool {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        match self.color {
            ColorChoice::Auto => {
                is_terminal
                    && variable("NO_COLOR").is_empty()
                    && variable("TERM") != "dumb"
                    && backturn_sys::terminal::enable_colors()
            }
            choice => choice == ColorChoice::Always,
        }
    }

    pub fn has_color(&self) -> bool {
        self.uses_color(io::stdout().is_terminal())
    }

    /// Whether a person reads stdout, rather than a program.
    pub fn is_for_people(&self) -> bool {
        !self.is_json && (io::stdout().is_terminal() || self.color == ColorChoice::Always)
    }

    /// The stream for results. With `--json` it discards what it is given.
    pub fn out(&self) -> Out<'_> {
        self.bar.clear();
        let sink: Box<dyn io::Write> =
            if self.is_json { Box::new(io::sink()) } else { Box::new(io::stdout()) };
        Out::new(sink, self.uses_color(io::stdout().is_terminal()), Some(&self.write_failure))
    }

    /// Like [`Self::out`], through the user's pager if stdout is a terminal.
    pub fn paged(&self) -> Out<'_> {
        let out = self.out();
        if io::stdout().is_terminal() && !self.is_json { out.through_pager() } else { out }
    }

    pub fn err(&self) -> Out<'_> {
        self.bar.clear();
        Out::new(Box::new(io::stderr()), self.uses_color(io::stderr().is_terminal()), None)
    }

    pub fn warn(&self, text: impl Display) {
        self.err().put(style::NOTE, "warning: ").text(text).end();
    }

    /// Prints the command's one object, if `--json` asks for it.
    pub fn json(&self, value: &Value) {
        if !self.is_json {
            return;
        }
        self.json_out().raw(json_text(value).as_bytes()).end();
    }

    /// Like [`Self::json`] for an object with some `fields`, and then under `name` a list which is
    /// too long to hold in memory.
    pub fn json_with_list(
        &self,
        mut fields: Value,
        name: &str,
        items: impl Iterator<Item = Value>,
    ) {
        fields[name] = Value::Array(Vec::new());
        let without_items = json_text(&fields);
        let (start, end) = without_items.split_at(without_items.len() - "]}".len());
        let mut out = self.json_out();
        out.raw(start.as_bytes());
        for (index, item) in items.enumerate() {
            out.raw(if index == 0 { b"" } else { b"," }).raw(json_text(&item).as_bytes());
        }
        out.raw(end.as_bytes()).end();
    }

    fn json_out(&self) -> Out<'_> {
        self.bar.clear();
        Out::new(Box::new(io::stdout()), false, Some(&self.write_failure))
    }

    /// Fails if a write to stdout has failed, as on a full disk. A closed pipe is no failure.
    pub fn check_output(&self) -> Result {
        match self.write_failure.take().filter(|cause| cause.kind() != io::ErrorKind::BrokenPipe) {
            Some(cause) => {
                Err(Failure::io("write the output", cause, "Check where it is redirected to."))
            }
            None => Ok(()),
        }
    }

    pub fn can_ask(&self) -> bool {
        !self.is_json && io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// The line that the user types; empty at the end of input.
    pub fn ask(&self, question: &str) -> String {
        self.ask_until_end(question).unwrap_or_default()
    }

    /// The line that the user types, or `None` at the end of input.
    pub fn ask_until_end(&self, question: &str) -> Option<String> {
        self.err().put(style::STRONG, question).text(" ");
        let mut answer = String::new();
        if !io::stdin().read_line(&mut answer).is_ok_and(|length| length > 0) {
            self.err().end();
            return None;
        }
        Some(answer.trim().to_owned())
    }

    /// Whether the user answers yes.
    pub fn confirm(&self, question: &str) -> bool {
        is_yes(&self.ask(&format!("{question} [y/N]")))
    }

    /// Fails unless the user agrees to the plan that was just shown.
    pub fn require_yes(&self, question: &str) -> Result {
        self.require_terminal()?;
        if self.confirm(question) { Ok(()) } else { Err(cancelled()) }
    }

    /// Like [`Self::require_yes`]. The answer `d` calls `show_diff`, and asks again.
    pub fn require_yes_after_diff(&self, question: &str, show_diff: impl Fn() -> Result) -> Result {
        self.require_terminal()?;
        loop {
            match self.ask(&format!("{question} [y/N], or d for the diff:")) {
                answer if is_yes(&answer) => return Ok(()),
                answer if answer.eq_ignore_ascii_case("d") => show_diff()?,
                _ => return Err(cancelled()),
            }
        }
    }

    fn require_terminal(&self) -> Result {
        if self.can_ask() {
            return Ok(());
        }
        Err(Failure::refused(NO_TERMINAL, "Add --yes to carry out this plan."))
    }
}

/// JSON allows some characters raw that a terminal would act on. They only occur in strings.
fn json_text(value: &Value) -> String {
    let mut text = String::new();
    for c in value.to_string().chars() {
        if is_unprintable(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

fn is_yes(answer: &str) -> bool {
    matches!(answer.to_lowercase().as_str(), "y" | "yes")
}

fn cancelled() -> Failure {
    Failure::refused("cancelled; nothing was changed", "Answer y to carry out the plan.")
}
