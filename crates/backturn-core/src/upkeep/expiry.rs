//! Which checkpoints the limits on age and size let go, and the history without them.

use std::collections::{HashMap, HashSet};

use super::outside;
use crate::{
    base::{id::Id, time::now_ms},
    history::{Author, Event, History, Link, Parent, Position, Record, Rewrite, Turn},
    settings::Retention,
    store::{ReachableObjects, Store},
};

/// So many pruned sessions keep their names, so that a point in one is said to have expired and
/// one that is resumed goes on with its numbers. The others leave no trace.
const NAMES_KEPT: usize = 8;

/// How strong a checkpoint's claim is to stay. Of several records that share one, the highest counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    TooOld,
    /// With when its session was last used.
    Step(i64),
    Turn(i64),
    /// A step of a live session's last turn. It may go soon, so it takes no older turn's room.
    Current,
    Kept,
}

/// The checkpoints that are to go.
#[derive(Debug, Default)]
pub(super) struct Expiry {
    pub checkpoints: HashSet<Id>,
    /// The turns, by session and number, that lose steps and in which only their agent wrote.
    sole_author_turns: HashSet<(String, u32)>,
}

impl Expiry {
    pub(super) fn plan(store: &Store, history: &History, limits: Retention) -> Self {
        let priorities = priorities(store, history, limits);
        let too_old = priorities.iter().filter(|(_, (priority, _))| *priority == Priority::TooOld);
        let mut checkpoints: HashSet<Id> = too_old.map(|(id, _)| *id).collect();
        if store.size() > limits.size {
            checkpoints.extend(over_budget(store, history, &priorities, limits.size));
        }
        let goes = |at| history.checkpoint(at).is_some_and(|point| checkpoints.contains(&point.id));
        let sole_author_turns = history.turns().filter(|turn| {
            !goes(turn.begin)
                && turn.steps.iter().any(|step| goes(step.begin) || step.end.is_some_and(goes))
                && has_sole_author(store, history, turn)
        });
        Self {
            sole_author_turns: sole_author_turns
                .map(|turn| (turn.session.clone(), turn.number))
                .collect(),
            checkpoints,
        }
    }

    /// Takes out what has gained in priority since the plan was made, as by a label or a resume.
    pub(super) fn review(
        &mut self,
        store: &Store,
        then: &History,
        now: &History,
        limits: Retention,
    ) {
        let (before, after) = (priorities(store, then, limits), priorities(store, now, limits));
        let class = |priorities: &Priorities, id: &Id| {
            priorities.get(id).map(|(priority, _)| std::mem::discriminant(priority))
        };
        self.checkpoints.retain(|id| class(&before, id) == class(&after, id));
    }

    /// Whether [`Self::apply`] would change anything.
    pub(super) fn changes(&self, history: &History) -> bool {
        !self.checkpoints.is_empty() || history.ledger().expired_sessions() > NAMES_KEPT
    }

    pub(super) fn takes(&self, record: &Record) -> bool {
        record.checkpoint.as_ref().is_some_and(|point| self.checkpoints.contains(&point.id))
    }

    /// The sessions that will have no checkpoint left, and have one now.
    pub(super) fn sessions(&self, history: &History) -> Vec<String> {
        let mut stays: HashMap<&String, bool> = HashMap::new();
        for record in history.records().filter(|record| record.checkpoint.is_some()) {
            *stays.entry(&record.session).or_default() |= !self.takes(record);
        }
        let gone = stays.into_iter().filter(|(session, stays)| !stays && !session.is_empty());
        let mut sessions: Vec<String> = gone.map(|(session, _)| session.clone()).collect();
        sessions.sort();
        sessions
    }

