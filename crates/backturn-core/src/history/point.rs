//! Points: the names by which people refer to checkpoints.

use super::{Event, History, Ledger, Position, Record, Span, Turn};
use crate::base::{
    error::{Error, ErrorKind, Result},
    id::Id,
    moment::{WholeDay, parse_moment},
    text::{headline, short_session_id},
};

const SHORTEST_ID: usize = 4;

/// A resolved name. Its position may lack a checkpoint only if it came from [`History::find`].
#[derive(Debug, Clone)]
pub(crate) struct Point {
    pub at: Option<Position>,
    pub meaning: Meaning,
    /// The moment, for people.
    pub words: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Meaning {
    After(Span),
    Before(Span),
    Other,
}

/// `[SESSION/][before:]TURN[.STEP]`, or with `before:` first.
#[derive(Debug, PartialEq, Eq)]
struct Numbered<'a> {
    session: Option<&'a str>,
    before: bool,
    turn: u32,
    step: Option<u32>,
}

impl<'a> Numbered<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let (session, rest) = match name.rsplit_once('/') {
            Some((session, rest)) => (Some(session), rest),
            None => (None, name),
        };
        let before = rest.starts_with("before:");
        let rest = rest.strip_prefix("before:").unwrap_or(rest);
        // `parse` alone would also accept a sign.
        let number = |text: &str| {
            if text.bytes().all(|byte| byte.is_ascii_digit()) { text.parse().ok() } else { None }
        };
        let (turn, step) = match rest.split_once('.') {
            Some((turn, step)) => (number(turn)?, Some(number(step)?)),
            None => (number(rest)?, None),
        };
        Some(Self { session, before, turn, step })
    }
}

fn not_found(message: String) -> Error {
    Error::new(ErrorKind::NotFound, message).with_hint(
        "`backturn log` lists the points: 7, before:7, 7.2, SESSION/7, a label, an id, at:15:10 or now.",
    )
}

fn expired(what: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("{what} has expired, and was pruned"))
        .with_hint("`backturn log` lists what is left. A label keeps a checkpoint, and the retention.* settings keep more.")
}

impl History {
    pub(crate) fn is_point_without_label(name: &str) -> bool {
        name == "now" || Numbered::parse(name).is_some_and(|name| name.session.is_none())
    }

    /// Whether `name` is written as a turn or a step of a session that `ledger` has.
    pub(crate) fn is_in_known_session(name: &str, ledger: &Ledger) -> bool {
        let session = Numbered::parse(name).and_then(|name| name.session);
        session.is_some_and(|session| ledger.find_session(session).is_ok())
    }

    /// The checkpoint that `name` means. For `now`, the history must have been given one.
    pub(crate) fn resolve(&self, session: &str, name: &str) -> Result<(Position, Point)> {
        let point = self.find(session, name)?;
        let Some(at) = point.at else {
            return Err(Error::new(ErrorKind::NotFound, format!("`{name}` has not ended yet"))
                .with_hint(format!("Use `before:{name}` for its start, or `now`.")));
        };
        self.require_checkpoint(at, &point.words)?;
        Ok((at, point))
    }

    pub(crate) fn require_checkpoint(&self, at: Position, words: &str) -> Result<()> {
        if self.checkpoint(at).is_some() {
            return Ok(());
        }
        if self.record(at).has_expired() {
            return Err(expired(words));
        }
        let cause = self.record(at).failure.as_deref().unwrap_or("it was not recorded");
        Err(Error::new(ErrorKind::NotFound, format!("there is no checkpoint of {words}: {cause}"))
            .with_hint("Choose a neighbouring point; `backturn log` lists them."))
    }

    /// Like [`Self::resolve`], but the turn or step may be unfinished, or its capture failed.
    pub(crate) fn find(&self, session: &str, name: &str) -> Result<Point> {
        if name == "now" {
            return Ok(Point { at: self.now(), meaning: Meaning::Other, words: "now".to_owned() });
        }
        let mut candidates = Vec::new();
        let mut why_no_turn = None;
        match Numbered::parse(name).map(|numbered| self.find_numbered(session, numbered)) {
            Some(Ok(point)) => candidates.push(point),
            Some(Err(cause)) => why_no_turn = Some(cause),
            None => {}
        }
        let is_a_turn = !candidates.is_empty();
        candidates.extend(self.find_labelled(name));
        if let Some(time) = name.strip_prefix("at:").filter(|_| candidates.is_empty()) {
            return self.find_by_time(time);
        }
        // Among thousands of ids, some start like a turn's number. Those can be given longer.
        if !is_a_turn {
            candidates.extend(self.find_by_id(name));
        }

        let id_of = |point: &Point| Some(self.checkpoint(point.at?)?.id);
        if candidates.iter().any(|other| id_of(other) != id_of(&candidates[0])) {
            let lines = candidates.iter().map(|point| match id_of(point) {
                Some(id) => format!("{id:.10}  {}", point.words),
                None => point.words.clone(),
            });
            let message = format!("`{name}` fits more than one point");
            return Err(Error::new(ErrorKind::Ambiguous, message)
                .with_details(lines)
                .with_hint("Name the one you mean by its id, as SESSION/TURN, or as label:TEXT."));
        }
        match candidates.into_iter().next() {
            Some(point) => Ok(point),
            None => {
                Err(why_no_turn.unwrap_or_else(|| not_found(format!("there is no point `{name}`"))))
            }
        }
    }

