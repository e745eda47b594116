//! Whose change it was: each row of the table in docs/guide.md, and its edges.

use serde_json::json;

use super::testing::Script;

/// Session `s`, in its first turn, with the file `old`.
fn in_a_turn() -> Script {
    let mut script = Script::new();
    script.write("old", "first");
    script.begin_session("s");
    script.begin_turn("s", 1);
    script
}

/// The same, with session `t` in its first turn too.
fn in_two_sessions() -> Script {
    let mut script = in_a_turn();
    script.begin_session("t");
    script.begin_turn("t", 1);
    script
}

fn begin_waiting_shell(script: &mut Script) {
    let fields = json!({"turn": 1, "step": 1, "tool": "Bash", "waiting": true});
    script.record("s", json!({"step_begin": fields}));
}

#[test]
fn a_change_between_turns_is_the_users() {
    let mut script = in_a_turn();
    script.end_turn("s", 1);
    script.write("a", "x");
    script.begin_turn("s", 2);
    assert_eq!(script.authors(), ["a: user"]);
}

#[test]
fn a_background_command_makes_changes_unclear_until_a_turn_ends_without_one() {
    let mut script = in_a_turn();
    script.record("s", json!({"turn_end": {"turn": 1, "background": true}}));
    script.write("a", "x");
    script.begin_turn("s", 2);
    script.end_turn("s", 2);
    script.write("b", "x");
    script.begin_turn("s", 3);
    assert_eq!(script.authors(), ["a: unclear", "b: user"]);
}

#[test]
fn an_edit_tool_owns_only_the_paths_that_it_names() {
    let mut script = in_a_turn();
    script.begin_edit("s", 1, 1, "a");
    script.write("a", "x");
    script.write("ab", "x");
    script.end_step("s", 1, 1);
    assert_eq!(script.authors(), ["a: agent, s/1.1", "ab: user"]);
}

#[test]
fn between_steps_only_a_rewrite_of_the_file_just_edited_is_the_agents() {
    let mut script = in_a_turn();
    script.begin_edit("s", 1, 1, "old");
    script.end_step("s", 1, 1);
    script.write("old", "formatted");
    script.write("other", "x");
    script.begin_edit("s", 1, 2, "new");
    script.end_step("s", 1, 2);
    // The last step did not name `old`, and making `new` is no rewrite.
    script.write("old", "by hand");
    script.write("new", "x");
    script.end_turn("s", 1);
    assert_eq!(script.authors(), ["old: agent, s/1.1", "other: user", "new: user", "old: user"]);
}

#[test]
fn a_turn_that_reports_no_steps_owns_every_change_during_it() {
    let mut script = Script::new();
    script.begin_session("s");
    script.record("s", json!({"turn_begin": {"turn": 1, "prompt": {"text": "go"}}}));
    script.write("a", "x");
    script.end_turn("s", 1);
    script.begin_turn("s", 2);
    script.write("b", "x");
    script.end_turn("s", 2);
    assert_eq!(script.authors(), ["a: agent, s/1", "b: user"]);
}

#[test]
fn another_sessions_edit_tool_takes_its_path_from_a_shell_tool() {
    let mut script = in_two_sessions();
    script.begin_shell("s", 1, 1);
    script.begin_edit("t", 1, 1, "b");
    script.write("a", "x");
    script.write("b", "x");
    script.end_step("t", 1, 1);
    assert_eq!(script.authors(), ["a: agent, s/1.1", "b: agent, t/1.1"]);
}

#[test]
fn shell_tools_of_two_sessions_are_unclear_only_while_both_run() {
    let mut script = in_two_sessions();
    script.begin_shell("s", 1, 1);
    script.write("a", "x");
    script.begin_shell("t", 1, 1);
    script.write("b", "x");
    script.end_step("s", 1, 1);
    script.write("c", "x");
    script.end_step("t", 1, 1);
    assert_eq!(script.authors(), ["a: agent, s/1.1", "b: unclear", "c: agent, t/1.1"]);
}