    /// `rewrite` holds the records of `history`.
    pub(super) fn apply(&self, history: &History, rewrite: &mut Rewrite) {
        let ended = self.ended_sessions(history);
        let mut by_use: Vec<(i64, &str)> = (ended.keys())
            .filter_map(|id| Some((history.ledger().sessions.get(id)?.last_used, id.as_str())))
            .collect();
        by_use.sort_unstable();
        let named: HashSet<&str> = by_use.iter().rev().take(NAMES_KEPT).map(|it| it.1).collect();
        let mut dropped = HashSet::new();
        // One nameless record between two checkpoints says that something has expired there.
        let mut is_gap_marked = false;
        for (at, record) in rewrite.numbered_records() {
            if self.takes(record) {
                record.expired = record.checkpoint.take().map(|checkpoint| checkpoint.id);
            }
            if outside::expires(history, at, &self.checkpoints)
                && let Some(changes) = record.outside_mut()
            {
                changes.clear();
            }
            if let Event::TurnBegin { turn, .. } = record.event {
                record.sole_author |=
                    self.sole_author_turns.contains(&(record.session.clone(), turn));
            }
            if let Some(&last) = ended.get(&record.session) {
                let state = history.ledger().sessions.get(&record.session).filter(|_| last == at);
                let Some(state) = state else {
                    dropped.insert(at);
                    continue;
                };
                *record = if named.contains(record.session.as_str()) {
                    let event = Event::Expired { agent: state.agent.clone(), turns: state.turns };
                    Record::new(state.last_used, &record.session, event, None)
                } else {
                    Record::new(state.last_used, "", Event::Expired { agent: None, turns: 0 }, None)
                };
            }
            if record.checkpoint.is_some() {
                is_gap_marked = false;
            } else if record.session.is_empty()
                && matches!(record.event, Event::Expired { .. })
                && std::mem::replace(&mut is_gap_marked, true)
            {
                dropped.insert(at);
            }
        }
        rewrite.retain(|at| !dropped.contains(&at));
    }

    /// The sessions that one record can stand for, each with its last position. Others keep their
    /// events, since those say whose the changes between the remaining checkpoints were.
    fn ended_sessions(&self, history: &History) -> HashMap<String, Position> {
        let records = || history.numbered_records();
        let staying =
            records().filter(|(_, record)| record.checkpoint.is_some() && !self.takes(record));
        let staying: Vec<Position> = staying.map(|(at, _)| at).collect();
        let mut ended: HashMap<String, Position> =
            records().map(|(at, record)| (record.session.clone(), at)).collect();
        ended.retain(|session, last| {
            let Some(first) = history.baseline_of(session) else { return false };
            let has_expired = |record: &Record| record.has_expired() || self.takes(record);
            staying.get(staying.partition_point(|&at| at < first)).is_none_or(|at| at > last)
                && history
                    .positions_from(first)
                    .take_while(|at| at <= last)
                    .any(|at| has_expired(history.record(at)))
        });
        // A session that stays lists the turns that it inherits, so its ancestors keep theirs.
        let mut staying_sessions = history.ledger().sessions.ids();
        staying_sessions.retain(|&session| !ended.contains_key(session));
        for session in staying_sessions {
            for parent in forebears(history, session) {
                ended.remove(&parent.session);
            }
        }
        ended
    }
}

/// The ancestors whose turns `session` may list or take back. A clear leaves those behind.
fn forebears<'a>(history: &'a History, session: &str) -> impl Iterator<Item = &'a Parent> {
    history.ancestors_of(session).take_while(|parent| parent.link != Link::Cleared)
}

/// With the position of each checkpoint.
type Priorities = HashMap<Id, (Priority, Position)>;

