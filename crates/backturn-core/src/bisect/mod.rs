//! Finding the change at which a test began to fail.

mod test_folder;

use std::{collections::HashMap, path::Path};

use test_folder::TestFolder;

use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
    },
    borrowed, diff,
    history::{Author, Event, History, Position},
    planning::Planning,
    query::Query,
    query::{Shown, shown},
    record::Recorder,
};

pub(crate) use test_folder::put_back_after_crash;

/// Where and how to search.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct BisectOptions {
    /// A point at which the test passes; by default the session's baseline, or if that has
    /// expired its oldest checkpoint.
    pub good: Option<String>,
    /// A later one at which it fails; by default now.
    pub bad: Option<String>,
    /// Test in the workspace itself, which is put back afterwards, not in a scratch copy.
    pub in_place: bool,
    /// Do not copy ignored files, such as `node_modules`, into the scratch copy.
    pub without_dependencies: bool,
    /// In place, go ahead while another agent's tool is running.
    pub force: bool,
}

/// One state to test.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Probe<'a> {
    /// The root of the folder that holds it.
    pub root: &'a Path,
    /// Which moment it is, in words.
    pub moment: &'a str,
}

/// What a test says of a state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It passes.
    Good,
    /// It fails.
    Bad,
    /// It cannot be tested.
    Skip,
    /// End the search.
    Stop,
}

/// The change at which the test began to fail.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Culprit {
    /// Who made it.
    pub by: Author,
    /// The session of `turn`.
    pub session: String,
    /// The turn that it was made in. Between turns, the next one, or else the last.
    pub turn: u32,
    /// It was made outside any turn.
    pub between_turns: bool,
    /// The change itself.
    pub change: Shown,
    /// The last checkpoint that passes.
    pub last_good: Id,
    /// The moments just before that could not be tested, so that any of them may be the first to fail.
    pub skipped: Vec<String>,
    /// How often the test ran.
    pub runs: usize,
}

struct Search<'a> {
    history: &'a History,
    folder: TestFolder<'a>,
    test: &'a mut dyn FnMut(Probe<'_>) -> Verdict,
    verdicts: HashMap<(Id, Id), Verdict>,
}