#[test]
fn edit_tools_of_two_sessions_that_name_one_path_are_unclear() {
    let mut script = in_two_sessions();
    script.begin_edit("s", 1, 1, "a");
    script.begin_edit("t", 1, 1, "a");
    script.write("a", "x");
    script.end_step("s", 1, 1);
    assert_eq!(script.authors(), ["a: unclear"]);
}

#[test]
fn parallel_tools_of_one_turn_are_still_that_turn() {
    let mut script = in_a_turn();
    script.begin_shell("s", 1, 1);
    script.begin_shell("s", 1, 2);
    script.write("a", "x");
    script.end_step("s", 1, 1);
    assert_eq!(script.authors(), ["a: agent, s/1.2"]);
}

#[test]
fn a_change_before_a_reported_approval_is_the_users() {
    let mut script = in_a_turn();
    begin_waiting_shell(&mut script);
    script.write("a", "x");
    script.record("s", json!({"step_approved": {"turn": 1, "step": 1}}));
    script.write("b", "x");
    script.end_step("s", 1, 1);
    assert_eq!(script.authors(), ["a: user", "b: agent, s/1.1"]);
}

#[test]
fn a_wait_that_was_worked_out_afterwards_splits_one_segment_by_path() {
    let mut script = in_a_turn();
    begin_waiting_shell(&mut script);
    script.write("a", "x");
    script.write("b", "x");
    let wait = json!({"until": script.time, "changed": ["a"]});
    script.record("s", json!({"step_end": {"turn": 1, "step": 1, "wait": wait}}));
    assert_eq!(script.authors(), ["a: user", "b: agent, s/1.1"]);
}

#[test]
fn a_wait_that_cannot_be_told_from_the_run_is_unclear() {
    let mut script = in_a_turn();
    begin_waiting_shell(&mut script);
    script.write("a", "x");
    script.end_step("s", 1, 1);
    assert_eq!(script.authors(), ["a: unclear"]);
}

#[test]
fn a_shell_tool_whose_start_or_end_was_never_reported_is_unclear() {
    let mut script = in_a_turn();
    script.begin_shell("s", 1, 1);
    script.write("a", "x");
    script.record("s", json!({"step_end": {"turn": 1, "step": 1, "late": true}}));
    script.write("b", "x");
    let fields = json!({"turn": 1, "step": 2, "tool": "Bash", "unannounced": true});
    script.record("s", json!({"step_begin": fields}));
    assert_eq!(script.authors(), ["a: unclear", "b: unclear"]);
}

#[test]
fn a_failed_capture_makes_only_its_own_segment_unclear() {
    let mut script = in_a_turn();
    script.begin_shell("s", 1, 1);
    script.write("a", "x");
    let end = json!({"step_end": {"turn": 1, "step": 1}});
    script.record_with("s", end, |record| record.checkpoint = None);
    script.begin_shell("s", 1, 2);
    script.write("b", "x");
    script.end_step("s", 1, 2);
    assert_eq!(script.authors(), ["a: unclear", "b: agent, s/1.2"]);
}

#[test]
fn a_checkpoint_that_overlaps_the_agents_work_makes_both_its_sides_unclear() {
    let mut script = in_a_turn();
    script.write("a", "x");
    let begin = json!({"step_begin": {"turn": 1, "step": 1, "tool": "Bash"}});
    script.record_with("s", begin, |record| {
        record.checkpoint.as_mut().unwrap().overlaps_agent_work = true;
    });
    script.write("b", "x");
    script.end_step("s", 1, 1);
    script.write("c", "x");
    script.end_turn("s", 1);
    assert_eq!(script.authors(), ["a: unclear", "b: unclear", "c: user"]);
}

#[test]
fn a_subagents_step_after_the_turns_end_is_still_that_turns() {
    let mut script = in_a_turn();
    script.end_turn("s", 1);
    script.write("a", "x");
    script.begin_shell("s", 1, 1);
    script.write("b", "x");
    script.end_step("s", 1, 1);
    assert_eq!(script.authors(), ["a: user", "b: agent, s/1.1"]);
}
