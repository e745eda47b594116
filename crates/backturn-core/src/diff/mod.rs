//! What changed, in the terms that people use: files, lines, renames and authors.

mod blame;
pub(crate) mod data;
mod export;
pub(crate) mod git;
mod line_origins;

pub(crate) mod losses;
pub(crate) mod moves;
pub(crate) mod outside;
mod patch;
mod range;
pub(crate) mod renames;
mod similarity;

pub(crate) use blame::blame;
pub use blame::{Blame, BlameLine, BlameRun};
pub use export::Exported;
pub(crate) use export::export;
pub use losses::{LostPath, summarize_losses};
pub use patch::{Patch, PatchLine};
pub(crate) use patch::{patches, write_contents, write_group};
pub(crate) use range::{authored, between, of_span};
use rayon::prelude::*;

use crate::{
    base::{error::Result, id::Id, lines, path::RelPath, threads::on_all_cores},
    git_state::GitChange,
    history::Author,
    saved::SavedPath,
    snapshot::{Difference, LeftOut, Node, Snapshot},
    store::Objects,
};

/// Larger files are not read just to count their lines.
const LARGEST_COUNTED: u64 = 16 << 20;

/// The changes between two moments.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Diff {
    /// What was destroyed where no checkpoint holds it.
    pub lost: Vec<LostPath>,
    /// What no checkpoint holds, and was saved just before a command deleted it.
    pub saved: Vec<SavedPath>,
    /// The dependencies, build output, caches and logs that were removed. No checkpoint holds
    /// them, and their tools can make them again.
    pub regenerable: Vec<RelPath>,
    /// Sorted by path, with the files [outside the workspace](RelPath::is_outside) last.
    pub files: Vec<FileChange>,
    /// The changes to ignored data that are not in `files`, since any running program may have
    /// made them. A diff that is limited to some paths has all its changes in `files`.
    pub data: Vec<FileChange>,
    /// Paths that one side left out, and the other holds, so that they cannot be compared.
    pub uncompared: Vec<LeftOut>,
    /// What happened in git in between, in words, with the losses first.
    pub git: Vec<String>,
    /// The net changes to git, if both moments know its state.
    pub git_changes: Vec<GitChange>,
}

/// What happened to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// It is gone.
    Deleted,
    /// Its content changed, and perhaps its mode.
    Modified,
    /// It moved, and perhaps changed.
    Renamed,
    /// Only its permission bits changed.
    Mode,
    /// A file became a symlink, or the reverse.
    Type,
}

impl ChangeKind {
    /// A stable name, as used in JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Deleted => "deleted",
            Self::Modified => "modified",
            Self::Renamed => "renamed",
            Self::Mode => "mode",
            Self::Type => "type",
        }
    }
}

/// A change to one file, symlink or folder. A folder is only listed for its mode, or if empty.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChange {
    /// Where it is afterwards, or was until deleted.
    pub path: RelPath,
    /// Where it was, if it was renamed.
    pub old_path: Option<RelPath>,
    /// Who changed it.
    pub by: Author,
    /// Who else did, in the same stretch of time.
    pub also_by: Vec<Author>,
    /// Lines added and removed; `None` for a folder, a binary or huge file, or if not counted.
    pub lines: Option<(u32, u32)>,
    /// Git ignores it, so it may be a secret.
    pub ignored: bool,
    /// It is ignored data, before and after.
    pub(crate) data: bool,
    pub(crate) old: Option<Node>,
    pub(crate) new: Option<Node>,
}

impl FileChange {
    /// What happened.
    pub fn kind(&self) -> ChangeKind {
        match (self.old, self.new) {
            _ if self.old_path.is_some() => ChangeKind::Renamed,
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            (Some(old), Some(new))
                if std::mem::discriminant(&old) != std::mem::discriminant(&new) =>
            {
                ChangeKind::Type
            }
            (Some(old), Some(new)) if old.blob() == new.blob() => ChangeKind::Mode,
            _ => ChangeKind::Modified,
        }
    }

    /// Whether the path is a folder.
    pub fn is_folder(&self) -> bool {
        matches!(self.new.or(self.old), Some(Node::Dir { .. }))
    }

    /// The permission bits before and after, if they differ.
    pub fn mode_change(&self) -> Option<(u32, u32)> {
        Some((self.old?.mode()?, self.new?.mode()?)).filter(|(old, new)| old != new)
    }

    /// Like [`Self::mode_change`], if it leaves alone the owner's execute bit, which is all that git knows.
    fn mode_change_unseen_by_git(&self) -> Option<(u32, u32)> {
        self.mode_change().filter(|(old, new)| (old ^ new) & 0o100 == 0)
    }

    pub(crate) fn source(&self) -> &RelPath {
        self.old_path.as_ref().unwrap_or(&self.path)
    }

    pub(crate) fn blobs(&self) -> (Option<Id>, Option<Id>) {
        (self.old.and_then(|node| node.blob()), self.new.and_then(|node| node.blob()))
    }

    /// One change, or two if a folder took the place of something else or the reverse.
    pub(crate) fn split(difference: Difference, by: Author) -> impl Iterator<Item = Self> {
        let Difference { path, old, new, ignored, data, .. } = difference;
        let change = Self {
            path,
            old_path: None,
            by,
            also_by: Vec::new(),
            lines: None,
            ignored,
            data,
            old,
            new,
        };
        let swapped =
            old.zip(new).is_some_and(|(old, new)| old.folder().is_some() != new.folder().is_some());
        if swapped {
            [Some(Self { new: None, ..change.clone() }), Some(Self { old: None, ..change })]
        } else {
            [Some(change), None]
        }
        .into_iter()
        .flatten()
    }

    /// Folders come and go with their files, which is no news.
    fn is_implied(&self) -> bool {
        let has_content =
            |node: Node| node.folder().is_some_and(|folder| folder != Snapshot::EMPTY);
        self.old.xor(self.new).is_some_and(has_content)
    }

    fn count_lines(&mut self, objects: &Objects) -> Result<()> {
        let (old, new) = self.blobs();
        if self.is_folder() {
            return Ok(());
        }
        if old == new {
            self.lines = Some((0, 0));
            return Ok(());
        }
        let read = |blob: Option<Id>| {
            blob.map_or(Ok(Some(Vec::new())), |id| objects.read_up_to(id, LARGEST_COUNTED))
        };
        if let (Some(old), Some(new)) = (read(old)?, read(new)?)
            && !lines::is_binary(&old)
            && !lines::is_binary(&new)
        {
            self.lines = Some(lines::count(&old, &new));
        }
        Ok(())
    }
}

/// Makes raw changes fit to show: without implied folders, and with renames paired.
pub(crate) fn present(objects: &Objects, mut changes: Vec<FileChange>) -> Result<Vec<FileChange>> {
    changes.retain(|change| !change.is_implied());
    renames::pair(objects, changes)
}

pub(crate) fn count_lines(objects: &Objects, changes: &mut [FileChange]) -> Result<()> {
    on_all_cores(|| changes.par_iter_mut().try_for_each(|change| change.count_lines(objects)))
}
