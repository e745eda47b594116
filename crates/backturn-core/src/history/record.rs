//! The history's lines, records and events. These types, and those of `operation`, `session` and
//! `text`, are the store format: add to them, never change them.

use std::sync::Arc;

use backturn_sys::process::Process;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    Link, Operation, Origin, OutsideChange, OutsideFile, OutsideWrite, Parent, Text, Transcript,
};
use crate::{
    base::{id::Id, path::RelPath},
    git::Head,
    git_state::NO_REPOSITORY,
    snapshot::Snapshot,
};

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The records of one write, which land together or not at all.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Line {
    /// Counts lines from 1.
    pub n: u64,
    /// The commit that holds a copy. A failure may be noted without one, when the disk is full.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<Id>,
    /// Earlier releases wrote this. It is only read so that it does not pass for a later one's field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quiet: bool,
    pub records: SmallVec<[Record; 1]>,
    /// The line's own text, if a later release wrote it and this one understands only a part.
    #[serde(skip)]
    pub verbatim: Option<Box<[u8]>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Milliseconds since 1970.
    pub time: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: String,
    pub event: Event,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint: Option<Checkpoint>,
    /// Why there is no checkpoint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    /// The checkpoint that there was, until its objects were found torn or missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost: Option<Box<Checkpoint>>,
    /// A repair has looked for what was lost, and has named it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub given_up: bool,
    /// The id of the checkpoint that there was, until it was pruned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expired: Option<Id>,
    /// The ids that the checkpoint had before paths were removed from it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub formerly: Vec<Id>,
    /// At a turn's start: its steps have expired, and every change during it was its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sole_author: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// The commit.
    pub id: Id,
    pub snapshot: Snapshot,
    /// Tells the workspace's folder from another one later made at the same path.
    pub folder: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub head: Option<Arc<Head>>,
    /// The agent was let go on before the scan ended, so it proves nothing absent.
    #[serde(rename = "overlaps", default, skip_serializing_if = "is_default")]
    pub overlaps_agent_work: bool,
    /// The blob that lists the data which it left out. Checkpoints of format 1 have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inventory: Option<Id>,
    /// The state of the project's git, unless that is not known, as before format 3.
    #[serde(default, skip_serializing_if = "is_default")]
    pub git: Option<Id>,
}

impl Checkpoint {
    /// The inventory's object. An empty inventory has none.
    pub(crate) fn inventory_blob(&self) -> Option<Id> {
        self.inventory.filter(|&id| id != Id::EMPTY_BLOB)
    }

    /// The tree that holds git's state. A workspace without a repository has none.
    pub(crate) fn git_tree(&self) -> Option<Id> {
        self.git.filter(|&id| id != NO_REPOSITORY)
    }

