//! Just enough of git's reftable format to read refs and a reflog, which gix cannot do.

use std::{collections::BTreeMap, path::Path};

use bstr::{BString, ByteSlice};

use super::read_file;

/// Each ref's value, as a loose ref would spell it.
pub(super) fn refs(dir: &Path) -> Option<BTreeMap<BString, BString>> {
    let mut refs = BTreeMap::new();
    for bytes in tables(dir)? {
        Table::new(&bytes)?.apply_refs(&mut refs)?;
    }
    Some(refs)
}

/// The reflog of the ref `name`, oldest first, as the lines of a reflog file.
pub(super) fn reflog(dir: &Path, name: &str) -> Option<Vec<BString>> {
    let mut entries = BTreeMap::new();
    for bytes in tables(dir)? {
        Table::new(&bytes)?.apply_logs(&mut entries)?;
    }
    // A key is the ref's name, a NUL, and a number that is lower for a newer entry.
    let prefix = format!("{name}\0");
    entries.retain(|key: &BString, _| key.starts_with(prefix.as_bytes()));
    Some(entries.into_values().rev().collect())
}

#[cfg(feature = "fuzzing")]
pub(crate) fn read_any_reftable(bytes: &[u8]) {
    if let Some(table) = Table::new(bytes) {
        table.apply_refs(&mut BTreeMap::new());
        table.apply_logs(&mut BTreeMap::new());
    }
}

/// The content of each table, oldest first. A later table overrides the earlier ones.
fn tables(dir: &Path) -> Option<Vec<Vec<u8>>> {
    let list = read_file(&dir.join("tables.list"))?;
    let read = |name: &[u8]| {
        let name = name.to_str().ok().filter(|name| !name.contains('/'))?;
        read_file(&dir.join(name))
    };
    list.lines().map(read).collect()
}

struct Table<'a> {
    bytes: &'a [u8],
    header_size: usize,
    id_size: usize,
}

/// A block starts with its type and three bytes of length.
const BLOCK_HEADER: usize = 4;

impl<'a> Table<'a> {
    fn new(bytes: &'a [u8]) -> Option<Self> {
        let (header_size, id_size) = match bytes.strip_prefix(b"REFT")?.first()? {
            1 => (24, 20),
            2 => (28, if bytes.get(24..28)? == b"s256" { 32 } else { 20 }),
            _ => return None,
        };
        Some(Self { bytes, header_size, id_size })
    }

    /// If a block of `kind` is at `start`: where its records begin, and where it ends once inflated.
    /// The first block is at 0, and its length counts the file's header.
    fn block_at(&self, start: usize, kind: u8) -> Option<(usize, usize)> {
        let header_start = start.max(self.header_size);
        let header = self.bytes.get(header_start..header_start + BLOCK_HEADER)?;
        (header[0] == kind).then(|| (header_start + BLOCK_HEADER, start + big_endian(&header[1..])))
    }

    fn apply_refs(&self, refs: &mut BTreeMap<BString, BString>) -> Option<()> {
        let mut start = 0;
        while let Some((body_start, end)) = self.block_at(start, b'r') {
            let mut records = Records::of_block(self.bytes.get(body_start..end)?, self.id_size)?;
            while !records.rest.is_empty() {
                match records.next_ref()? {
                    Some(value) => refs.insert(records.key.clone(), value),
                    None => refs.remove(&records.key),
                };
            }
            let padding = self.bytes[end..].iter().take_while(|&&byte| byte == 0).count();
            start = end + padding;
        }
        Some(())
    }

    fn apply_logs(&self, entries: &mut BTreeMap<BString, BString>) -> Option<()> {
        // The footer ends with the positions of the logs and of their index, and a checksum.
        let position = self.bytes.len().checked_sub(8 + 8 + 4)?;
        let mut start = big_endian(&self.bytes[position..position + 8]).min(self.bytes.len());
        while let Some((body_start, end)) = self.block_at(start, b'g') {
            let mut body = vec![0; end.checked_sub(body_start)?];
            let mut inflate = gix_zlib::Inflate::default();
            let (_, consumed, _) = inflate.once(&self.bytes[body_start..], &mut body).ok()?;
            let mut records = Records::of_block(&body, self.id_size)?;
            while !records.rest.is_empty() {
                match records.next_log_entry()? {
                    Some(line) => entries.insert(records.key.clone(), line),
                    None => entries.remove(&records.key),
                };
            }
            start = body_start + consumed;
        }
        Some(())
    }
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// Reads the records of one block. In each method, an outer `None` means a malformed block.
struct Records<'a> {
    rest: &'a [u8],
    id_size: usize,
    /// The key of the last record, with which the next one shares a prefix.
    key: BString,
}

impl<'a> Records<'a> {
    fn of_block(body: &'a [u8], id_size: usize) -> Option<Self> {
        // The body ends with a table of restart points, of three bytes each, and their count.
        let count_start = body.len().checked_sub(2)?;
        let end = count_start.checked_sub(3 * big_endian(&body[count_start..]))?;
        Some(Self { rest: &body[..end], id_size, key: BString::default() })
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    fn varint(&mut self) -> Option<usize> {
        let mut byte = self.take(1)?[0];
        let mut number = usize::from(byte & 0x7f);
        while byte & 0x80 != 0 {
            byte = self.take(1)?[0];
            number = number.checked_add(1)?.checked_mul(128)? | usize::from(byte & 0x7f);
        }
        Some(number)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.varint()?;
        self.take(length)
    }

    fn id(&mut self) -> Option<String> {
        Some(gix_hash::oid::try_from_bytes(self.take(self.id_size)?).ok()?.to_string())
    }

    /// Reads a record's key, and returns the type of its value.
    fn next_key(&mut self) -> Option<usize> {
        let shared = self.varint()?;
        let length_and_type = self.varint()?;
        let suffix = self.take(length_and_type >> 3)?;
        self.key.truncate(shared);
        self.key.extend_from_slice(suffix);
        Some(length_and_type & 7)
    }

    /// The inner `None` is a deleted ref.
    fn next_ref(&mut self) -> Option<Option<BString>> {
        let value_type = self.next_key()?;
        let _update_index = self.varint()?;
        Some(match value_type {
            0 => None,
            1 => Some(self.id()?.into()),
            2 => {
                let tag = self.id()?;
                let _peeled = self.id()?;
                Some(tag.into())
            }
            3 => Some([b"ref: ", self.text()?].concat().into()),
            _ => return None,
        })
    }

    /// The inner `None` is a deleted entry.
    fn next_log_entry(&mut self) -> Option<Option<BString>> {
        if self.next_key()? == 0 {
            return Some(None);
        }
        let (old, new) = (self.id()?, self.id()?);
        let (name, email) = (self.text()?.as_bstr(), self.text()?.as_bstr());
        let time = self.varint()?;
        let zone = i16::from_be_bytes(self.take(2)?.try_into().ok()?);
        let message = self.text()?.trim_ascii_end().as_bstr();
        Some(Some(format!("{old} {new} {name} <{email}> {time} {zone:+05}\t{message}").into()))
    }
}