/// Searches by halves for the change at which `test` began to fail, after trying both ends.
pub(crate) fn bisect(
    planning: Planning<'_>,
    options: &BisectOptions,
    mut test: impl FnMut(Probe<'_>) -> Verdict,
) -> Result<Culprit> {
    let Planning { repo, caller } = planning;
    borrowed::verify_all(repo)?;
    // The latest edits may be the culprit, which needs a name to be taken back.
    let mut history =
        Recorder { repo, caller }.with_now_recorded(repo.whole_history_until_now()?)?;
    let session = caller.session_in(repo, history.ledger())?;
    history.view_from(&session);
    let start = history.start_of(&session).unwrap_or(Position::FIRST);
    let oldest = history.positions_from(start).find(|&at| history.checkpoint(at).is_some());
    let good = match &options.good {
        Some(name) => history.resolve(&session, name)?.0,
        None => oldest.expect("the history ends with now"),
    };
    let (bad, _) = history.resolve(&session, options.bad.as_deref().unwrap_or("now"))?;
    if good >= bad {
        return Err(Error::new(ErrorKind::BadInput, "the good point must come before the bad one")
            .with_hint("`backturn log` lists the points in order."));
    }
    let folder = TestFolder::new(planning, &history, &session, options)?;
    let mut search =
        Search { history: &history, folder, test: &mut test, verdicts: HashMap::new() };
    let found = search.run(good, bad);
    search.folder.finish()?;
    let (good, bad, skipped) = found?;
    let mut culprit = culprit(Query { repo, caller }, &history, &session, good, bad)?;
    (culprit.skipped, culprit.runs) =
        (skipped.into_iter().map(|at| history.describe(at)).collect(), search.verdicts.len());
    Ok(culprit)
}

fn culprit(
    query: Query<'_>,
    history: &History,
    session: &str,
    good: Position,
    bad: Position,
) -> Result<Culprit> {
    let objects = &query.repo.store()?.objects;
    let mut changes = diff::between(history, objects, (good, bad), &[], None)?;
    if changes.files.is_empty() {
        changes.files = std::mem::take(&mut changes.data);
    }
    let segment = history.segments_between(good, bad).last();
    // Where several worked at once, the agent is the likelier cause, and can be reverted.
    let authors = changes.files.iter().map(|change| &change.by);
    let by = authors
        .max_by_key(|by| (matches!(by, Author::Agent { .. }), **by == Author::Unclear))
        .cloned()
        .unwrap_or(Author::Unclear);
    let covering = segment.and_then(|segment| history.turns().rfind(|turn| turn.covers(segment)));
    let turn = match &by {
        Author::Agent { session, turn, .. } => history.turn(session, *turn),
        _ => covering,
    };
    let near = history
        .turns_of(session)
        .find(|turn| turn.begin >= bad)
        .or_else(|| history.turns_of(session).next_back());
    let title = match (&by, turn) {
        (Author::Agent { step, .. }, Some(turn)) => history.describe_span(turn, *step),
        (_, Some(turn)) => format!("a change during {}", history.describe_span(turn, None)),
        (Author::User, _) => format!("your edits {}", history.describe_place(bad)),
        _ => match history.record(bad).operation() {
            Some(operation) => format!("the {}", operation.summary),
            None => format!("a change {}", history.describe_place(bad)),
        },
    };
    let mut change = shown(history, title, bad, changes);
    change.turn = turn.map(|turn| query.outline(history, turn)).transpose()?;
    Ok(Culprit {
        by,
        session: turn.or(near).map_or(session, |turn| &turn.session).to_owned(),
        turn: turn.or(near).map_or(0, |turn| turn.number),
        between_turns: turn.is_none(),
        change,
        last_good: history.checkpoint(good).map_or(Id::NULL, |checkpoint| checkpoint.id),
        skipped: Vec::new(),
        runs: 0,
    })
}

impl Search<'_> {
    /// The last position that passes, the first that fails, and those between that cannot be tested.
    fn run(
        &mut self,
        good: Position,
        bad: Position,
    ) -> Result<(Position, Position, Vec<Position>)> {
        for (at, expected, option) in
            [(bad, Verdict::Bad, "--bad"), (good, Verdict::Good, "--good")]
        {
            let when = match self.history.describe(at) {
                now if now == "now" => now,
                moment => format!("at {moment}"),
            };
            let trouble = match self.verdict(at)? {
                verdict if verdict == expected => continue,
                Verdict::Skip => format!("cannot test the files {when}"),
                Verdict::Good => format!("passes {when}, so there is no failure to search for"),
                _ => format!("already fails {when}, where the search would begin"),
            };
            return Err(Error::new(ErrorKind::Refused, format!("the command {trouble}"))
                .with_hint(format!(
                    "Check the command, or choose another point with {option} POINT."
                )));
        }
        // Turns first, so that their steps cost no runs until the turn is known.
        let is_step = |event: &Event| {
            matches!(
                event,
                Event::StepBegin { .. } | Event::StepApproved { .. } | Event::StepEnd { .. }
            )
        };
        let (good, bad, _) = self.narrow(good, bad, |event| !is_step(event))?;
        self.narrow(good, bad, |_| true)
    }

    fn narrow(
        &mut self,
        mut good: Position,
        mut bad: Position,
        wanted: impl Fn(&Event) -> bool,
    ) -> Result<(Position, Position, Vec<Position>)> {
        let history = self.history;
        // The moves of an earlier bisect in place only revisit old states.
        let visits = history.bisect_ranges();
        let is_candidate = |at: &Position| {
            history.checkpoint(*at).is_some() && !visits.iter().any(|range| range.contains(at))
        };
        let all: Vec<Position> = history
            .positions_from(good)
            .take_while(|at| *at <= bad)
            .filter(|at| {
                *at == good
                    || *at == bad
                    || (is_candidate(at) && wanted(&history.record(*at).event))
            })
            .collect();
        // Each state with the first and the last position that has it.
        let states: Vec<&[Position]> =
            all.chunk_by(|a, b| history.snapshot(*a) == history.snapshot(*b)).collect();
        let (mut low, mut high, mut skipped) = (0, states.len() - 1, Vec::new());
        while let Some(middle) = (low + 1..high)
            .filter(|state| !skipped.contains(state))
            .min_by_key(|state| state.abs_diff((low + high) / 2))
        {
            match self.verdict(states[middle][0])? {
                Verdict::Good => low = middle,
                Verdict::Bad => high = middle,
                _ => skipped.push(middle),
            }
        }
        if low < high {
            (good, bad) = (states[low][states[low].len() - 1], states[high][0]);
        }
        Ok((good, bad, (low + 1..high).map(|state| states[state][0]).collect()))
    }

    fn verdict(&mut self, at: Position) -> Result<Verdict> {
        let snapshot = self.history.snapshot(at);
        if let Some(known) = self.verdicts.get(&(snapshot.tree, snapshot.notes)) {
            return Ok(*known);
        }
        let moment = self.history.describe(at);
        let verdict = (self.test)(Probe { root: self.folder.set_up(at)?, moment: &moment });
        if verdict == Verdict::Stop {
            return Err(Error::new(ErrorKind::Refused, "the search was stopped")
                .with_hint("The workspace is as it was."));
        }
        self.verdicts.insert((snapshot.tree, snapshot.notes), verdict);
        Ok(verdict)
    }
}
