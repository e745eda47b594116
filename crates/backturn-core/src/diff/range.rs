//! The changes between two moments of the history, each with its authors.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Diff, FileChange, data, losses, moves::Moves, present};
use crate::{
    base::{error::Result, path::RelPath, threads::on_all_cores},
    history::{Author, Authored, History, Position, Segment, Span},
    saved::{self, Coverage},
    snapshot::{Difference, LeftOut, Lookup, Node, compare},
    store::Objects,
};

/// One path's changes over several segments.
struct Trail {
    net: Difference,
    authors: Vec<Author>,
}

/// Compares the checkpoints at `from` and `to`, in either order. Where a file has several authors,
/// the agent of `main` is named first, or else the last one. Lines are not counted.
pub(crate) fn between(
    history: &History,
    objects: &Objects,
    (from, to): (Position, Position),
    filter: &[RelPath],
    main: Option<&Span>,
) -> Result<Diff> {
    let (start, end) = (history.snapshot(from), history.snapshot(to));
    let mut differences = compare(objects, start, end, filter)?;
    let segments = history.segments_between(from.min(to), from.max(to));
    let mut trails = match segments {
        [only] if from < to => {
            trails_of([history.attribute(objects, only, differences.clone())?])
        }
        _ => trails_of(authored(history, objects, segments, filter)?),
    };

    // An ignored file that an edit tool names is first captured just before that tool runs.
    let (mut at_start, mut at_end) = (Lookup::new(objects, start), Lookup::new(objects, end));
    if from < to && differences.iter().any(Difference::is_unknown) {
        for Trail { net, .. } in trails.values() {
            if net.old.map(Node::shallow) != net.new.map(Node::shallow)
                && matches!(at_start.get(&net.path)?, Some(Node::LeftOut(_)))
                && at_end.get(&net.path)? == net.new
            {
                differences
                    .retain(|other| !(other.is_unknown() && net.path.is_within(&other.path)));
                differences.push(net.clone());
            }
        }
        differences.sort_by(|a, b| a.path.cmp(&b.path));
    }

    let mut coverage = Coverage::default();
    let mut diff = Diff::default();
    diff.set_git(history, segments, super::git::changes(history, objects, from, to)?);
    if let (Some(old), Some(new), true) =
        (history.checkpoint(from), history.checkpoint(to), from < to)
    {
        let sets = history.saved_between(from, to);
        coverage = Coverage::new(&sets, |_| true);
        let mut all_lost = losses::between(objects, old, new, &coverage)?;
        diff.regenerable = losses::regenerable(&differences, &all_lost);
        if main.is_none() && !all_lost.is_empty() {
            Moves::between(history, objects, from, to)?.remove_from(&mut all_lost);
        }
        diff.regenerable.retain(|path| !coverage.has(path));
        let mut deleted = history.existing_at(objects, from, &sets)?;
        deleted.retain(|each| each.entry.path.passes(filter));
        diff.saved = saved::summarize(deleted.iter().map(|each| (&each.set.by, each.entry)));
        if let Some(span) = main {
            all_lost = losses::of_span(history, objects, span)?;
        }
        let is_wanted = |path: &RelPath| {
            path.passes(filter) || filter.iter().any(|wanted| wanted.is_within(path))
        };
        diff.lost = all_lost.into_iter().filter(|lost| is_wanted(&lost.path)).collect();
    }
    for difference in differences {
        let Difference { path, old, new, .. } = &difference;
        if let Some(reason) = [old, new].into_iter().find_map(|side| side.as_ref()?.left_out()) {
            let one_side_holds_it =
                [old, new].iter().any(|side| side.is_some_and(|node| node.left_out().is_none()));
            let is_lost = diff.lost.iter().any(|lost| lost.path == *path);
            let is_saved = new.is_none() && coverage.has(path);
            if !is_lost
                && !is_saved
                && (one_side_holds_it || reason.is_surprising())
                && data::is_worth_naming(&difference)
            {
                diff.uncompared.push(LeftOut { reason, path: path.clone() });
            }
        } else if !difference.on_the_way {
            let mut authors = trails.remove(path).map(|trail| trail.authors).unwrap_or_default();
            let first = main.and_then(|span| authors.iter().rposition(|author| author.is_in(span)));
            let by = first
                .map(|first| authors.remove(first))
                .or_else(|| authors.pop())
                .unwrap_or(Author::Unclear);
            // Other steps of the same turn are not someone else.
            authors.retain(|other| !other.shares_turn_with(&by));
            diff.files.extend(
                FileChange::split(difference, by)
                    .map(|change| FileChange { also_by: authors.clone(), ..change }),
            );
        }
    }
    diff.files = present(objects, diff.files)?;
    diff.files.sort_by(|a, b| a.path.cmp(&b.path));
    if filter.is_empty() {
        data::set_apart(history, &mut diff, segments, main);
    }
    Ok(diff)
}

/// What changed in a turn or a step, and what a subagent of that turn changed after its end.
pub(crate) fn of_span(
    history: &History,
    objects: &Objects,
    span: &Span,
    filter: &[RelPath],
) -> Result<Diff> {
    let (begin, end) = history.checked_bounds(span)?;
    let mut diff = between(history, objects, (begin, end), filter, Some(span))?;
    let steps = history
        .turn(&span.session, span.turn)
        .filter(|_| span.step.is_none())
        .map_or(&[][..], |turn| &turn.steps);
    let last = steps.iter().map(|step| step.end.unwrap_or(Position::END)).max().unwrap_or(end);
    for segment in history
        .segments_between(end, last)
        .iter()
        .filter(|segment| history.may_have_acted(span, segment))
    {
        for late in between(history, objects, (segment.from, segment.to), filter, Some(span))?.files
        {
            match diff.files.iter_mut().rfind(|earlier| earlier.path == late.path) {
                _ if !late.by.is_in(span) => {}
                Some(earlier) if earlier.new == late.old && late.old_path.is_none() => {
                    earlier.new = late.new
                }
                _ => diff.files.push(late),
            }
        }
    }
    diff.files.retain(|change| change.old != change.new || change.old_path.is_some());
    diff.add_outside(history.outside_edits_in(span), filter);
    Ok(diff)
}

/// The changes of each of `segments`.
pub(crate) fn authored(
    history: &History,
    objects: &Objects,
    segments: &[Segment],
    filter: &[RelPath],
) -> Result<Vec<Vec<Authored>>> {
    on_all_cores(|| {
        segments.par_iter().map(|segment| history.authored(objects, segment, filter)).collect()
    })
}

fn trails_of(segments: impl IntoIterator<Item = Vec<Authored>>) -> BTreeMap<RelPath, Trail> {
    let mut trails: BTreeMap<RelPath, Trail> = BTreeMap::new();
    for Authored { difference, by } in segments.into_iter().flatten() {
        let new = difference.new;
        let trail = trails
            .entry(difference.path.clone())
            .or_insert(Trail { net: difference, authors: Vec::new() });
        trail.net.new = new;
        trail.authors.retain(|other| !other.shares_turn_with(&by));
        trail.authors.push(by);
    }
    trails
}
