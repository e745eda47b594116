//! A history that is read through a saved index or ledger must equal one that is read whole.

use std::fmt::Write;

use fastrand::Rng;
use serde_json::json;

use super::{History, Ledger, Rewrite, testing::Script};
use crate::store::layout;

const SESSIONS: [&str; 4] = ["a", "b", "c", "d"];

/// Records any event, in any order. Some have no checkpoint.
fn record_anything(script: &mut Script, rng: &mut Rng, turns: &mut [u32; 4]) {
    let which = rng.usize(..SESSIONS.len());
    let (turn, step) = (turns[which].saturating_sub(rng.u32(..4) / 3), rng.u32(1..3));
    let rare = rng.u8(..6) == 0;
    let event = match rng.u8(..12) {
        0..3 => {
            turns[which] += 1;
            let prompt = json!({"text": rng.u32(..).to_string()});
            json!({"turn_begin": {"turn": turns[which], "prompt": prompt, "after_commands": rare}})
        }
        3..5 => json!({"turn_end": {"turn": turn, "background": rare, "open_shell": rare}}),
        5..7 => {
            json!({"step_begin": {"turn": turn, "step": step, "tool": "x", "unannounced": rare}})
        }
        7..9 => json!({"step_end": {"turn": turn, "step": step, "background": rare}}),
        9 if which > 0 => {
            let link = ["rewound", "cleared"][usize::from(rare)];
            json!({"baseline": {"parent": {"session": SESSIONS[which - 1], "link": link, "turns": 2}}})
        }
        9 => json!({"label": {"text": "kept", "of": script.record("", json!({"save": {}}))}}),
        10 => json!({"opened": {}}),
        _ => json!({"closed": {}}),
    };
    let fails = rng.u8(..10) == 0;
    script.record_with(SESSIONS[which], event, |record| {
        record.failure = record.checkpoint.take_if(|_| fails).map(|_| "full".to_owned());
    });
}

/// All that a history knows, as text.
fn described(history: &History) -> String {
    let mut text = String::new();
    for (at, record) in history.numbered_records() {
        let first = record.checkpoint.as_ref().map(|it| history.position_of(it.id));
        writeln!(text, "{record:?} {first:?} {}", history.describe(at)).unwrap();
    }
    for turn in history.turns() {
        writeln!(text, "{turn:?} {:?}", history.segments_of(&turn.span(None)).len()).unwrap();
    }
    for segment in history.segments() {
        let lists = [segment.open, segment.background].map(|list| history.index.list(list));
        writeln!(text, "{:?} {lists:?}", (segment.from, segment.to, segment.uncertain_edge))
            .unwrap();
    }
    for session in SESSIONS {
        let turns: Vec<_> = history.turns_of(session).map(|turn| turn.begin).collect();
        writeln!(text, "{turns:?} {:?}", history.start_of(session)).unwrap();
    }
    let (labels, failures) = (history.labels().collect::<Vec<_>>(), history.failures().count());
    let sessions = &history.ledger().sessions;
    writeln!(
        text,
        "{labels:?} {failures} {} {:?}",
        sessions.len(),
        Vec::from_iter(sessions.iter())
    )
    .unwrap();
    text
}

fn through_index(script: &Script) -> Option<History> {
    History::through_index(&script.store, Ledger::load(&script.store).unwrap())
}

/// A history that has a saved index.
fn long_script(seed: u64, lines: usize) -> Script {
    let (mut script, mut rng, mut turns) = (Script::new(), Rng::with_seed(seed), [0; 4]);
    (0..lines).for_each(|_| record_anything(&mut script, &mut rng, &mut turns));
    through_index(&script).unwrap();
    assert!(script.store.file(layout::HISTORY_INDEX).exists());
    script
}

#[test]
fn the_index_and_the_ledger_go_on_from_wherever_they_were_saved() {
    for seed in 0..3 {
        let (mut script, mut rng, mut turns) = (Script::new(), Rng::with_seed(seed), [0; 4]);
        let mut paged = 0;
        for _ in 0..8 {
            (0..rng.usize(10..60)).for_each(|_| record_anything(&mut script, &mut rng, &mut turns));
            let history = through_index(&script).unwrap();
            assert_eq!(described(&history), described(&script.history()), "seed {seed}");
            assert!(!history.has_met_damage());
            paged += usize::from(history.pages.is_some());
        }
        assert!(paged >= 4, "{paged}");
    }
}

#[test]
fn a_damaged_index_or_ledger_is_not_used() {
    let script = long_script(4, 70);
    let expected = described(&script.history());
    for name in [layout::HISTORY_INDEX, layout::LEDGER_CACHE] {
        let path = script.store.file(name);
        let sound = std::fs::read(&path).unwrap();
        for place in (0..sound.len()).step_by(sound.len() / 25) {
            let mut flipped = sound.clone();
            flipped[place] ^= 4;
            for damaged in [&flipped[..], &sound[..place]] {
                std::fs::write(&path, damaged).unwrap();
                assert_eq!(described(&through_index(&script).unwrap()), expected, "{name} {place}");
            }
        }
    }
}

#[test]
fn the_index_of_a_history_that_was_rewritten_is_not_used() {
    let script = long_script(5, 70);
    let path = script.store.file(layout::HISTORY_INDEX);
    let outdated = std::fs::read(&path).unwrap();
    let mut writer = script.writer();
    let mut rewrite = Rewrite::of(&writer).unwrap();
    // Every line keeps its length.
    rewrite.records().next().unwrap().session = "z".to_owned();
    let batch = writer.store.batch();
    rewrite.install(&mut writer, batch).unwrap();
    drop(writer);
    std::fs::write(path, outdated).unwrap();
    assert!(through_index(&script).unwrap().baseline_of("z").is_some());
}

#[test]
fn a_changed_line_is_noticed_when_it_is_read_and_not_before() {
    let script = long_script(6, 70);
    let path = script.store.file(layout::HISTORY);
    let text = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, text.replacen("\"time\":1", "\"time\":2", 1)).unwrap();
    let history = through_index(&script).unwrap();
    history.record(history.last_position());
    assert!(!history.has_met_damage());
    described(&history);
    assert!(history.has_met_damage());
}
