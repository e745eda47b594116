//! Planning from values: a history and its objects, with no workspace on disk.

use gix_object::Kind;
use serde_json::json;

use super::{Inputs, Outcome, Plan, Planner, Remainders, UndoOptions};
use crate::{
    base::{id::Id, merge::OnConflict, path::RelPath, path_tree::PathTree, progress::Progress},
    diff::ChangeKind,
    history::{Checkpoint, History, Line, Record},
    snapshot::{Entry, Inventory, Node, Snapshot},
    store::Store,
};

/// Each file's name and content, in the order of the names.
type State<'a> = &'a [(&'a str, &'a str)];

struct Planned {
    plan: Plan,
    store: Store,
    _dir: tempfile::TempDir,
}

impl Planned {
    /// Each path that the plan changes, with its new content, or `None` if it is deleted.
    fn writes(&self) -> Vec<(String, Option<String>)> {
        let text = |id| String::from_utf8(self.store.objects.read(id).unwrap()).unwrap();
        let actions = self.plan.actions.iter();
        actions
            .map(|action| {
                (action.path.to_string(), action.after.and_then(|node| node.blob()).map(text))
            })
            .collect()
    }
}

fn written(path: &str, content: &str) -> (String, Option<String>) {
    (path.to_owned(), Some(content.to_owned()))
}

fn checkpoint(store: &Store, number: u8, state: State<'_>) -> Checkpoint {
    let locked = store.lock(&Progress::default()).unwrap();
    let batch = locked.batch();
    let entry = |&(name, content): &(&str, &str)| Entry {
        name: name.as_bytes().into(),
        node: Node::File { id: batch.add(Kind::Blob, content.as_bytes()).unwrap(), mode: 0o644 },
        ignored: false,
        data: false,
    };
    let snapshot =
        Snapshot::of_entries(&batch, &state.iter().map(entry).collect::<Vec<_>>()).unwrap();
    batch.finish().unwrap();
    let id = Id::of(Kind::Blob, &[number]).unwrap();
    Checkpoint {
        id,
        snapshot,
        folder: 0,
        head: None,
        overlaps_agent_work: false,
        inventory: None,
        git: None,
    }
}

/// Plans the undo of one turn that led from `before` to `after`. The user then made it `now`.
fn undo([before, after, now]: [State<'_>; 3], on_conflict: Option<OnConflict>) -> Planned {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path()).unwrap();
    let events = [
        (json!({"baseline": {}}), before),
        (json!({"turn_begin": {"turn": 1, "prompt": {"text": "edit"}}}), before),
        (json!({"turn_end": {"turn": 1}}), after),
    ];
    let mut history = History::default();
    for (number, (event, state)) in (1..).zip(events) {
        let event = serde_json::from_value(event).unwrap();
        let record = Record::new(0, "s", event, Some(checkpoint(&store, number, state)));
        let records = vec![record].into();
        history.push_line(Line {
            n: number.into(),
            commit: None,
            quiet: false,
            records,
            verbatim: None,
        });
    }
    history.set_now(0, checkpoint(&store, 0, now));

    let inputs = Inputs {
        history: &history,
        objects: &store.objects,
        session: "s",
        root: "/nowhere".as_ref(),
        pins: &PathTree::default(),
        is_in_use: &|_| false,
        uncaptured: &Inventory::default(),
        outside: &Default::default(),
    };
    let options = UndoOptions { on_conflict, ..UndoOptions::default() };
    let locked = store.lock(&Progress::default()).unwrap();
    let outcome =
        Planner::run(inputs, locked.batch(), |planner| planner.undo(1, Remainders::Retry, options));
    drop(locked);
    let Outcome::Planned(plan) = outcome.unwrap() else { panic!("every file was captured") };
    Planned { plan: *plan, store, _dir: dir }
}

#[test]
fn an_undo_keeps_a_later_edit_of_the_same_file() {
    let planned = undo(
        [&[("a", "1\n2\n3\n")], &[("a", "agent\n2\n3\n")], &[("a", "agent\n2\nuser\n")]],
        None,
    );
    assert_eq!(planned.writes(), [written("a", "1\n2\nuser\n")]);
    let kept: Vec<&RelPath> = planned.plan.kept.iter().map(|kept| &kept.path).collect();
    assert_eq!(kept, [&planned.plan.actions[0].path]);
}

#[test]
fn an_overlap_blocks_the_plan_until_a_side_is_chosen() {
    let states: [State<'_>; 3] = [&[("a", "old\n")], &[("a", "agent\n")], &[("a", "user\n")]];
    assert!(undo(states, None).plan.blocked);

    let keep = undo(states, Some(OnConflict::Keep));
    assert!(!keep.plan.blocked && keep.plan.conflicts.len() == 1);
    assert_eq!(keep.writes(), []);
    assert_eq!(undo(states, Some(OnConflict::Overwrite)).writes(), [written("a", "old\n")]);
}

#[test]
fn a_file_that_the_turn_added_goes_unless_the_user_has_edited_it() {
    let added: State<'_> = &[("new", "agent\n")];
    assert_eq!(undo([&[], added, added], None).writes(), [("new".to_owned(), None)]);
    assert!(undo([&[], added, &[("new", "agent\nuser\n")]], None).plan.blocked);
}

#[test]
fn an_undo_follows_the_users_rename() {
    let edited = "agent\nsecond line\nthird line\n";
    let original = "first line\nsecond line\nthird line\n";
    let planned = undo([&[("a", original)], &[("a", edited)], &[("b", edited)]], None);
    assert_eq!(planned.writes(), [written("b", original)]);
}

#[test]
fn the_turns_rename_goes_back_as_one_change() {
    let content = "first line\nsecond line\nthird line\n";
    let planned = undo([&[("a", content)], &[("b", content)], &[("b", content)]], None);
    let kinds: Vec<ChangeKind> = planned.plan.changes.iter().map(|change| change.kind()).collect();
    assert_eq!(kinds, [ChangeKind::Renamed]);
}
