//! Planning the files' half of a rewind.

use super::{Plan, Planner, UndoOptions, selection::Selection, undo::Candidate};
use crate::{
    base::error::{Error, ErrorKind, Result},
    history::{Effect, History, Position, Span, Turn},
};

/// What a rewind does to the files.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Files {
    /// Nothing.
    Stay,
    /// The agent's changes from that turn on go back, and everyone else's stay.
    Undo(UndoOptions),
    /// They become exactly what they were.
    Exact,
}

impl Planner<'_> {
    /// Plans to take the files back to just before the prompt of `span`, which `words` describe.
    /// `session` is the conversation that is being left.
    pub(crate) fn rewind(
        &mut self,
        span: &Span,
        words: &str,
        session: &str,
        files: Files,
    ) -> Result<Plan> {
        let history = self.history;
        let gone = || {
            Error::new(ErrorKind::Stale, "that turn is no longer in the history")
                .with_hint("`backturn log` lists the turns.")
        };
        let begin = history.bounds(span).ok_or_else(gone)?.0;
        let plan = match files {
            Files::Stay => Plan::new(String::new(), Effect::ConversationOnly {}),
            Files::Exact => {
                require_checkpoints(history, [begin])?;
                let mut plan = self.restore(begin, words, &[])?;
                self.restore_outside(begin, &[], &mut plan)?;
                plan
            }
            Files::Undo(options) => {
                let lineage = history.lineage(session);
                let is_rewound = |turn: &&Turn| {
                    let until = lineage.get(turn.session.as_str());
                    until.is_some_and(|&until| (begin..until).contains(&turn.begin))
                };
                let mut selection = Selection::default();
                let turns = history.turns_active_since(begin).filter(is_rewound);
                for candidate in turns.filter_map(self.as_candidate(options)) {
                    if let Candidate::Turn(turn) = candidate {
                        require_checkpoints(history, needed_positions(turn, options))?;
                    }
                    selection.merge(self.select(&candidate, options)?);
                }
                let git = std::mem::take(&mut selection.git);
                let mut plan = self.take_back("rewind", selection, &[], options)?;
                self.draft_git_of_turns(git, &mut plan)?;
                plan
            }
        };
        let summary = format!("rewind of the code to before {}", words);
        Ok(Plan { summary, is_rewind: true, session: session.to_owned(), ..plan })
    }
}

/// The moments of a turn that must have checkpoints for its changes to go back. Without one in
/// the middle or at the end, the changes around that moment are unclear.
fn needed_positions(turn: &Turn, options: UndoOptions) -> Vec<Position> {
    let mut positions = vec![turn.begin];
    if !options.include_unclear {
        let steps = turn.steps.iter().filter(|_| !turn.sole_author);
        positions.extend(steps.flat_map(|step| [Some(step.begin), step.end]).flatten());
        positions.extend(turn.end);
    }
    positions
}

/// Refuses a rewind of the files past a moment that has no checkpoint. Going ahead would rewind
/// the conversation and leave the code.
fn require_checkpoints(
    history: &History,
    positions: impl IntoIterator<Item = Position>,
) -> Result<()> {
    for at in positions {
        if let Err(cause) = history.require_checkpoint(at, &history.describe(at)) {
            let message = format!("the code cannot be rewound, since {cause}");
            return Err(Error::new(ErrorKind::Refused, message).with_hint(
                "Nothing was changed. Rewind to another turn, rewind the conversation alone with \
                 --conversation, or take the files back with `backturn restore`.",
            ));
        }
    }
    Ok(())
}
