//! Which files git may have rewritten on their way into a blob.
//!
//! Line-ending conversion changes a file's size, so comparing sizes finds it. Filters and
//! encodings need not, so a path is suspect if its attributes name one, or may once have.

use std::path::Path;

use backturn_sys::{self as sys, stamp::Stamp};
use gix_attributes::parse::Kind;

use super::{Config, Index, Repository, former_attributes, read_file};
use crate::base::{id::Id, path::RelPath, patterns::Patterns};

const CONVERTING: [&str; 3] = ["filter", "ident", "working-tree-encoding"];

pub(crate) struct Conversions {
    /// Patterns, by the folder that they are relative to.
    suspects: Vec<(RelPath, Patterns)>,
    /// The folders whose attributes changed in a way that no commit shows, each with the time of
    /// that change. An older file in one may have been added under any attributes.
    changed: Vec<(RelPath, i64)>,
    all_are_suspect: bool,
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
            repo.work_tree.join(sys::path::from_bytes(path)).exists().then_some(())?;
            dirs.push(RelPath::from_bytes(path).parent());
        }
        dirs.sort();
        dirs.dedup();

        let mut conversions = Self {
            suspects: Vec::new(),
            changed: Vec::new(),
            // The attributes that once named the filter may have gone without a trace.
            all_are_suspect: config.has_custom_filter,
        };
        let global = config.attribute_files.iter().map(AsRef::as_ref);
        for file in global.chain([Path::new("/etc/gitattributes")]) {
            if let Some(stamp) = Stamp::at(file) {
                conversions.add_rules(RelPath::default(), &read_file(file).unwrap_or_default());
                conversions.changed.push((RelPath::default(), stamp.ctime));
            }
        }
        for dir in dirs {
            let path = dir.join(b".gitattributes");
            let file = repo.work_tree.join(&path);
            if let Some(stamp) = Stamp::at(&file)
                && index.blob_of(path.as_bytes(), &stamp).is_none()
            {
                conversions.changed.push((dir.clone(), stamp.ctime));
            }
            conversions.add_rules(dir, &read_file(&file).unwrap_or_default());
        }
        Some(conversions)
    }

    /// Adds the attributes of the commits that were checked out before.
    pub(crate) fn add_former_rules(
        &mut self,
        repo: &Repository,
        index: &Index,
        read_object: &dyn Fn(Id) -> Option<Vec<u8>>,
    ) {
        for file in former_attributes::find(repo, index, read_object) {
            self.add_rules(file.folder, &file.text);
        }
    }

    fn add_rules(&mut self, dir: RelPath, text: &[u8]) {
        match converting_patterns(text) {
            Some(patterns) if patterns.is_empty() => {}
            Some(patterns) => self.suspects.push((dir, patterns)),
            None => self.all_are_suspect = true,
        }
    }

    pub(crate) fn may_convert(&self, path: &RelPath, stamp: &Stamp) -> bool {
        self.all_are_suspect
            || self.changed.iter().any(|(dir, time)| stamp.ctime <= *time && path.is_within(dir))
            || self.suspects.iter().any(|(dir, patterns)| {
                path.is_within(dir) && patterns.decide(path.below(dir), false, true).is_some()
            })
    }
}

/// `None` if a macro converts, since any pattern in any file may use it.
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
