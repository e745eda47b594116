//! Files that a checkpoint left out, and that a later one holds under another name. They are gone
//! from their paths, but they are not lost.

use std::collections::HashSet;

use super::{ChangeKind, LostPath};
use crate::{
    base::{error::Result, path::RelPath},
    history::{History, Position},
    snapshot::{Inventory, Listed, Lookup, Move, Node},
    store::Objects,
};

/// One such file.
pub(crate) struct MovedFile {
    pub from: RelPath,
    pub to: RelPath,
    pub node: Node,
    /// The first checkpoint that holds it.
    pub at: Position,
}

/// The files of one checkpoint's inventory that later ones hold.
#[derive(Default)]
pub(crate) struct Moves {
    pub files: Vec<MovedFile>,
    earlier: Inventory,
}

impl Moves {
    /// The files that the checkpoint at `from` left out, and that had moved unchanged by `to`.
    pub(crate) fn between(
        history: &History,
        objects: &Objects,
        from: Position,
        to: Position,
    ) -> Result<Self> {
        let inventory_at = |at| history.checkpoint(at)?.inventory_blob();
        let Some(earlier) = inventory_at(from) else { return Ok(Self::default()) };
        let mut found = Vec::new();
        for segment in history.segments_between(from, to) {
            let later =
                inventory_at(segment.to).filter(|&id| Some(id) != inventory_at(segment.from));
            if let Some(later) = later {
                let moves = Inventory::read_moves(objects, later)?;
                found.extend(moves.into_iter().map(|moved| (segment.to, moved)));
            }
        }
        if found.is_empty() {
            return Ok(Self::default());
        }
        let mut moves = Self { files: Vec::new(), earlier: Inventory::read(objects, earlier)? };
        for same_checkpoint in found.chunk_by(|a, b| a.0 == b.0) {
            let at = same_checkpoint[0].0;
            let mut snapshot = Lookup::new(objects, history.snapshot(at));
            for (_, Move { from, to, version }) in same_checkpoint {
                let listed = moves.earlier.get(from);
                // `forget` may have removed the file since.
                if let Some(node) = snapshot.get(to)?.filter(|node| node.blob().is_some())
                    && listed.is_some_and(|listed| !version.was_written_since(listed))
                {
                    moves.files.push(MovedFile { from: from.clone(), to: to.clone(), node, at });
                }
            }
        }
        Ok(moves)
    }

    /// Whether `path` is a moved file's old name, or a folder above one.
    pub(crate) fn has_left(&self, path: &RelPath) -> bool {
        self.files.iter().any(|file| file.from.is_within(path))
    }

    /// Takes the moved files out of `lost`. A folder that held one gives way to its other files.
    pub(crate) fn remove_from(&self, lost: &mut Vec<LostPath>) {
        let moved: HashSet<&RelPath> = self.files.iter().map(|file| &file.from).collect();
        let is_affected =
            |lost: &mut LostPath| lost.kind == ChangeKind::Deleted && self.has_left(&lost.path);
        let affected: Vec<LostPath> = lost.extract_if(.., is_affected).collect();
        for folder in affected.iter().filter(|lost| !moved.contains(&lost.path)) {
            for (path, reason, listed) in self.earlier.iter() {
                let is_data = matches!(listed, Listed::File { .. } | Listed::UnlistedFolder);
                if is_data && path.is_within(&folder.path) && !moved.contains(path) {
                    lost.push(LostPath { path: path.clone(), reason, kind: ChangeKind::Deleted });
                }
            }
        }
    }
}
