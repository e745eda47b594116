//! Keeping the everyday changes to ignored data out of a diff's list of files.

use super::{ChangeKind, Diff, FileChange};
use crate::{
    base::{error::Result, path::RelPath},
    history::{Author, History, Position, Segment, Span},
    snapshot::{Difference, Node, Snapshot, compare},
    store::Objects,
};

/// Moves to [`Diff::data`] the changes to ignored data that any running program may have made. What
/// an agent has deleted or aimed at stays listed, and so does what backturn has written.
pub(super) fn set_apart(
    history: &History,
    diff: &mut Diff,
    segments: &[Segment],
    main: Option<&Span>,
) {
    let is_listed = |change: &FileChange| match &change.by {
        _ if !change.data || history.ledger().pins.contains(&change.path) => true,
        Author::Backturn => true,
        Author::Agent { .. } => match change.kind() {
            ChangeKind::Added => false,
            ChangeKind::Deleted | ChangeKind::Renamed => !is_side_file(change),
            _ => segments.iter().any(|segment| history.command_mentioned(segment.to, &change.path)),
        },
        _ => false,
    };
    diff.data = diff.files.extract_if(.., |change| !is_listed(change)).collect();
    diff.data.retain(|change| !change.is_folder() && !is_side_file(change));
    if let Some(span) = main {
        diff.data.retain(|change| {
            change.by.is_in(span)
                || (change.by == Author::Unclear && change.kind() == ChangeKind::Deleted)
        });
    }
}

/// SQLite makes and removes these whenever a program opens and closes a database.
fn is_side_file(change: &FileChange) -> bool {
    change.old.xor(change.new).is_some()
        && crate::base::database::main_file_of(change.path.name()).is_some()
}

/// The differences between two snapshots, without those in ignored data that no edit tool named.
pub(crate) fn differences_beyond_data(
    objects: &Objects,
    old: Snapshot,
    new: Snapshot,
    is_pinned: impl Fn(&RelPath) -> bool,
) -> Result<Vec<Difference>> {
    let mut differences = compare(objects, old, new, &[])?;
    differences.retain(|difference| !difference.data || is_pinned(&difference.path));
    Ok(differences)
}

/// Whether only ignored data differs between the checkpoints at `from` and `to`.
pub(crate) fn differs_only_in_data(
    history: &History,
    objects: &Objects,
    from: Position,
    to: Position,
) -> bool {
    let is_pinned = |path: &RelPath| history.ledger().pins.contains(path);
    differences_beyond_data(objects, history.snapshot(from), history.snapshot(to), is_pinned)
        .is_ok_and(|differences| differences.is_empty())
}

/// Whether it is news that one side of `difference` was left out. It is not for data of which
/// neither side holds a file, such as an empty `build` folder that a build has filled.
pub(super) fn is_worth_naming(difference: &Difference) -> bool {
    !difference.data || [difference.old, difference.new].iter().flatten().any(Node::holds_a_file)
}
