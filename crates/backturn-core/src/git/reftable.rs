//! Just enough of git's reftable format to look up one ref, which gix cannot do.

use std::path::Path;

use bstr::ByteSlice;

use super::read_file;

enum Found {
    Value(String),
    Deleted,
}

/// A ref's value, as a loose ref would spell it.
pub(super) fn read(dir: &Path, name: &str) -> Option<String> {
    let list = read_file(&dir.join("tables.list"))?;
    let found = list.lines().rev().find_map(|table| {
        let table = table.to_str().ok().filter(|table| !table.contains('/'))?;
        search(&read_file(&dir.join(table))?, name.as_bytes())
    });
    match found? {
        Found::Value(value) => Some(value),
        Found::Deleted => None,
    }
}

fn search(table: &[u8], wanted: &[u8]) -> Option<Found> {
    let (header_size, id_size) = match table.strip_prefix(b"REFT")?.first()? {
        1 => (24, 20),
        2 => (28, if table.get(24..28)? == b"s256" { 32 } else { 20 }),
        _ => return None,
    };
    // The first block's length counts the file's header.
    let (mut block_start, mut records_start) = (0, header_size);
    while table.get(records_start) == Some(&b'r') {
        let block_end = block_start + big_endian(table.get(records_start + 1..records_start + 4)?);
        let restarts = big_endian(table.get(block_end.checked_sub(2)?..block_end)?);
        let records_end = block_end.checked_sub(2 + 3 * restarts)?;
        let mut records = Reader(table.get(records_start + 4..records_end)?);
        let mut name = Vec::new();
        while !records.0.is_empty() {
            let found = records.record(&mut name, id_size)?;
            if name == wanted {
                return Some(found);
            }
        }
        let padding = table[block_end..].iter().take_while(|&&byte| byte == 0).count();
        (block_start, records_start) = (block_end + padding, block_end + padding);
    }
    None
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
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

    /// Reads one record. Its name shares a prefix with the last, which `name` holds.
    fn record(&mut self, name: &mut Vec<u8>, id_size: usize) -> Option<Found> {
        name.truncate(self.varint()?);
        let length_and_type = self.varint()?;
        name.extend_from_slice(self.take(length_and_type >> 3)?);
        let _update_index = self.varint()?;
        Some(match length_and_type & 7 {
            0 => Found::Deleted,
            ids @ (1 | 2) => {
                let id = gix_hash::oid::try_from_bytes(&self.take(ids * id_size)?[..id_size]);
                Found::Value(id.ok()?.to_string())
            }
            3 => {
                let length = self.varint()?;
                Found::Value(format!("ref: {}", self.take(length)?.as_bstr()))
            }
            _ => return None,
        })
    }
}
