//! What happened to the project's git between checkpoints, and whose doing that was.

use super::{Author, Effect, History, Position, Segment};
use crate::{
    base::{id::Id, path::RelPath},
    git_state::NO_REPOSITORY,
    snapshot::{Difference, Node, Reason},
};

/// The ids of git's states at the two ends of a stretch of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct GitTransition {
    pub old: Id,
    pub new: Id,
}

impl History {
    /// How git changed from one checkpoint to another, if it did and both know its state.
    pub(crate) fn git_transition(&self, from: Position, to: Position) -> Option<GitTransition> {
        let (old, new) = (self.checkpoint(from)?.git?, self.checkpoint(to)?.git?);
        (old != new).then_some(GitTransition { old, new })
    }

    pub(crate) fn removes_git(&self, segment: &Segment) -> bool {
        let transition = self.git_transition(segment.from, segment.to);
        transition.is_some_and(|transition| transition.new == NO_REPOSITORY)
    }

    /// The segments in which the repository was removed, the newest first.
    pub(crate) fn git_removals(&self) -> impl Iterator<Item = &Segment> {
        self.segments().iter().rev().filter(|segment| self.removes_git(segment))
    }

    /// Who changed git in `segment`. The rules are those for a file that no edit tool names.
    pub(crate) fn git_author(&self, segment: &Segment) -> Author {
        if self.record(segment.to).operation().is_some_and(|operation| operation.git.is_some()) {
            return Author::Backturn;
        }
        let repository = Some(Node::LeftOut(Reason::Repository));
        let difference = Difference {
            path: RelPath::from_bytes(".git"),
            old: repository,
            new: repository,
            ignored: true,
            data: false,
            on_the_way: false,
        };
        self.author(segment, &difference)
    }

    /// Whether an operation has taken back what an agent did to git in `segment`, and still stands.
    pub(crate) fn is_git_taken_back(&self, segment: &Segment) -> bool {
        let mut redone = Vec::new();
        // A restore has taken back the operations after this position.
        let mut horizon = Position::END;
        for (at, operation) in self.operations().rev().take_while(|(at, _)| *at > segment.to) {
            if at > horizon || redone.contains(&operation.safety) {
                continue;
            }
            match (&operation.effect, &operation.git) {
                (Effect::Redo { of }, _) => redone.push(*of),
                (Effect::Restore { to, .. }, Some(_)) => {
                    horizon = self.position_of(*to).unwrap_or(at);
                    if horizon < segment.to {
                        return true;
                    }
                }
                (_, Some(spans)) if spans.iter().any(|span| self.may_have_acted(span, segment)) => {
                    return true;
                }
                _ => {}
            }
        }
        false
    }
}
