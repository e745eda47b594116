//! A stream of lines for people. Styles travel apart from text, so all text can be made harmless.

use std::{
    cell::RefCell,
    fmt::Display,
    io::{self, BufWriter, Write},
    process::{Child, Command, Stdio},
};

use anstyle::Style;
use backturn_core::is_unprintable;

use super::style;

pub struct Out<'a> {
    sink: BufWriter<Box<dyn Write>>,
    color: bool,
    pager: Option<Child>,
    closed: bool,
    write_failure: Option<&'a RefCell<Option<io::Error>>>,
}

impl<'a> Out<'a> {
    pub(super) fn new(
        sink: Box<dyn Write>,
        color: bool,
        write_failure: Option<&'a RefCell<Option<io::Error>>>,
    ) -> Self {
        Self {
            sink: BufWriter::with_capacity(64 << 10, sink),
            color,
            pager: None,
            closed: false,
            write_failure,
        }
    }

    /// Sends the output through the user's pager. If no pager starts, it goes to stdout as before.
    pub(super) fn through_pager(mut self) -> Self {
        let chosen =
            ["BACKTURN_PAGER", "PAGER"].into_iter().find_map(|name| std::env::var(name).ok());
        let line = chosen.unwrap_or_else(|| "less".to_owned());
        // A plain command is started directly, since only then is a missing pager noticed.
        let mut pager = if line.contains(['|', '>', '$', ';', '=', '\\']) {
            backturn_sys::child::shell_command(&line)
        } else {
            let words = shlex::split(&line).unwrap_or_default();
            let Some((program, arguments)) = words.split_first() else { return self };
            let mut pager = Command::new(program);
            pager.args(arguments);
            pager
        };
        pager.stdin(Stdio::piped());
        if std::env::var_os("LESS").is_none() {
            pager.env("LESS", "FRX");
        }
        self.pager = pager.spawn().ok();
        if let Some(input) = self.pager.as_mut().and_then(|pager| pager.stdin.take()) {
            // Ctrl-C is the pager's, and this process must outlive it to give the terminal back.
            backturn_sys::signal::hold_termination();
            *self.sink.get_mut() = Box::new(input);
        }
        self
    }

    fn record_failure(&mut self, outcome: io::Result<()>) {
        if let Err(cause) = outcome {
            self.closed = true;
            if let Some(write_failure) = self.write_failure {
                write_failure.borrow_mut().get_or_insert(cause);
            }
        }
    }

    /// Whether the reader has gone, so that the rest need not be worked out.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Writes `bytes` unchanged, for a program to read.
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        if !self.closed {
            let outcome = self.sink.write_all(bytes);
            self.record_failure(outcome);
        }
        self
    }

    /// Writes `bytes` with an escape for whatever is neither printable text nor a tab.
    pub fn bytes(&mut self, style: Style, bytes: &[u8]) -> &mut Self {
        let style = if self.color && !bytes.is_empty() { style } else { style::PLAIN };
        let mut text = style.render().to_string();
        for chunk in bytes.utf8_chunks() {
            for c in chunk.valid().chars() {
                if is_unprintable(c) && c != '\t' {
                    text.extend(c.escape_default())
                } else {
                    text.push(c)
                }
            }
            text += &chunk.invalid().escape_ascii().to_string();
        }
        self.raw(text.as_bytes()).raw(style.render_reset().to_string().as_bytes())
    }

    /// Writes `text`, escaped, in `style`.
    pub fn put(&mut self, style: Style, text: impl Display) -> &mut Self {
        self.bytes(style, text.to_string().as_bytes())
    }

    pub fn text(&mut self, text: impl Display) -> &mut Self {
        self.put(style::PLAIN, text)
    }

    /// Writes each line of `text` after `indent`.
    pub fn block(&mut self, indent: &str, text: &str) {
        for line in text.trim_end().lines() {
            self.text(indent).text(line).end();
        }
    }

    /// Ends the line.
    pub fn end(&mut self) {
        self.raw(b"\n");
    }
}

impl Write for Out<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.raw(bytes).closed { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

impl Drop for Out<'_> {
    fn drop(&mut self) {
        let outcome = self.sink.flush();
        self.record_failure(outcome);
        // This closes the pager's input.
        *self.sink.get_mut() = Box::new(io::sink());
        if let Some(pager) = &mut self.pager {
            let _ = pager.wait(); // How it ended is the user's business.
        }
    }
}
