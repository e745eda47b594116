//! Looking at one point, or at the difference between two.

use std::io::{self, Write};

use super::{Entry, Query, log::Lister, pending::PendingEntry};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        path::RelPath,
    },
    diff::{self, Blame, Diff, FileChange},
    git::{Config, Repository},
    history::{History, Meaning, Position, Seen, Span, Turn},
    repo::ScanScope,
    snapshot::{Lookup, Node, Reason},
};

/// A point or a stretch of the history, with its changes. Their lines are not counted yet.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Shown {
    /// What it is, in words.
    pub title: String,
    /// The checkpoint at its end, unless that is now.
    pub id: Option<Id>,
    /// When that was, in milliseconds since 1970.
    pub time: i64,
    /// The turn that it is, or is a step of. Its own `diff` is empty.
    pub turn: Option<Entry>,
    /// What changed.
    pub diff: Diff,
}

/// What a checkpoint holds at a path.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Content {
    /// A file, which [`write_content`](crate::Workspace::write_content) gives.
    #[non_exhaustive]
    File {
        /// The id of its bytes.
        id: Id,
        /// Its permission bits.
        mode: u32,
    },
    /// A symlink to this target.
    Link(Vec<u8>),
    /// A folder, with these entries.
    Folder(Vec<(RelPath, Content)>),
    /// Something that was not captured.
    LeftOut(Reason),
}