    /// Whether `.git` was deleted and made anew since `earlier`, with another history.
    pub(crate) fn has_other_repository_than(&self, earlier: &Self) -> bool {
        self.folder == earlier.folder
            && (self.head.as_ref().zip(earlier.head.as_ref()))
                .is_some_and(|(new, old)| new.repository != old.repository && !new.same_place(old))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    /// A session begins; this is its turn 0.
    Baseline {
        #[serde(default, skip_serializing_if = "is_default")]
        origin: Option<Box<Origin>>,
        /// The agent whose conversation the session is.
        #[serde(default, skip_serializing_if = "is_default")]
        agent: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        parent: Option<Parent>,
        /// For a rewound session: the file in which its agent keeps it.
        #[serde(default, skip_serializing_if = "is_default")]
        transcript: Option<String>,
        /// For a rewound session without an agent: a blob of the messages that it starts with.
        #[serde(default, skip_serializing_if = "is_default")]
        messages: Option<Id>,
    },
    /// The session's agent has started or resumed it, and so will report its tools.
    Opened {
        #[serde(default, skip_serializing_if = "is_default")]
        process: Option<Process>,
    },
    /// The session's agent has quit, or has moved to another conversation.
    Closed {
        /// The next session of that agent follows from this one.
        #[serde(default, skip_serializing_if = "is_default")]
        handover: Option<Link>,
    },
    Save {},
    Label {
        text: String,
        of: Id,
        /// It takes that label away again.
        #[serde(default, skip_serializing_if = "is_default")]
        removed: bool,
    },
    TurnBegin {
        turn: u32,
        prompt: Text,
        /// The file in `running/` that stays locked while the turn's command runs.
        #[serde(default, skip_serializing_if = "is_default")]
        runner: Option<String>,
        /// The agent's process. If that is gone, so is the turn.
        #[serde(default, skip_serializing_if = "is_default")]
        process: Option<Process>,
        /// Every tool that may write is reported as a step, so a turn without steps wrote nothing.
        #[serde(default, skip_serializing_if = "is_default")]
        stepwise: bool,
        /// The agent's own name for the turn.
        #[serde(default, skip_serializing_if = "is_default")]
        key: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        transcript: Option<Box<Transcript>>,
        /// The agent ran commands to make the prompt, at some time since the checkpoint before.
        #[serde(default, skip_serializing_if = "is_default")]
        after_commands: bool,
    },
    /// A further prompt, typed while the turn was under way.
    Interjection {
        turn: u32,
        prompt: Text,
    },
    TurnEnd {
        turn: u32,
        #[serde(default, skip_serializing_if = "is_default")]
        reply: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        exit: Option<i32>,
        /// No end was reported; this is the first checkpoint after that was noticed.
        #[serde(default, skip_serializing_if = "is_default")]
        interrupted: bool,
        /// A command of the agent's is still running.
        #[serde(default, skip_serializing_if = "is_default")]
        background: bool,
        /// The agent can type into that command in any later turn, and no hook reports it.
        #[serde(default, skip_serializing_if = "is_default")]
        open_shell: bool,
    },
    StepBegin {
        turn: u32,
        step: u32,
        tool: String,
        /// What a shell tool runs.
        #[serde(default, skip_serializing_if = "is_default")]
        command: Option<Text>,
        /// What an edit tool will write. A shell tool has none, and may write anything.
        #[serde(default, skip_serializing_if = "is_default")]
        paths: Option<Vec<RelPath>>,
        /// Those paths whose content is captured for the first time here, each with the time
        /// since which it is unchanged.
        #[serde(default, skip_serializing_if = "is_default")]
        rescued: Vec<(RelPath, i64)>,
        /// The tool first waits for the user's approval.
        #[serde(default, skip_serializing_if = "is_default")]
        waiting: bool,
        /// The agent's own name for the call.
        #[serde(default, skip_serializing_if = "is_default")]
        call: Option<String>,
        /// The agent's own name for the subagent that called it.
        #[serde(default, skip_serializing_if = "is_default")]
        subagent: Option<String>,
        /// Only its end was reported, so it began at some time since the checkpoint before.
        #[serde(default, skip_serializing_if = "is_default")]
        unannounced: bool,
        /// What an edit tool will write outside the workspace.
        #[serde(default, skip_serializing_if = "is_default")]
        outside: Vec<OutsideFile>,
    },
    /// The step turns out to wait for the user's approval.
    StepWaiting {
        turn: u32,
        step: u32,
    },
    StepApproved {
        turn: u32,
        step: u32,
    },
    StepEnd {
        turn: u32,
        step: u32,
        #[serde(default, skip_serializing_if = "is_default")]
        background: bool,
        /// No end was reported, and it may have come long before this.
        #[serde(rename = "late", default, skip_serializing_if = "is_default")]
        unreported: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        wait: Option<Box<Wait>>,
        /// What an edit tool has written in place of the paths that it named.
        #[serde(default, skip_serializing_if = "is_default")]
        wrote: Vec<RelPath>,
        /// What the tool has written outside the workspace, in stores of format 2.
        #[serde(default, skip_serializing_if = "is_default")]
        outside: Vec<OutsideWrite>,
        /// What the tool has changed outside the workspace.
        #[serde(default, skip_serializing_if = "is_default")]
        outside_changes: Vec<OutsideChange>,
    },
    /// The workspace just before backturn changes it.
    Safety {
        /// The outside paths that are about to change, as they are.
        #[serde(default, skip_serializing_if = "is_default")]
        outside: Vec<OutsideChange>,
    },
    /// The workspace just after.
    Operation(Box<Operation>),
    /// A capture failed, and nothing else happened.
    Failure {},
    /// All that pruning has left of a session.
    Expired {
        #[serde(default, skip_serializing_if = "is_default")]
        agent: Option<String>,
        turns: u32,
    },
    /// An event that a later release wrote. Its line is kept verbatim.
    #[serde(skip)]
    Unknown,
    /// The workspace as it is. Only ever in memory.
    #[serde(skip)]
    Now,
}

impl Event {
    /// The turn of its session that it is a part of.
    pub(crate) fn turn(&self) -> Option<u32> {
        match *self {
            Self::TurnBegin { turn, .. }
            | Self::Interjection { turn, .. }
            | Self::TurnEnd { turn, .. }
            | Self::StepBegin { turn, .. }
            | Self::StepWaiting { turn, .. }
            | Self::StepApproved { turn, .. }
            | Self::StepEnd { turn, .. } => Some(turn),
            _ => None,
        }
    }