    /// The newest recorded checkpoint at the moment `time`, even if that has expired.
    fn find_by_time(&self, time: &str) -> Result<Point> {
        let moment = parse_moment(time, WholeDay::Ambiguous)?;
        let was_newest = |(at, record): &(Position, &Record)| {
            record.time <= moment
                && (record.checkpoint.is_some() || record.has_expired())
                && Some(*at) != self.now()
        };
        let Some((at, _)) = self.numbered_records().rev().find(was_newest) else {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("no checkpoint is as old as {time}"),
            )
            .with_hint("`backturn log --all` shows when the first one was taken."));
        };
        Ok(Point { at: Some(at), meaning: Meaning::Other, words: self.describe(at) })
    }

    /// The turns from `FIRST` to `LAST`, if `name` is written `FIRST..LAST` and is no label.
    pub(crate) fn find_range<'a>(
        &'a self,
        session: &'a str,
        name: &str,
    ) -> Result<Option<Vec<&'a Turn>>> {
        let Some((first, last)) =
            name.split_once("..").filter(|_| self.find(session, name).is_err())
        else {
            return Ok(None);
        };
        let bad_range = |why: &str| {
            Error::new(ErrorKind::BadInput, format!("the range `{name}` {why}"))
                .with_hint("Give the first and the last turn, as in 3..5. Both are included.")
        };
        if first.is_empty() || last.is_empty() {
            return Err(bad_range("lacks an end"));
        }
        // In `SESSION/3..5`, both ends are that session's.
        let session = match Numbered::parse(first).and_then(|first| first.session) {
            Some(named) => self.ledger.find_session(named)?,
            None => session,
        };
        let mut turns: Vec<&Turn> = self.turns_of(session).collect();
        turns.extend(self.turns_left_standing(session));
        turns.sort_by_key(|turn| turn.begin);
        let place = |end: &str| {
            let span = self.find_span(session, end, false)?;
            let found = turns.iter().position(|turn| turn.span(None) == span);
            found.ok_or_else(|| bad_range("has its ends in different sessions"))
        };
        let (first, last) = (place(first)?, place(last)?);
        if first > last {
            return Err(bad_range("ends before it begins"));
        }
        Ok(Some(turns[first..=last].to_vec()))
    }

    /// The checkpoints whose label is `name`, which may be written as `label:TEXT`.
    fn find_labelled(&self, name: &str) -> Vec<Point> {
        let without_prefix = name.strip_prefix("label:");
        let mut points = Vec::new();
        for (text, id) in self.labels() {
            if text != name && Some(text) != without_prefix {
                continue;
            }
            // The label of a checkpoint that was lost still leads to the record that says so.
            let has_lost_it =
                |record: &Record| record.lost.as_ref().is_some_and(|lost| lost.id == id);
            if let Some(at) = self.position_of(id).or_else(|| self.find_record(has_lost_it)) {
                let words = format!("label \"{}\": {}", headline(text, 60), self.describe(at));
                points.push(Point { at: Some(at), meaning: Meaning::Other, words });
            }
        }
        points
    }

    /// The checkpoints whose id starts with `name`, oldest first.
    fn find_by_id(&self, name: &str) -> Vec<Point> {
        let Ok(prefix) = gix_hash::Prefix::from_hex(name) else { return Vec::new() };
        if !(SHORTEST_ID..=40).contains(&name.len()) {
            return Vec::new();
        }
        let fits = |id: &Id| prefix.cmp_oid(id.oid()).is_eq();
        let key = |filler: &str| {
            let start = format!("{name:.8}{}", filler.repeat(8_usize.saturating_sub(name.len())));
            u32::from_str_radix(&start, 16).unwrap_or_default()
        };
        let mut found = Vec::new();
        for at in self.index.checkpoints(key("0")..=key("f")) {
            if self.checkpoint(at).is_some_and(|it| fits(&it.id)) && Some(at) != self.now() {
                found.push(at);
            }
        }
        if found.is_empty() {
            // An id outlasts its checkpoint's expiry, and the removal of a path from it.
            let had_it = |record: &Record| record.formerly.iter().chain(&record.expired).any(fits);
            found.extend(self.find_record(had_it));
        }
        found.sort_unstable();
        let point = |at| Point { at: Some(at), meaning: Meaning::Other, words: self.describe(at) };
        found.into_iter().map(point).collect()
    }

    fn find_numbered(&self, session: &str, mut name: Numbered<'_>) -> Result<Point> {
        let session = match name.session {
            None => session,
            Some(named) => match named.strip_prefix("before:") {
                Some(rest) if self.baseline_of(named).is_none() => {
                    name.before = true;
                    self.ledger.find_session(rest)?
                }
                _ => self.ledger.find_session(named)?,
            },
        };
        let span = Span { session: session.to_owned(), turn: name.turn, step: name.step };
        if name.turn == 0
            && name.step.is_none()
            && let Some(at) = self.start_of(session)
        {
            let words = self.describe_baseline(session);
            return Ok(Point { at: Some(at), meaning: Meaning::After(span), words });
        }
        let turn = self.turn_named(session, name.turn).ok_or_else(|| {
            let short = short_session_id(session);
            let start = self.start_of(session).map(|at| &self.record(at).event);
            if matches!(start, Some(Event::Expired { turns, .. }) if name.turn <= *turns) {
                return expired(&format!("turn {} of session {short}", name.turn));
            }
            let last = self.turns_of(session).next_back().map_or(0, |turn| turn.number);
            not_found(format!("session {short} has no turn {}; its last is {last}", name.turn))
        })?;
        let span = turn.span(name.step);
        let (begin, end) = self.bounds(&span).ok_or_else(|| {
            not_found(format!("turn {} has no such step; it has {}", turn.number, turn.steps.len()))
        })?;
        let words = self.describe_span(turn, name.step);
        Ok(if name.before {
            Point {
                at: Some(begin),
                meaning: Meaning::Before(span),
                words: format!("the start of {words}"),
            }
        } else {
            Point { at: end, meaning: Meaning::After(span), words: format!("the end of {words}") }
        })
    }

    /// Where a turn or a step began and, if it has, ended.
    pub(crate) fn bounds(&self, span: &Span) -> Option<(Position, Option<Position>)> {
        let turn = self.turn(&span.session, span.turn)?;
        match span.step {
            Some(number) => turn.step(number).map(|step| (step.begin, step.end)),
            None => Some((turn.begin, turn.end)),
        }
    }

    /// Like [`Self::bounds`], with both checkpoints. What has not ended runs until now.
    pub(crate) fn checked_bounds(&self, span: &Span) -> Result<(Position, Position)> {
        let name = match span.step {
            Some(step) => format!("turn {}.{step}", span.turn),
            None => format!("turn {}", span.turn),
        };
        let bounds = self.bounds(span).and_then(|(begin, end)| Some((begin, end.or(self.now())?)));
        let (begin, end) = bounds.ok_or_else(|| not_found(format!("{name} has not ended yet")))?;
        self.require_checkpoint(begin, &format!("the start of {name}"))?;
        self.require_checkpoint(end, &format!("the end of {name}"))?;
        Ok((begin, end))
    }

    /// The turn, or if `or_step` the step, that `name` means. A label or an id means the one it ends.
    pub(crate) fn find_span(&self, session: &str, name: &str, or_step: bool) -> Result<Span> {
        let point = self.find(session, name)?;
        let span = match (point.meaning, point.at.map(|at| self.record(at))) {
            (Meaning::After(span), _) => Some(span),
            (Meaning::Other, Some(record)) => record.ends_turn().map(|turn| Span {
                session: record.session.clone(),
                turn,
                step: None,
            }),
            _ => None,
        };
        span.filter(|span| span.turn > 0 && (or_step || span.step.is_none())).ok_or_else(|| {
            Error::new(ErrorKind::BadInput, format!("`{name}` is {}, not a turn", point.words))
                .with_hint("Name a turn by its number, as `backturn log` shows it.")
        })
    }
}

