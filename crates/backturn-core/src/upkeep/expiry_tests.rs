//! Which checkpoints expire, and what the history says afterwards.

use std::collections::HashSet;

use serde_json::json;

use super::expiry::Expiry;
use crate::{
    base::{id::Id, time::now_ms},
    history::{Event, Record, Rewrite, testing::Script},
    settings::Retention,
};

const DAY: i64 = 24 * 60 * 60 * 1000;
const BY_AGE: Retention = Retention { age: 30 * DAY as u64, size: u64::MAX };
/// The size of each version of a file, in the tests of the size limit.
const VERSION: usize = 10_000;

fn days_ago(script: &mut Script, days: i64) {
    script.time = now_ms() - days * DAY;
}

/// Records a session of one turn without steps, and returns its checkpoints.
fn session(script: &mut Script, name: &str) -> [Id; 3] {
    [script.begin_session(name), script.begin_turn(name, 1), script.end_turn(name, 1)]
}

fn expiring(script: &Script, limits: Retention) -> HashSet<Id> {
    Expiry::plan(&script.store, &script.history(), limits).checkpoints
}

fn prune(script: &Script, limits: Retention) {
    let history = script.history();
    let expiry = Expiry::plan(&script.store, &history, limits);
    let mut writer = script.writer();
    let mut rewrite = Rewrite::of(&writer).unwrap();
    expiry.apply(&history, &mut rewrite);
    let batch = writer.store.batch();
    rewrite.install(&mut writer, batch).unwrap();
}

/// Writes a version of `a` that does not compress.
fn write_version(script: &mut Script, seed: u64) {
    let mut content = vec![0; VERSION];
    fastrand::Rng::with_seed(seed).fill(&mut content);
    script.write("a", content);
}

/// A limit that holds `versions` versions beyond the newest checkpoint.
fn room_for(versions: usize) -> Retention {
    Retention { age: u64::MAX, size: (versions * VERSION + VERSION / 2) as u64 }
}

#[test]
fn a_session_past_the_age_limit_shrinks_to_one_record_that_knows_its_turns() {
    let mut script = Script::new();
    days_ago(&mut script, 31);
    let old = session(&mut script, "old");
    days_ago(&mut script, 29);
    session(&mut script, "new");
    assert_eq!(expiring(&script, BY_AGE), old.into());

    prune(&script, BY_AGE);
    let history = script.history();
    let own: Vec<_> = history.records().filter(|record| record.session == "old").collect();
    assert!(matches!(own[..], [only] if matches!(only.event, Event::Expired { turns: 1, .. })));
    assert_eq!(history.checkpoint_count(), 3);
}

#[test]
fn only_the_latest_pruned_sessions_keep_their_names() {
    let mut script = Script::new();
    days_ago(&mut script, 90);
    let kept = script.begin_session("labelled");
    script.record("", json!({"label": {"text": "keep", "of": kept}}));
    for number in 0..30 {
        script.write("a", number.to_string());
        session(&mut script, &format!("old-{number}"));
    }
    days_ago(&mut script, 1);
    let cleared = json!({"session": "old-29", "link": "cleared"});
    script.record("new", json!({"baseline": {"parent": cleared}}));
    prune(&script, BY_AGE);

    let history = script.history();
    let ids = history.ledger().sessions.ids();
    assert_eq!(ids.len(), 2 + 8);
    assert!(ids.contains(&"old-29") && !ids.contains(&"old-21"));
    assert_eq!(history.ledger().unexpired_sessions(), 2);
    let is_nameless = |record: &&Record| record.session.is_empty() && record.has_expired();
    assert!(history.records().filter(is_nameless).count() <= 2);
    assert_eq!(script.authors(), ["a: unclear"]);
}

#[test]
fn a_session_in_daily_use_sheds_its_old_steps() {
    let mut script = Script::new();
    days_ago(&mut script, 90);
    script.begin_session("s");
    let mut steps = Vec::new();
    for (turn, days) in [(1, 31), (2, 29)] {
        days_ago(&mut script, days);
        script.begin_turn("s", turn);
        steps.push([script.begin_shell("s", turn, 1), script.end_step("s", turn, 1)]);
        script.end_turn("s", turn);
    }
    assert_eq!(expiring(&script, BY_AGE), steps[0].into());
}

#[test]
fn the_size_limit_takes_a_live_sessions_earlier_turns_but_not_its_current_one() {
    let mut script = Script::new();
    write_version(&mut script, 1);
    let [baseline, begin, end] = session(&mut script, "s");
    write_version(&mut script, 2);
    script.begin_turn("s", 2);
    write_version(&mut script, 3);
    script.begin_shell("s", 2, 1);
    assert_eq!(expiring(&script, room_for(0)), [baseline, begin, end].into());
}

#[test]
fn the_steps_of_a_turn_under_way_push_out_no_earlier_turn() {
    let mut script = Script::new();
    session(&mut script, "s");
    script.begin_turn("s", 2);
    for step in 1..=3 {
        write_version(&mut script, step.into());
        script.begin_shell("s", 2, step);
    }
    assert_eq!(expiring(&script, room_for(0)), HashSet::new());
}