impl Query<'_> {
    /// Gives `read` the history, and the session that `points` are about.
    pub(super) fn with_points<T>(
        &self,
        points: &[&str],
        read: impl Fn(&History, &str) -> Result<T>,
    ) -> Result<T> {
        self.repo.with_history(|history| {
            let session = self.prepare_for(history, points)?;
            read(history, &session)
        })
    }

    /// Returns the session that `points` are about. The workspace is only scanned if one of them
    /// needs the present.
    fn prepare_for(&self, history: &mut History, points: &[&str]) -> Result<String> {
        let session = self.caller.session_in(self.repo, history.ledger())?;
        for name in points {
            let point = history.find(&session, name)?;
            let has_open_step = |span: &Span| {
                history
                    .turn(&span.session, span.turn)
                    .is_some_and(|turn| turn.steps.iter().any(|step| step.end.is_none()))
            };
            if point.at.is_none()
                || matches!(&point.meaning, Meaning::After(span) if has_open_step(span))
            {
                self.repo.extend_until_now(history, ScanScope::usual)?;
                break;
            }
        }
        history.view_from(&session);
        Ok(session)
    }

    /// Whether `word` is meant as a point: it is written like one, or it is a label or an id.
    pub(crate) fn is_point(&self, word: &str) -> bool {
        let is_found = |history: &mut History| {
            if History::is_in_known_session(word, history.ledger()) {
                return Ok(true);
            }
            let session = self.caller.session_in(self.repo, history.ledger()).unwrap_or_default();
            let found = history.find(&session, word);
            Ok(found.is_ok() || found.is_err_and(|cause| cause.kind() != ErrorKind::NotFound))
        };
        History::is_point_without_label(word)
            || word.starts_with("at:")
            || self.repo.with_history(is_found).unwrap_or(false)
    }

    /// The name and the address under which the user commits in this workspace.
    pub(crate) fn git_identity(&self) -> Option<(String, String)> {
        Config::load(&self.repo.env, Repository::at(self.repo.root()).as_ref()).identity
    }

    /// What a turn or a step changed; for any other point, what has changed since.
    pub(crate) fn diff(&self, point: Option<&str>, paths: &[RelPath]) -> Result<Shown> {
        self.repo.with_history(|history| {
            let last_turn = || -> Result<String> {
                let session = self.caller.session_in(self.repo, history.ledger())?;
                let last = history.turns_of(&session).next_back().map_or(0, |turn| turn.number);
                Ok(format!("{session}/{last}"))
            };
            let point = &point.map_or_else(last_turn, |point| Ok(point.to_owned()))?;
            let session = self.prepare_for(history, &[point])?;
            match history.find(&session, point)?.meaning {
                Meaning::After(span) if span.turn > 0 => self.show_span(history, &span, paths),
                _ => {
                    self.prepare_for(history, &["now"])?;
                    self.show_between(history, &session, [point, "now"], paths)
                }
            }
        })
    }

    /// What differs between two points, which may be in either order.
    pub(crate) fn diff_between(&self, from: &str, to: &str, paths: &[RelPath]) -> Result<Shown> {
        self.with_points(&[from, to], |history, session| {
            self.show_between(history, session, [from, to], paths)
        })
    }

    fn show_between(
        &self,
        history: &History,
        session: &str,
        [from, to]: [&str; 2],
        paths: &[RelPath],
    ) -> Result<Shown> {
        let (from, start) = history.resolve(session, from)?;
        let (to, end) = history.resolve(session, to)?;
        let mut diff =
            diff::between(history, &self.repo.store()?.objects, (from, to), paths, None)?;
        diff.add_outside_between(history, from, to, paths);
        Ok(shown(history, format!("from {} to {}", start.words, end.words), to, diff))
    }

    /// A point, with the changes that led to it.
    pub(crate) fn show(&self, name: &str) -> Result<Shown> {
        self.with_points(&[name], |history, session| self.show_point(history, session, name))
    }

    fn show_point(&self, history: &History, session: &str, name: &str) -> Result<Shown> {
        if let Meaning::After(span) = history.find(session, name)?.meaning
            && span.turn > 0
        {
            return self.show_span(history, &span, &[]);
        }
        let (at, point) = history.resolve(session, name)?;
        let segment =
            history.checkpoint(at).and_then(|checkpoint| history.segment_to(checkpoint.id));
        let from = segment.map_or(at, |segment| segment.from);
        let mut diff = diff::between(history, &self.repo.store()?.objects, (from, at), &[], None)?;
        diff.add_outside_between(history, from, at, &[]);
        Ok(shown(history, point.words, at, diff))
    }

    pub(crate) fn show_span(
        &self,
        history: &History,
        span: &Span,
        paths: &[RelPath],
    ) -> Result<Shown> {
        let objects = &self.repo.store()?.objects;
        let turn = history.turn(&span.session, span.turn).expect("a span comes from a turn");
        let (_, end) = history.checked_bounds(span)?;
        let diff = diff::of_span(history, objects, span, paths)?;
        Ok(Shown {
            turn: Some(self.outline(history, turn)?),
            ..shown(history, history.describe_span(turn, span.step), end, diff)
        })
    }

    /// A turn's entry, without its changes.
    pub(crate) fn outline(&self, history: &History, turn: &Turn) -> Result<Entry> {
        Lister::new(history, &self.repo.store()?.objects).outline(&PendingEntry::of_turn(turn))
    }

    /// Fills in the lines that each change adds and removes.
    pub(crate) fn count_lines(&self, changes: &mut [FileChange]) -> Result<()> {
        diff::count_lines(&self.repo.store()?.objects, changes)
    }

    /// What was at `path` at a point.
    pub(crate) fn content(&self, point: &str, path: &RelPath) -> Result<Content> {
        self.with_points(&[point], |history, session| {
            self.content_in(history, session, point, path)
        })
    }

    fn content_in(
        &self,
        history: &History,
        session: &str,
        point: &str,
        path: &RelPath,
    ) -> Result<Content> {
        let (at, point) = history.resolve(session, point)?;
        let objects = &self.repo.store()?.objects;
        let spellings =
            self.repo.spellings_in(&[history.snapshot(at)], std::slice::from_ref(path))?;
        let path = spellings.first().unwrap_or(path);
        let shallow = |node| {
            Ok(match node {
                Node::File { id, mode } => Content::File { id, mode },
                Node::Link { id } => Content::Link(objects.read(id)?),
                Node::Dir { .. } => Content::Folder(Vec::new()),
                Node::LeftOut(reason) => Content::LeftOut(reason),
            })
        };
        let node = if path.is_outside() {
            // The history only knows such a file around its changes.
            match history.outside_versions_at(at).get(path) {
                Some(version) if version.seen != Seen::Earlier && !is_folder(version.node) => {
                    version.node
                }
                _ => Some(Node::LeftOut(Reason::Outside)),
            }
        } else {
            Lookup::new(objects, history.snapshot(at)).get(path)?
        };
        match node {
            Some(Node::Dir { snapshot, .. }) => {
                let entries = snapshot.entries(objects)?.into_iter();
                let entries =
                    entries.map(|entry| Ok((path.join(&entry.name), shallow(entry.node)?)));
                entries.collect::<Result<_>>().map(Content::Folder)
            }
            Some(Node::LeftOut(reason)) => Err(not_captured(path, &point.words, reason)),
            Some(node) => shallow(node),
            None => Err(absent(path, &point.words)),
        }
    }

    /// Streams a file's bytes to `out`.
    pub(crate) fn write_content(&self, id: Id, out: &mut dyn Write) -> Result<io::Result<()>> {
        self.repo.store()?.objects.stream(id, out)
    }

    /// Who wrote each line of a file as it is now.
    pub(crate) fn blame(&self, path: &RelPath) -> Result<Blame> {
        self.repo.with_history(|history| self.blame_in(history, path))
    }

    fn blame_in(&self, history: &mut History, path: &RelPath) -> Result<Blame> {
        let objects = &self.repo.store()?.objects;
        let last = history.ledger().last_checkpoint.as_ref().map(|checkpoint| checkpoint.snapshot);
        let known = last.map(|last| Lookup::new(objects, last).get(path)).transpose()?.flatten();
        self.repo.extend_until_now(history, |ledger| match known {
            Some(Node::File { .. }) => ScanScope::usual(ledger).focused_on([path]),
            // A file that is new since then may be a renamed one, which takes a full scan to tell.
            _ => ScanScope::usual(ledger),
        })?;
        match Lookup::new(objects, history.snapshot(history.last_position())).get(path)? {
            Some(Node::File { .. } | Node::Link { .. }) => diff::blame(history, objects, path),
            Some(Node::Dir { .. }) => {
                Err(Error::new(ErrorKind::BadInput, format!("{path} is a folder"))
                    .with_hint("Name a file in it."))
            }
            Some(Node::LeftOut(reason)) => Err(not_captured(path, "now", reason)),
            None => Err(absent(path, "now")),
        }
    }
}

pub(crate) fn shown(history: &History, title: String, at: Position, diff: Diff) -> Shown {
    let id = history.checkpoint(at).map(|checkpoint| checkpoint.id).filter(|&id| id != Id::NULL);
    Shown { title, id, time: history.record(at).time, turn: None, diff }
}

fn is_folder(node: Option<Node>) -> bool {
    matches!(node, Some(Node::Dir { .. }))
}

fn absent(path: &RelPath, when: &str) -> Error {
    let when = if when == "now" { when.to_owned() } else { format!("at {when}") };
    Error::new(ErrorKind::NotFound, format!("there is no {path} {when}"))
        .with_hint("`backturn log PATH` lists the turns that changed a path.")
}

fn not_captured(path: &RelPath, when: &str, reason: Reason) -> Error {
    let when = if when == "now" {
        "is not captured".to_owned()
    } else {
        format!("was not captured at {when}")
    };
    Error::new(ErrorKind::NotFound, format!("{path} {when}: {}", reason.describe()))
        .with_hint("`backturn status` lists what is left out, and `backturn config` the settings that decide it.")
}
