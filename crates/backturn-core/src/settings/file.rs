//! Reading and editing one settings file.

use std::{
    fs,
    io::{Read, Write},
    path::Path,
};

use backturn_sys::{self as sys, fs::if_found, path::RealPath};
use toml_edit::{DocumentMut, Item, TableLike, Value};

use crate::base::{
    error::{Doing, Error, ErrorKind, Result},
    text,
};

const LARGEST: u64 = 1 << 20;

fn broken(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Settings, format!("cannot read settings in {}: {cause}", path.display()))
        .with_hint("Correct that file, or remove it to get the defaults.")
}

fn read_text(path: &Path) -> Result<String> {
    let Some(metadata) = if_found(fs::metadata(path)).doing("read", path)? else {
        return Ok(String::new());
    };
    // A cloned project could link its file to a pipe or an endless device.
    if !metadata.is_file() || metadata.len() > LARGEST {
        return Err(broken(path, "it must be a regular file of at most 1 MiB"));
    }
    let mut bytes = Vec::new();
    let read = fs::File::open(path).and_then(|file| file.take(LARGEST).read_to_end(&mut bytes));
    read.doing("read", path)?;
    String::from_utf8(text::without_bom(&bytes).into_owned())
        .map_err(|_| broken(path, "it is not UTF-8 text"))
}

fn parse(path: &Path, text: &str) -> Result<DocumentMut> {
    text.parse().map_err(|cause: toml_edit::TomlError| {
        let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        broken(path, format!("line {}: {}", before.split('\n').count(), cause.message().trim()))
    })
}

/// A missing file is an empty one.
pub(super) fn read(path: &Path) -> Result<DocumentMut> {
    parse(path, &read_text(path)?)
}

/// Every dotted key with its value; `None` for an array of tables, which no setting takes.
pub(super) fn values(document: &DocumentMut) -> Vec<(String, Option<Value>)> {
    fn collect(table: &dyn TableLike, prefix: &str, out: &mut Vec<(String, Option<Value>)>) {
        for (name, item) in table.iter() {
            match item.as_table_like() {
                Some(inner) => collect(inner, &format!("{prefix}{name}."), out),
                None => out.push((format!("{prefix}{name}"), item.as_value().cloned())),
            }
        }
    }
    let mut out = Vec::new();
    collect(document.as_table(), "", &mut out);
    out
}

/// Sets or removes `key`, and says whether the file changed.
pub(super) fn edit(path: &Path, key: &str, value: Option<Value>) -> Result<bool> {
    let old = read_text(path)?;
    let mut document = parse(path, &old)?;
    let (sections, name) = key.rsplit_once('.').unwrap_or(("", key));
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for section in sections.split('.').filter(|section| !section.is_empty()) {
        table = (table.entry(section).or_insert_with(toml_edit::table).as_table_like_mut())
            .ok_or_else(|| broken(path, format!("`{section}` must be a table")))?;
    }
    match (value, table.get_mut(name)) {
        (Some(mut value), Some(Item::Value(existing))) => {
            *value.decor_mut() = existing.decor().clone();
            *existing = value;
        }
        (Some(value), _) => drop(table.insert(name, Item::Value(value))),
        (None, Some(_)) => drop(table.remove(name)),
        (None, None) => return Ok(false),
    }
    let mut new = document.to_string();
    if old.contains("\r\n") {
        new = new.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    replace(path, new.as_bytes()).doing("write", path)?;
    Ok(true)
}

/// Writes through a symlink, as dotfile managers expect, and keeps the file's mode.
fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let path = if_found(path.real_path())?.unwrap_or_else(|| path.to_owned());
    sys::fs::create_private_dir(path.parent().unwrap_or(&path))?;
    let temporary = path.with_extension(format!("{:08x}.tmp", fastrand::u32(..)));
    let mut file = sys::fs::private_file().open(&temporary)?;
    let written = (|| {
        if let Some(old) = if_found(fs::metadata(&path))? {
            file.set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        sys::fs::sync(&file)?;
        fs::rename(&temporary, &path)
    })();
    if written.is_err() {
        let _ = fs::remove_file(&temporary); // The first failure is the one to report.
    }
    written
}
