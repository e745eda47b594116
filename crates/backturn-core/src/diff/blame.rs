//! Who wrote each line of a file.

use std::collections::HashMap;

use rayon::prelude::*;

use super::{FileChange, renames};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        lines,
        path::RelPath,
        threads::on_all_cores,
    },
    history::{Author, History, Position, Segment},
    snapshot::Snapshot,
    store::Objects,
};

/// About how many bytes of versions are read at once, on all cores.
const READ_AHEAD: u64 = 4 << 20;

/// One line of a file, and its author.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BlameLine {
    /// The line, without its ending.
    pub text: Vec<u8>,
    /// Who wrote it. A line that backturn put back keeps its first author.
    pub by: Author,
    /// The start of the prompt, if an agent did.
    pub prompt: Option<String>,
}

/// A content that the file had; `None` while it was absent.
struct Version {
    blob: Option<Id>,
    by: Author,
}

/// Blames `path` as it is at the history's last checkpoint.
pub(crate) fn blame(
    history: &History,
    objects: &Objects,
    path: &RelPath,
) -> Result<Vec<BlameLine>> {
    let versions = on_all_cores(|| versions(history, objects, path.clone()))?;
    let read = |version: &Version| version.blob.map_or(Ok(Vec::new()), |id| objects.read(id));
    let size = versions.last().and_then(|last| last.blob).map_or(Ok(0), |id| objects.size(id))?;
    let contents = versions
        .chunks((READ_AHEAD / size.max(1)).clamp(1, 16) as usize)
        .flat_map(|few| on_all_cores(|| few.par_iter().map(read).collect::<Vec<_>>()));
    let (mut content, mut authors): (Vec<u8>, Vec<usize>) = Default::default();
    // For what backturn puts back: the authors of whole versions, and of lines that were removed.
    let mut known: HashMap<Id, Vec<usize>> = HashMap::new();
    let mut removed: HashMap<Vec<u8>, usize> = HashMap::new();
    for (number, (version, next)) in versions.iter().zip(contents).enumerate() {
        let next = next?;
        let (old, new) = (lines::split(&content), lines::split(&next));
        let restored = version.by == Author::Backturn;
        let (mut next_authors, mut position) = (Vec::with_capacity(new.len()), 0);
        for hunk in lines::hunks(&old, &new) {
            next_authors.extend(&authors[position..hunk.old.start]);
            let first_author = |line: &&[u8]| removed.get(*line).copied().filter(|_| restored);
            next_authors
                .extend(new[hunk.new].iter().map(|line| first_author(line).unwrap_or(number)));
            position = hunk.old.end;
            removed.extend(hunk.old.map(|line| (old[line].to_vec(), authors[line])));
        }
        next_authors.extend(&authors[position..]);
        if let Some(blob) = version.blob {
            match known.get(&blob).filter(|_| restored) {
                Some(earlier) => next_authors.clone_from(earlier),
                None => drop(known.insert(blob, next_authors.clone())),
            }
        }
        (content, authors) = (next, next_authors);
    }
    if lines::is_binary(&content) {
        return Err(Error::new(ErrorKind::BadInput, format!("{path} is binary, and has no lines"))
            .with_hint("`backturn log PATH` lists the turns that changed it."));
    }

    let prompt = |version: &Version| match &version.by {
        Author::Agent { session, turn, .. } => {
            Some(history.prompt(history.turn(session, *turn)?).text.clone())
        }
        _ => None,
    };
    let prompts: Vec<_> = versions.iter().map(prompt).collect();
    let blamed =
        bstr::ByteSlice::lines(&content[..]).zip(authors).map(|(text, number)| BlameLine {
            text: text.to_vec(),
            by: versions[number].by.clone(),
            prompt: prompts[number].clone(),
        });
    Ok(blamed.collect())
}

/// The file's versions, oldest first, following it back through renames.
fn versions(history: &History, objects: &Objects, mut path: RelPath) -> Result<Vec<Version>> {
    let mut versions = Vec::new();
    let mut segments = history.segments();
    'names: loop {
        let first = segments
            .first()
            .or(history.segments().first())
            .map_or(history.last_position(), |segment| segment.from);
        let positions: Vec<Position> =
            [first].into_iter().chain(segments.iter().map(|segment| segment.to)).collect();
        let blobs = blobs_at(history, objects, &positions, &path)?;
        for (number, segment) in segments.iter().enumerate().rev() {
            let (old, new) = (blobs[number], blobs[number + 1]);
            if old == new {
                continue;
            }
            let change = change_of(history, objects, segment, &path, old.is_none())?;
            // With no change to show, one side left the file out, so no one knows who wrote it.
            let by = change.as_ref().map_or(Author::Baseline, |change| change.by.clone());
            if new.is_some() || change.is_some() {
                let by = if change.is_none() && blobs[..number].iter().any(Option::is_some) {
                    Author::Unclear
                } else {
                    by
                };
                versions.push(Version { blob: new, by });
            }
            if let Some(source) = change.and_then(|change| change.old_path) {
                (path, segments) = (source, &segments[..number]);
                continue 'names;
            }
        }
        versions.push(Version { blob: blobs[0], by: Author::Baseline });
        versions.reverse();
        return Ok(versions);
    }
}

/// The change to `path` in `segment`. Finding a rename takes all of the segment's changes.
fn change_of(
    history: &History,
    objects: &Objects,
    segment: &Segment,
    path: &RelPath,
    may_be_rename: bool,
) -> Result<Option<FileChange>> {
    let filter = if may_be_rename { &[] } else { std::slice::from_ref(path) };
    let authored = history.authored(objects, segment, filter)?.into_iter();
    let changes =
        authored.flat_map(|change| FileChange::split(change.difference, change.by)).collect();
    Ok(renames::pair(objects, changes)?
        .into_iter()
        .find(|change| change.source() == path || change.path == *path))
}

/// The blob at `path` in each checkpoint. Neighbours mostly share the folders on the way.
fn blobs_at(
    history: &History,
    objects: &Objects,
    positions: &[Position],
    path: &RelPath,
) -> Result<Vec<Option<Id>>> {
    let names: Vec<&[u8]> = path.names().collect();
    let find = |seen: &mut HashMap<(usize, Id), Option<(Id, bool)>>, &at: &Position| {
        let mut found = (history.snapshot(at).tree, true);
        for (depth, name) in names.iter().enumerate() {
            let (tree, true) = found else { return Ok(None) };
            let next = match seen.get(&(depth, tree)) {
                Some(next) => *next,
                None => Snapshot::find_in_tree(objects, tree, name)?,
            };
            seen.insert((depth, tree), next);
            let Some(next) = next else { return Ok(None) };
            found = next;
        }
        Ok((!found.1).then_some(found.0))
    };
    on_all_cores(|| positions.par_iter().with_min_len(32).map_init(HashMap::new, find).collect())
}