#[test]
fn age_counts_from_a_sessions_last_use() {
    let mut script = Script::new();
    days_ago(&mut script, 90);
    session(&mut script, "s");
    days_ago(&mut script, 1);
    script.begin_turn("s", 2);
    script.end_turn("s", 2);
    assert_eq!(expiring(&script, BY_AGE), HashSet::new());
}

#[test]
fn the_newest_checkpoint_and_labelled_ones_never_expire() {
    let mut script = Script::new();
    days_ago(&mut script, 90);
    let [baseline, labelled, end] = session(&mut script, "s");
    script.record("s", json!({"label": {"text": "keep", "of": labelled}}));
    assert_eq!(expiring(&script, BY_AGE), [baseline, end].into());
}

#[test]
fn a_session_lasts_as_long_as_any_that_descends_from_it() {
    let mut script = Script::new();
    let begin_heir = |script: &mut Script, name: &str, parent: &str| {
        let parent = json!({"session": parent, "link": "rewound", "turns": 1});
        script.record(name, json!({"baseline": {"parent": parent}}));
    };
    days_ago(&mut script, 90);
    let unrelated = session(&mut script, "unrelated");
    session(&mut script, "grandparent");
    begin_heir(&mut script, "parent", "grandparent");
    days_ago(&mut script, 1);
    begin_heir(&mut script, "child", "parent");
    assert_eq!(expiring(&script, BY_AGE), unrelated.into());
}

#[test]
fn an_expired_session_keeps_its_events_while_a_checkpoint_among_them_stays() {
    let mut script = Script::new();
    days_ago(&mut script, 90);
    script.begin_session("old");
    script.begin_turn("old", 1);
    script.begin_session("new");
    script.end_turn("old", 1);
    days_ago(&mut script, 1);
    script.record("new", json!({"save": {}}));
    prune(&script, BY_AGE);
    let history = script.history();
    assert_eq!(history.checkpoint_count(), 2);
    assert!(history.turn("old", 1).is_some());
}

#[test]
fn a_label_that_comes_after_the_plan_still_saves_its_checkpoint() {
    let mut script = Script::new();
    days_ago(&mut script, 90);
    let [baseline, labelled, end] = session(&mut script, "old");
    days_ago(&mut script, 1);
    script.begin_session("new");
    let then = script.history();
    let mut expiry = Expiry::plan(&script.store, &then, BY_AGE);
    script.record("new", json!({"label": {"text": "keep", "of": labelled}}));
    expiry.review(&script.store, &then, &script.history(), BY_AGE);
    assert_eq!(expiry.checkpoints, [baseline, end].into());
}

#[test]
fn past_the_size_limit_a_new_sessions_steps_go_before_an_old_sessions_turns() {
    let mut script = Script::new();
    days_ago(&mut script, 5);
    write_version(&mut script, 1);
    let old = session(&mut script, "old");
    days_ago(&mut script, 1);
    write_version(&mut script, 2);
    script.begin_session("new");
    script.begin_turn("new", 1);
    let mut steps = HashSet::new();
    for step in 1..=2 {
        steps.insert(script.begin_shell("new", 1, step));
        write_version(&mut script, 2 + u64::from(step));
        steps.insert(script.end_step("new", 1, step));
    }
    script.end_turn("new", 1);

    // Beyond the newest version there are three: the old session's, the turn's start and a step's.
    assert_eq!(expiring(&script, room_for(3)), HashSet::new());
    let going = expiring(&script, room_for(2));
    assert!(!going.is_empty() && going.is_subset(&steps));
    assert_eq!(expiring(&script, room_for(1)), &steps | &old.into());
}

#[test]
fn the_size_limit_spares_a_safety_checkpoint_and_the_age_limit_does_not() {
    let mut script = Script::new();
    days_ago(&mut script, 90);
    write_version(&mut script, 1);
    let baseline = script.begin_session("old");
    write_version(&mut script, 2);
    let safety = script.record("old", json!({"safety": {}}));
    days_ago(&mut script, 1);
    write_version(&mut script, 3);
    script.begin_session("new");
    assert_eq!(expiring(&script, room_for(0)), [baseline].into());
    assert_eq!(expiring(&script, BY_AGE), [baseline, safety].into());
}

#[test]
fn a_turn_that_loses_its_steps_stays_the_agents_only_if_no_one_else_wrote() {
    for (user_writes, expected) in
        [(false, &["a: agent, s/1"][..]), (true, &["a: unclear", "mine: unclear"][..])]
    {
        let mut script = Script::new();
        write_version(&mut script, 1);
        script.begin_session("s");
        script.begin_turn("s", 1);
        for step in 1..=2 {
            script.begin_shell("s", 1, step);
            write_version(&mut script, 1 + u64::from(step));
            script.end_step("s", 1, step);
            if user_writes {
                script.write("mine", "x");
            }
        }
        script.end_turn("s", 1);
        prune(&script, room_for(1));
        assert_eq!(script.authors(), expected);
    }
}
