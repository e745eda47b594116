//! Who wrote each line of a file.

use std::collections::{HashMap, hash_map::Entry};

use bstr::ByteSlice;
use rayon::prelude::*;

use super::{
    FileChange,
    line_origins::{LineOrigins, Making},
    renames,
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        lines,
        path::RelPath,
        threads::on_all_cores,
    },
    git_state::GitState,
    history::{AdoptedWork, Author, Effect, History, Position, Segment},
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
    /// Who wrote it. A line that backturn or `git stash pop` put back keeps its first author.
    pub by: Author,
    /// The start of the prompt, if an agent did.
    pub prompt: Option<String>,
}

/// A file and its authors, in little more memory than the file takes.
#[derive(Debug)]
pub struct Blame {
    /// The file as it is now.
    pub content: Vec<u8>,
    /// They cover its lines in order.
    pub runs: Vec<BlameRun>,
}

/// Neighbouring lines that one author wrote.
#[derive(Debug)]
pub struct BlameRun {
    /// How many.
    pub lines: usize,
    /// See [`BlameLine::by`].
    pub by: Author,
    /// See [`BlameLine::prompt`].
    pub prompt: Option<String>,
}

impl Blame {
    /// Each line without its ending, and the index of its run.
    pub fn lines(&self) -> impl Iterator<Item = (&[u8], usize)> {
        let runs = self.runs.iter().enumerate();
        self.content
            .lines()
            .zip(runs.flat_map(|(index, run)| std::iter::repeat_n(index, run.lines)))
    }

    pub(crate) fn to_lines(&self) -> Vec<BlameLine> {
        let line = |(text, run): (&[u8], usize)| {
            let BlameRun { by, prompt, .. } = &self.runs[run];
            BlameLine { text: text.to_vec(), by: by.clone(), prompt: prompt.clone() }
        };
        self.lines().map(line).collect()
    }
}

/// A content that the file had; `None` while it was absent.
struct Version {
    blob: Option<Id>,
    by: Author,
    /// What an adopted version was made for. Its turn is in another history.
    adopted_for: Option<String>,
    /// The lines that it adds may only have come back.
    is_put_back: bool,
}

impl Version {
    fn new(blob: Option<Id>, by: Author) -> Self {
        Self { blob, by, adopted_for: None, is_put_back: false }
    }

    /// The version that `by` made in `segment`.
    fn made_in(
        (history, objects): (&History, &Objects),
        segment: &Segment,
        blob: Option<Id>,
        by: Author,
    ) -> Self {
        let effect = history.record(segment.to).operation().map(|operation| &operation.effect);
        if let (Author::Backturn, Some(Effect::Adopt { work, .. })) = (&by, effect) {
            return match work.clone() {
                Some(AdoptedWork::Agent { span, title }) => {
                    let by = Author::Agent { session: span.session, turn: span.turn, step: None };
                    Self { adopted_for: Some(title), ..Self::new(blob, by) }
                }
                Some(AdoptedWork::User) => Self::new(blob, Author::User),
                None => Self::new(blob, Author::Unclear),
            };
        }
        let is_put_back = by == Author::Backturn || has_used_stash(history, objects, segment);
        Self { is_put_back, ..Self::new(blob, by) }
    }
}

fn has_used_stash(history: &History, objects: &Objects, segment: &Segment) -> bool {
    let [old, new] = [segment.from, segment.to].map(|at| history.checkpoint(at)?.git);
    let stash = |state: Option<Id>| Some(GitState::load(objects, state?).ok()?.stash);
    old != new && stash(old) != stash(new)
}