impl Ledger {
    /// The session with this id, or the only one whose id starts so.
    pub(crate) fn find_session(&self, name: &str) -> Result<&str> {
        if let Some(id) = self.sessions.known_id(name) {
            return Ok(id);
        }
        let mut fitting = self.sessions.ids();
        fitting.retain(|id| id.starts_with(name));
        let error = match fitting[..] {
            [only] if name.len() >= SHORTEST_ID => return Ok(only),
            [_, _, ..] if name.len() >= SHORTEST_ID => {
                Error::new(ErrorKind::Ambiguous, format!("`{name}` fits more than one session"))
                    .with_details(fitting.into_iter().map(String::from))
            }
            _ => Error::new(ErrorKind::NotFound, format!("there is no session `{name}`")),
        };
        Err(error.with_hint("`backturn sessions` lists them."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbered_names_parse() {
        let name = |session, before, turn, step| Some(Numbered { session, before, turn, step });
        assert_eq!(Numbered::parse("7"), name(None, false, 7, None));
        assert_eq!(Numbered::parse("before:7.2"), name(None, true, 7, Some(2)));
        assert_eq!(Numbered::parse("a/b/before:0"), name(Some("a/b"), true, 0, None));
        for other in ["", "+7", "7.", ".2", "7.2.1", "-1", "99999999999", "a/", "before:"] {
            assert_eq!(Numbered::parse(other), None, "{other}");
        }
    }
}
