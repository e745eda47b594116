//! Which files git may have rewritten on their way into a blob.
//!
//! Line-ending conversion changes a file's size, so comparing sizes finds it. Filters and
//! encodings need not, so any path that an attributes file might give one is suspect.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use gix_attributes::parse::Kind;

use super::{Config, Index, Repository, read_file};
use crate::{path::RelPath, patterns::Patterns};

const CONVERTING: [&str; 3] = ["filter", "ident", "working-tree-encoding"];

pub(crate) struct Conversions {
    /// Patterns, by the folder that they are relative to.
    suspects: Vec<(RelPath, Patterns)>,
}

impl Conversions {
    /// `dirs` are the folders that hold an attributes file on disk. `None` means that any file
    /// may have been converted.
    pub(crate) fn find(
        repo: &Repository,
        config: &Config,
        index: &Index,
        mut dirs: Vec<RelPath>,
    ) -> Option<Self> {
        for path in index.paths().filter(|path| path.ends_with(b".gitattributes")) {
            // Git falls back on the index's copy of a missing file, which is not read here.
            repo.work_tree.join(OsStr::from_bytes(path)).exists().then_some(())?;
            dirs.push(RelPath::from_bytes(path).parent());
        }
        dirs.sort();
        dirs.dedup();
        let global = config.attribute_files.iter().map(AsRef::as_ref);
        let global = global.chain([Path::new("/etc/gitattributes")]);
        let files = (global.map(|file| (RelPath::default(), file.to_owned()))).chain(
            dirs.into_iter()
                .map(|dir| (dir.clone(), repo.work_tree.join(dir).join(".gitattributes"))),
        );
        let mut suspects = Vec::new();
        for (dir, file) in files {
            let patterns = converting_patterns(&read_file(&file).unwrap_or_default())?;
            if !patterns.is_empty() {
                suspects.push((dir, patterns));
            }
        }
        Some(Self { suspects })
    }

    pub(crate) fn may_convert(&self, path: &RelPath) -> bool {
        self.suspects.iter().any(|(dir, patterns)| {
            path.is_within(dir) && patterns.decide(path.below(dir), false, true).is_some()
        })
    }
}

fn converting_patterns(text: &[u8]) -> Option<Patterns> {
    let mut patterns = Vec::new();
    for (kind, attributes, _line) in gix_attributes::parse(text).flatten() {
        if attributes.flatten().any(|attribute| CONVERTING.contains(&attribute.name.as_str())) {
            match kind {
                Kind::Pattern(pattern) => patterns.push(pattern),
                Kind::Macro(_) => return None,
            }
        }
    }
    Some(patterns.into())
}