/// Blames `path` as it is at the history's last checkpoint.
pub(crate) fn blame(history: &History, objects: &Objects, path: &RelPath) -> Result<Blame> {
    history.read_all_ahead();
    let versions = on_all_cores(|| versions(history, objects, path.clone()))?;
    let read = |version: &Version| version.blob.map_or(Ok(Vec::new()), |id| objects.read(id));
    let size = versions.last().and_then(|last| last.blob).map_or(Ok(0), |id| objects.size(id))?;
    let versions_at_once = (READ_AHEAD / size.max(1)).clamp(1, 16) as usize;
    let contents = versions
        .chunks(versions_at_once)
        .flat_map(|few| on_all_cores(|| few.par_iter().map(read).collect::<Vec<_>>()));
    let mut origins = LineOrigins::default();
    for (index, (version, content)) in versions.iter().zip(contents).enumerate() {
        let Version { blob, is_put_back, .. } = *version;
        let making = Making { blob, is_put_back, is_by_user: version.by == Author::User };
        origins.advance(index, making, content?);
    }
    if lines::is_binary(&origins.content) {
        return Err(Error::new(ErrorKind::BadInput, format!("{path} is binary, and has no lines"))
            .with_hint("`backturn log PATH` lists the turns that changed it."));
    }

    let prompt = |version: &Version| match &version.by {
        _ if version.adopted_for.is_some() => version.adopted_for.clone(),
        Author::Agent { session, turn, .. } => {
            Some(history.prompt(history.turn(session, *turn)?).text.clone())
        }
        _ => None,
    };
    let by_author = origins.runs.chunk_by(|a, b| versions[a.origin].by == versions[b.origin].by);
    let runs = by_author.map(|runs| {
        let version = &versions[runs[0].origin];
        let lines = runs.iter().map(|run| run.lines).sum();
        BlameRun { lines, by: version.by.clone(), prompt: prompt(version) }
    });
    Ok(Blame { runs: runs.collect(), content: origins.content })
}

/// The file's versions, oldest first, following it back through renames.
fn versions(history: &History, objects: &Objects, mut path: RelPath) -> Result<Vec<Version>> {
    let mut versions = Vec::new();
    let mut segments = history.segments();
    let first = segments.first().map_or(history.last_position(), |segment| segment.from);
    // Each round follows one of the file's names back to the rename that gave it that name.
    'names: loop {
        let mut positions = vec![first];
        positions.extend(segments.iter().map(|segment| segment.to));
        let blobs = blobs_at(history, objects, &positions, &path)?;
        for (index, segment) in segments.iter().enumerate().rev() {
            let old = blobs[index];
            let new = blobs[index + 1];
            if old == new {
                continue;
            }
            let Some(change) = change_of(history, objects, segment, &path, old.is_none())? else {
                // One side left the file out, so no one knows who wrote what comes into sight.
                if new.is_some() {
                    let was_held_before = blobs[..index].iter().any(Option::is_some);
                    let by = if was_held_before { Author::Unclear } else { Author::Baseline };
                    versions.push(Version::new(new, by));
                }
                continue;
            };
            versions.push(Version::made_in((history, objects), segment, new, change.by));
            if let Some(old_path) = change.old_path {
                path = old_path;
                segments = &segments[..index];
                continue 'names;
            }
        }
        versions.push(Version::new(blobs[0], Author::Baseline));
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
    // For a depth and a tree there: the id of the path's next name in it, and whether that is a tree.
    type Lookups = HashMap<(usize, Id), Option<(Id, bool)>>;
    let find = |lookups: &mut Lookups, &at: &Position| {
        let mut id = history.snapshot(at).tree;
        let mut is_tree = true;
        for (depth, name) in names.iter().enumerate() {
            if !is_tree {
                return Ok(None);
            }
            let entry = match lookups.entry((depth, id)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(slot) => *slot.insert(Snapshot::find_in_tree(objects, id, name)?),
            };
            let Some(entry) = entry else { return Ok(None) };
            (id, is_tree) = entry;
        }
        Ok((!is_tree).then_some(id))
    };
    on_all_cores(|| positions.par_iter().with_min_len(32).map_init(HashMap::new, find).collect())
}
