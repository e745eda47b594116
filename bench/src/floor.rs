//! The stat floor: one `fstatat` per file and folder on all cores, and nothing else.

use std::{fs, path::Path};

use anyhow::Result;
use backturn_sys::{
    dir::Dir,
    path::{from_bytes, to_bytes},
};
use rayon::prelude::*;

/// Writes a line per folder: its path, then its entries' names, with NULs between.
pub fn write_listing(root: &Path, listing: &Path) -> Result<()> {
    let (mut lines, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        lines.extend(&*to_bytes(&Path::new(".").join(folder.strip_prefix(root)?)));
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_name() != ".git" {
                lines.extend([b"\0", entry.file_name().as_encoded_bytes()].concat());
                folders.extend(entry.file_type()?.is_dir().then(|| entry.path()));
            }
        }
        lines.push(b'\n');
    }
    Ok(fs::write(listing, lines)?)
}

pub fn stat_all(listing: &Path) -> Result<()> {
    let listing = fs::read(listing)?;
    let lines: Vec<&[u8]> =
        listing.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).collect();
    lines.par_iter().try_for_each(|line| {
        let mut names = line.split(|&byte| byte == 0);
        let folder = Dir::open(from_bytes(names.next().unwrap_or_default()))?;
        Ok(names.try_for_each(|name| folder.stat(name).map(drop))?)
    })
}