    /// Whether the workspace must be captured when this happens.
    pub(crate) fn needs_checkpoint(&self) -> bool {
        !matches!(
            self,
            Self::Opened { .. }
                | Self::Closed { .. }
                | Self::Interjection { .. }
                | Self::StepWaiting { .. }
        )
    }
}

/// A step's wait for approval, as worked out when the step ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wait {
    /// When the tool began to run, at the earliest.
    pub until: i64,
    /// The paths whose last change was before that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: Vec<RelPath>,
}

impl Record {
    pub(crate) fn new(
        time: i64,
        session: &str,
        event: Event,
        checkpoint: Option<Checkpoint>,
    ) -> Self {
        Self {
            time,
            session: session.to_owned(),
            event,
            checkpoint,
            failure: None,
            lost: None,
            given_up: false,
            expired: None,
            formerly: Vec::new(),
            sole_author: false,
        }
    }

    /// The blob that the event refers to, if any.
    pub(crate) fn blob(&self) -> Option<Id> {
        match &self.event {
            Event::Baseline { messages, .. } => *messages,
            Event::TurnBegin { prompt, .. } | Event::Interjection { prompt, .. } => prompt.whole,
            Event::TurnEnd { reply, .. } => reply.as_ref()?.whole,
            Event::StepBegin { command, .. } => command.as_ref()?.whole,
            Event::Operation(operation) => Some(operation.paths),
            _ => None,
        }
    }

    /// Makes the record independent of its blob, which could not be stored or did not survive.
    pub(crate) fn forget_blob(&mut self) {
        match &mut self.event {
            Event::Baseline { messages, .. } => *messages = None,
            Event::TurnBegin { prompt: text, .. }
            | Event::Interjection { prompt: text, .. }
            | Event::StepBegin { command: Some(text), .. }
            | Event::TurnEnd { reply: Some(text), .. } => text.whole = None,
            Event::Operation(_) => self.event = Event::Save {},
            _ => {}
        }
    }

    /// The turn whose ref points at this record's checkpoint.
    pub(crate) fn ends_turn(&self) -> Option<u32> {
        match self.event {
            Event::Baseline { .. } => Some(0),
            Event::TurnEnd { turn, .. } => Some(turn),
            _ => None,
        }
    }

    /// Its name as a point, if it has one besides its id.
    pub(crate) fn point(&self) -> Option<String> {
        let name = match self.event {
            Event::TurnBegin { turn, .. } => format!("before:{turn}"),
            Event::StepBegin { turn, step, .. } => format!("before:{turn}.{step}"),
            Event::StepEnd { turn, step, .. } => format!("{turn}.{step}"),
            _ => self.ends_turn()?.to_string(),
        };
        Some(format!("{}/{name}", self.session))
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expired.is_some() || matches!(self.event, Event::Expired { .. })
    }

    pub(crate) fn operation(&self) -> Option<&Operation> {
        if let Event::Operation(operation) = &self.event { Some(operation) } else { None }
    }
}
