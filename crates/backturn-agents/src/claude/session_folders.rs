//! The folders that Claude Code keeps for a session beside its transcript.

use std::path::{Path, PathBuf};

use crate::session_files;

/// Holds the results that were too large for the conversation, which names their paths.
pub(super) const TOOL_RESULTS: &str = "tool-results";

struct Folders {
    /// The subagents' transcripts and the large results.
    own: PathBuf,
    tasks: PathBuf,
    /// The files for Claude Code's own restore.
    backups: PathBuf,
}

impl Folders {
    /// `transcript` is `HOME/projects/PROJECT/SESSION.jsonl`.
    fn of(transcript: &Path) -> Option<Self> {
        let home = transcript.ancestors().nth(3)?;
        let session = transcript.file_stem()?;
        Some(Self {
            own: transcript.with_extension(""),
            tasks: home.join("tasks").join(session),
            backups: home.join("file-history").join(session),
        })
    }
}

/// Gives the session of the transcript `fork` what the session of `source` has now. Claude Code's
/// own rewind leaves all of this as it is too.
pub(super) fn carry_over(source: &Path, fork: &Path) {
    let (Some(from), Some(to)) = (Folders::of(source), Folders::of(fork)) else { return };
    session_files::share(&from.backups, &to.backups);
    session_files::share(&from.own.join(TOOL_RESULTS), &to.own.join(TOOL_RESULTS));
    session_files::copy(&from.own.join("subagents"), &to.own.join("subagents"));
    session_files::copy(&from.tasks, &to.tasks);
}

/// Removes what [`carry_over`] has made.
pub(super) fn remove(fork: &Path) {
    if let Some(Folders { own, tasks, backups }) = Folders::of(fork) {
        for folder in [own, tasks, backups] {
            session_files::remove(&folder);
        }
    }
}
