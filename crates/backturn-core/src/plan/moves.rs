//! Giving its old name back to a file that was left out until it was moved.

use super::{Plan, Planner, selection::Selection};
use crate::{
    base::{error::Result, path::RelPath, path_tree::Pin, text::name_some},
    diff::moves::Moves,
    history::Checkpoint,
    snapshot::{Difference, Lookup, Node},
};

impl Planner<'_> {
    /// Where a selected change is the arrival of such a file, adds its removal from the old path,
    /// with the content that is known by now. The two then go back as any rename does.
    pub(super) fn select_moves(&self, selection: &mut Selection) -> Result<()> {
        let stretches = &selection.stretches;
        let (Some((_, first)), Some((&end, _))) =
            (stretches.first_key_value(), stretches.last_key_value())
        else {
            return Ok(());
        };
        let mut moves = Moves::between(self.history, self.objects, first.from, end)?;
        moves.files.retain(|file| {
            let differences =
                stretches.get(&file.at).map_or(&[][..], |stretch| &stretch.differences);
            differences.binary_search_by(|change| change.path.cmp(&file.to)).is_ok()
        });
        for same_checkpoint in moves.files.chunk_by(|a, b| a.at == b.at) {
            let at = same_checkpoint[0].at;
            let Some(stretch) = selection.stretches.get_mut(&at) else { continue };
            stretch.differences.retain(|change| {
                !(change.is_unknown() && change.new.is_none() && moves.has_left(&change.path))
            });
            let removals = same_checkpoint.iter().map(|file| Difference {
                path: file.from.clone(),
                old: Some(file.node),
                new: None,
                ignored: true,
                data: false,
                on_the_way: false,
            });
            let from = stretch.from;
            selection.add(from, at, removals);
        }
        Ok(())
    }

    /// Puts back the files at or below `paths` that `target` left out and that have moved since.
    /// Returns those that come back.
    pub(super) fn restore_moved(
        &mut self,
        target: &Checkpoint,
        paths: &[RelPath],
        plan: &mut Plan,
    ) -> Result<Moves> {
        let Some(at) = self.history.position_of(target.id) else { return Ok(Moves::default()) };
        let mut moves = Moves::between(self.history, self.objects, at, self.now)?;
        let mut only_copies = Vec::new();
        let mut model = Lookup::new(self.objects, target.snapshot);
        for file in std::mem::take(&mut moves.files) {
            if !file.from.passes(paths) {
                if self.draft.is_edited(&file.to) {
                    only_copies.push(format!("{} for {}", file.to, file.from));
                }
                continue;
            }
            match self.draft.get(&file.from)? {
                Some(Node::LeftOut(reason)) => {
                    self.draft.want(&file.from, reason, Pin::Forced);
                }
                None if self.draft.make_way(&file.from, &mut model, false)?.is_none() => {
                    self.draft.set(&file.from, Some(file.node));
                    for path in file.from.ancestors().chain([file.from.clone()]) {
                        self.draft.unleave(&path);
                    }
                    moves.files.push(file);
                }
                _ => {}
            }
        }
        if !only_copies.is_empty() {
            plan.warnings.push(format!(
                "this removes what was a new name, and does not bring back the old one: {}",
                name_some(&only_copies)
            ));
        }
        Ok(moves)
    }
}