fn priorities(store: &Store, history: &History, limits: Retention) -> Priorities {
    // A session is in use for as long as one that inherits from it is.
    let mut uses: HashMap<&str, (i64, bool)> = HashMap::new();
    for (session, state) in history.ledger().sessions.iter() {
        let is_live = state.is_live(store);
        let ancestors = forebears(history, session).map(|parent| parent.session.as_str());
        for session in std::iter::once(session).chain(ancestors) {
            let known = uses.entry(session).or_default();
            *known = (known.0.max(state.last_used), known.1 || is_live);
        }
    }
    let mut kept: HashSet<Id> = history
        .labels()
        .map(|(_, id)| id)
        .chain(store.forks().into_iter().map(|fork| fork.checkpoint))
        .collect();
    kept.extend(history.ledger().last_checkpoint.as_ref().map(|checkpoint| checkpoint.id));

    let (now, mut priorities) = (now_ms(), Priorities::new());
    for (at, record) in history.numbered_records() {
        let Some(checkpoint) = &record.checkpoint else { continue };
        let (used, is_live) = uses.get(&*record.session).copied().unwrap_or((record.time, false));
        let state = history.ledger().sessions.get(&record.session).filter(|_| is_live);
        // The last turn of a session whose agent is still there.
        let is_current = state.is_some_and(|state| record.event.turn() == Some(state.turns));
        let priority = match &record.event {
            _ if record.formerly.iter().chain([&checkpoint.id]).any(|id| kept.contains(id)) => {
                Priority::Kept
            }
            // An adoption merges from it.
            Event::Baseline { origin: Some(_), .. } => Priority::Kept,
            _ if !is_live && limits.has_passed(used.max(record.time), now) => Priority::TooOld,
            Event::Safety { .. } | Event::Operation(_) => Priority::Kept,
            // It alone holds what an ignored file was before the turn.
            Event::StepBegin { rescued, .. } if !rescued.is_empty() && !is_current => {
                Priority::Turn(used)
            }
            Event::TurnBegin { .. } | Event::TurnEnd { .. } if is_current => Priority::Kept,
            _ if is_current => Priority::Current,
            // A session that is used every day never gets old, but its steps do.
            Event::StepBegin { .. } | Event::StepApproved { .. } | Event::StepEnd { .. } => {
                if limits.has_passed(record.time, now) {
                    Priority::TooOld
                } else {
                    Priority::Step(used)
                }
            }
            _ => Priority::Turn(used),
        };
        let known = priorities.entry(checkpoint.id).or_insert((priority, at));
        known.0 = known.0.max(priority);
    }
    priorities
}

/// The checkpoints that do not fit in `budget` once those of higher priority have had their share.
fn over_budget(store: &Store, history: &History, priorities: &Priorities, budget: u64) -> Vec<Id> {
    let sizes: HashMap<Id, u64> = store.object_sizes().into_iter().collect();
    let mut needed = ReachableObjects::default();
    let outside_blobs = outside::blobs_by_checkpoint(history);
    let mut cost_of = |at: Position| -> u64 {
        let known = needed.listed.len();
        needed.add_snapshot(&store.objects, history.snapshot(at));
        let kept = history.checkpoint(at).and_then(|checkpoint| outside_blobs.get(&checkpoint.id));
        for &blob in kept.into_iter().flatten() {
            needed.add(blob);
        }
        needed.listed[known..].iter().filter_map(|(id, _)| sizes.get(id)).sum()
    };
    let is_ranked = |priority: &Priority| !matches!(priority, Priority::TooOld | Priority::Current);
    let mut ranked: Vec<_> = priorities.iter().filter(|(_, (it, _))| is_ranked(it)).collect();
    ranked.sort_unstable_by_key(|(_, rank)| std::cmp::Reverse(**rank));
    // The first is the newest. One whole checkpoint is not counted.
    ranked.first().map(|(_, (_, at))| cost_of(*at));
    let mut spent = 0;
    let over = ranked.into_iter().filter(|(_, (priority, at))| {
        if spent <= budget {
            spent += cost_of(*at);
        }
        spent > budget && *priority != Priority::Kept
    });
    over.map(|(id, _)| *id).collect()
}

/// Whether every change during the turn was its own, so that its steps are not needed to tell.
fn has_sole_author(store: &Store, history: &History, turn: &Turn) -> bool {
    let Some(end) = turn.end else { return false };
    let span = turn.span(None);
    let is_own = |by: &Author| by.is_in(&span);
    turn.steps.iter().all(|step| step.end.is_some_and(|step_end| step_end <= end))
        && history.segments_between(turn.begin, end).iter().all(|segment| {
            let changes = history.authored(&store.objects, segment, &[]);
            let is_git_unchanged = history.git_transition(segment.from, segment.to).is_none();
            changes.is_ok_and(|changes| changes.iter().all(|change| is_own(&change.by)))
                && (is_git_unchanged || is_own(&history.git_author(segment)))
        })
}
