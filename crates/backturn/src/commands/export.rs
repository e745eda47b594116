use std::{fs, io::Write, path::PathBuf};

use backturn_core::Exported;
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
        let (turns, ui): (Vec<&str>, _) =
            (self.turns.iter().map(String::as_str).collect(), context.ui);
        let series = context.workspace()?.export(&turns)?;
        if series.is_empty() {
            ui.warn("those turns changed nothing that git would track");
        }
        let (mut out, mut objects) = (ui.out(), Vec::new());
        for (patch, number) in series.iter().zip(1..) {
            let (mail, mut fields) =
                (mail(patch), json!({"turn": patch.turn, "message": patch.message}));
            if let Some(dir) = &self.output {
                let path = context.path(dir).join(format!(
                    "{number:04}-{}.patch",
                    patch.turn.map_or("others".to_owned(), |turn| format!("turn-{turn}"))
                ));
                let write = || {
                    fs::create_dir_all(context.path(dir))
                        .and_then(|()| fs::File::create_new(&path)?.write_all(&mail))
                };
                write().map_err(|cause| {
                    Failure::io(
                        format!("write {}", path.display()),
                        cause,
                        "Choose a new or empty folder.",
                    )
                })?;
                out.text(path.display()).end();
                fields["path"] = path.to_string_lossy().into();
            } else if ui.is_for_people() {
                mail.lines().for_each(|line| out.bytes(style::PLAIN, line).end());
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

fn mail(patch: &Exported) -> Vec<u8> {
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
    let encoding = if body.contains(&b'\r') { "quoted-printable" } else { "8bit" };
    if body.contains(&b'\r') {
        body = encode(&body, |byte| byte != b'=' && byte != b'\r');
    }
    let subject = if subject.is_ascii() && !subject.contains("=?") {
        subject
    } else {
        format!(
            "=?UTF-8?q?{}?=",
            encode(subject.as_bytes(), |byte| byte.is_ascii_alphanumeric()).as_bstr()
        )
    };
    let date = jiff::fmt::rfc2822::DateTimePrinter::new()
        .timestamp_to_string(&render::timestamp(patch.time))
        .unwrap_or_default();
    let head = format!(
        "From {} Mon Sep 17 00:00:00 2001\nFrom: backturn <backturn@localhost>\nDate: {date}\nSubject: [PATCH] {subject}\n\
         MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: {encoding}\n\n",
        patch.id
    );
    [head.as_bytes(), &body, b"\n"].concat()
}

fn encode(bytes: &[u8], is_plain: fn(u8) -> bool) -> Vec<u8> {
    bytes
        .iter()
        .flat_map(
            |&byte| if is_plain(byte) { vec![byte] } else { format!("={byte:02X}").into_bytes() },
        )
        .collect()
}
