//! The calls that look at the history.

use std::io::{self, Write};

use super::Workspace;
use crate::{
    base::{error::Result, id::Id, path::RelPath},
    diff::{BlameLine, Exported, FileChange, Patch},
    query::{
        Content, Conversation, Entry, LogQuery, Message, Query, Session, Shown, Status, Timeline,
    },
};

impl Workspace {
    pub(crate) fn query(&self) -> Query<'_> {
        Query { repo: &self.repo, caller: &self.caller }
    }

    /// `paths` in each of their spellings, and what the globs among them match.
    fn filter_for(&self, paths: &[RelPath]) -> Result<Vec<RelPath>> {
        self.query().expand_globs(&self.repo.all_spellings(paths)?)
    }

    /// What happened, oldest first. Here and in a diff, a path may be a glob.
    pub fn log(&self, query: &LogQuery) -> Result<Vec<Entry>> {
        let paths = self.filter_for(&query.paths)?;
        self.query().log(&LogQuery { paths, ..query.clone() })
    }

    /// What a turn or a step changed; for any other point, what has changed since. Without a
    /// point, the session's last turn, or else everything since its baseline.
    pub fn diff(&self, point: Option<&str>, paths: &[RelPath]) -> Result<Shown> {
        self.query().diff(point, &self.filter_for(paths)?)
    }

    /// The same as [`Self::diff`].
    #[doc(hidden)]
    pub fn bare_diff(&self, point: Option<&str>, paths: &[RelPath]) -> Result<Shown> {
        self.diff(point, paths)
    }

    /// What differs between two points, which may be in either order.
    pub fn diff_between(&self, from: &str, to: &str, paths: &[RelPath]) -> Result<Shown> {
        self.query().diff_between(from, to, &self.filter_for(paths)?)
    }

    /// A point, with the changes that led to it.
    pub fn show(&self, name: &str) -> Result<Shown> {
        self.query().show(name)
    }

    /// Fills in the lines that each change adds and removes.
    pub fn count_lines(&self, changes: &mut [FileChange]) -> Result<()> {
        self.query().count_lines(changes)
    }

    /// The patches for `changes`, in order. A binary file is only named, unless `binary_data` is set.
    pub fn patches<'a>(
        &'a self,
        changes: &'a [FileChange],
        binary_data: bool,
    ) -> Result<impl Iterator<Item = Patch<'a>>> {
        Ok(crate::diff::patches(&self.repo.store()?.objects, changes, binary_data))
    }

    /// What was at `path` at a point. The entries of folders within a folder are not listed.
    pub fn content(&self, point: &str, path: &RelPath) -> Result<Content> {
        self.query().content(point, path)
    }

    /// Those of `paths` that may hold secrets: git ignores them at `point` or at the last
    /// checkpoint, or `capture.include` matches them.
    #[doc(hidden)]
    pub fn private_among(&self, point: &str, paths: &[RelPath]) -> Result<Vec<RelPath>> {
        self.query().private_among(point, paths)
    }

    /// Streams a file's bytes to `out`. The inner error is `out`'s.
    pub fn write_content(&self, id: Id, out: &mut dyn Write) -> Result<io::Result<()>> {
        self.query().write_content(id, out)
    }

    /// Who wrote each line of a file as it is now.
    pub fn blame(&self, path: &RelPath) -> Result<Vec<BlameLine>> {
        Ok(self.query().blame(path)?.to_lines())
    }

    /// Turns as a series of patches; with none named, all of the session's that still stand.
    pub fn export(&self, turns: &[&str]) -> Result<Vec<Exported>> {
        self.query().export(turns)
    }

    /// Where the messages of `session`, or else of the usual one, are kept.
    pub fn conversation(&self, session: Option<&str>) -> Result<Conversation> {
        self.query().conversation(session)
    }

    /// What the store has of a session's messages: its prompts, tool calls and replies.
    pub fn messages(&self, session: &str) -> Result<Vec<Message>> {
        self.query().messages(session)
    }

    /// Looks at the store and the workspace, and records nothing.
    pub fn status(&self) -> Result<Status> {
        self.query().status()
    }

    /// The timeline of `session`, or else of the usual one, up to the workspace as it is now.
    pub fn timeline(&self, session: Option<&str>) -> Result<Timeline<'_>> {
        self.query().timeline(session)
    }

    /// A number that changes whenever something is recorded.
    #[doc(hidden)]
    pub fn revision(&self) -> u64 {
        self.query().revision()
    }

    /// The id of the session that calls are about.
    pub fn session(&self) -> Result<String> {
        self.query().session()
    }

    /// Every session, the last used last.
    pub fn sessions(&self) -> Result<Vec<Session>> {
        self.query().sessions()
    }

    /// The live sessions, if there are several and nothing says which one is meant.
    #[doc(hidden)]
    pub fn rival_sessions(&self) -> Result<Vec<Session>> {
        self.query().rival_sessions()
    }
}
