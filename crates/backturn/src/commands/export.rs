use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use backturn_core::{Exported, internal::ReviewExt};
use bstr::ByteSlice;
use serde_json::json;

use crate::{
    context::Context,
    failure::{Failure, Result},
    render::{self, json},
    ui::style,
};

/// Write turns as patches that `git am` accepts, with each prompt as the message
///
/// Ignored files stay out. So do other people's changes, unless a turn builds on them; then they
/// come first, as a patch of their own.
#[derive(clap::Args)]
pub struct Export {
    /// The turns [default: all of the session's that are not taken back]
    #[arg(value_name = "TURN")]
    turns: Vec<String>,
    /// Write one file per patch into DIR [default: one mailbox on stdout]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Export {
    pub fn run(self, context: &Context<'_>) -> Result {
        let ui = context.ui;
        let turns: Vec<&str> = self.turns.iter().map(String::as_str).collect();
        let series = context.workspace()?.export(&turns)?;
        let sender = sender(context.workspace()?.git_identity());
        if series.is_empty() {
            ui.warn("those turns changed nothing that git would track");
        }
        let mut out = ui.out();
        let mut objects = Vec::new();
        for (patch, number) in series.iter().zip(1..) {
            let mail = mail(patch, &sender);
            let mut fields = json!({"turn": patch.turn, "message": patch.message});
            if let Some(dir) = &self.output {
                let name = patch.turn.map_or("others".to_owned(), |turn| format!("turn-{turn}"));
                let path = write_new_file(
                    &context.path(dir),
                    &format!("{number:04}-{name}.patch"),
                    &mail,
                )?;
                out.text(path.display()).end();
                fields["path"] = path.to_string_lossy().into();
            } else if ui.is_for_people() {
                for line in mail.lines() {
                    out.bytes(style::PLAIN, line).end();
                }
            } else {
                out.raw(&mail);
                fields = json::join(fields, json::bytes("patch", &mail));
            }
            objects.push(fields);
        }
        ui.json(&json!({"patches": objects}));
        Ok(())
    }
}

/// Writes a file that must not exist yet into `dir`, and returns its path.
fn write_new_file(dir: &Path, name: &str, content: &[u8]) -> Result<PathBuf> {
    let path = dir.join(name);
    let written =
        fs::create_dir_all(dir).and_then(|()| fs::File::create_new(&path)?.write_all(content));
    written.map_err(|cause| {
        Failure::io(format!("write {}", path.display()), cause, "Choose a new or empty folder.")
    })?;
    Ok(path)
}

/// The mails' `From`: the user as git knows them, or else backturn.
fn sender(identity: Option<(String, String)>) -> String {
    let (name, address) = identity.unwrap_or(("backturn".into(), "backturn@localhost".into()));
    let [name, address] =
        [name, address].map(|text| text.replace(|c: char| c.is_control() || "<>".contains(c), ""));
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || " -'".contains(c));
    format!("{} <{address}>", if is_plain { name } else { encoded_word(&name) })
}

/// Any text, in the form that a mail's header can hold.
fn encoded_word(text: &str) -> String {
    let encoded = quoted_printable(text.as_bytes(), |byte| byte.is_ascii_alphanumeric());
    format!("=?UTF-8?q?{}?=", encoded.as_bstr())
}

/// The patch as a mail in the format of `git format-patch`.
fn mail(patch: &Exported, sender: &str) -> Vec<u8> {
    let message = patch.message.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
    let message = message.trim();
    let subject = if message.is_empty() {
        format!("Turn {}", patch.turn.unwrap_or(0))
    } else {
        render::headline(message.lines().next().unwrap_or_default(), 72)
    };
    let rest = message.strip_prefix(&subject).unwrap_or(message).trim_start_matches('\n');

    let mut body = Vec::new();
    for line in rest.lines() {
        // Git would take such a line for the start of the patch, of another mail, or for a header.
        let is_special =
            ["---", "diff -", "Index: ", "From ", "From:", "Subject:", "Date:", "[PATCH"]
                .iter()
                .any(|start| line.starts_with(start));
        body.extend([if is_special { " " } else { "" }, line, "\n"].concat().bytes());
    }
    body.extend(b"---\n");
    body.extend(&patch.patch);
    // Git drops carriage returns from a mail, unless they are encoded.
    let mut encoding = "8bit";
    if body.contains(&b'\r') {
        encoding = "quoted-printable";
        body = quoted_printable(&body, |byte| byte != b'=' && byte != b'\r');
    }
    let subject = if subject.is_ascii() && !subject.contains("=?") {
        subject
    } else {
        encoded_word(&subject)
    };
    let date = jiff::fmt::rfc2822::DateTimePrinter::new()
        .timestamp_to_string(&render::timestamp(patch.time))
        .unwrap_or_default();
    let head = format!(
        "From {} Mon Sep 17 00:00:00 2001\n\
         From: {sender}\n\
         Date: {date}\n\
         Subject: [PATCH] {subject}\n\
         MIME-Version: 1.0\n\
         Content-Type: text/plain; charset=UTF-8\n\
         Content-Transfer-Encoding: {encoding}\n\n",
        patch.id
    );
    [head.as_bytes(), &body, b"\n"].concat()
}

/// Encodes `bytes` as quoted-printable, leaving those alone for which `is_plain` is true.
fn quoted_printable(bytes: &[u8], is_plain: fn(u8) -> bool) -> Vec<u8> {
    let mut encoded = Vec::new();
    for &byte in bytes {
        if is_plain(byte) {
            encoded.push(byte);
        } else {
            encoded.extend(format!("={byte:02X}").bytes());
        }
    }
    encoded
}
