//! What no checkpoint holds is linked into the store just before a command that may delete it.

use serde_json::json;

use crate::{
    hooks::Player,
    sandbox::{Sandbox, columns, outcome, state_of},
};

/// With the low limits below, no checkpoint holds `models` or `big.bin`.
const MODELS: &str = "
    echo 'models*/' > .gitignore; echo 1 > a
    mkdir -p models/old models/empty; seq 1000 > models/new.bin; seq 2000 > models/old/v1.bin
    ln -s new.bin models/latest; chmod 750 models/new.bin; chmod 700 models/empty
    seq 3000 > big.bin";

fn with_low_limits(sandbox: Sandbox) -> Sandbox {
    sandbox.ok("config set capture.max_file_size 1KiB");
    sandbox.ok("config set capture.data false");
    sandbox
}

fn project() -> Sandbox {
    with_low_limits(Sandbox::in_git(MODELS))
}

fn shell_call(command: &str) -> serde_json::Value {
    json!({"tool_use_id": command, "tool_name": "Bash", "tool_input": {"command": command}})
}

/// Runs `command` as a step of Claude Code, and returns what the hooks tell the user.
fn step(sandbox: &Sandbox, command: &str) -> String {
    let agent = Player::claude(sandbox);
    let before = agent.fire("PreToolUse", shell_call(command));
    sandbox.sh(command);
    before + &agent.fire("PostToolUse", shell_call(command))
}

fn turn(sandbox: &Sandbox, commands: &[&str]) -> String {
    let agent = Player::claude(sandbox);
    agent.prompt(&commands.join(";"), "tidy up");
    let told: String = commands.iter().map(|command| step(sandbox, command)).collect();
    told + &agent.fire("Stop", json!({}))
}

/// The files of the project that have a second name.
fn linked_files(sandbox: &Sandbox) -> String {
    sandbox.sh("find . -path ./.git/objects -prune -o -type f -links +1 -print | sort")
}

fn saved(sandbox: &Sandbox) -> String {
    columns(&sandbox.json("status")["saved"], "path")
}

fn lost(sandbox: &Sandbox) -> String {
    columns(&sandbox.json("log")["turns"][0]["lost"], "path change")
}

#[test]
fn every_way_back_brings_back_what_was_deleted() {
    for command in ["undo", "revert 1", "revert 1.1", "restore 0", "rewind 1 --code"] {
        let sandbox = project();
        let before = sandbox.state();
        assert_eq!(turn(&sandbox, &["rm -rf models big.bin a"]), "");
        assert_eq!(lost(&sandbox), "");

        let plan = sandbox.run(&format!("{command} --yes")).expect(0);
        let plan =
            plan.says("A big.bin").says("does not guard against a write in place").says("Done.");
        assert!(!plan.out.contains("cannot be brought back") && !plan.out.contains("stay removed"));
        assert_eq!(sandbox.state(), before, "{command}");
        assert_eq!(linked_files(&sandbox), "");
        assert_eq!((saved(&sandbox), lost(&sandbox)), (String::new(), String::new()));
    }
}

#[test]
fn a_folder_comes_back_whole_however_little_of_it_is_captured() {
    // The first folder is past the budget and past what an inventory lists. Of the second, just
    // the large file is left out.
    for (count, limit) in [(5100, "capture.data_max_files 10"), (3, "capture.max_file_size 1KiB")] {
        let sandbox = Sandbox::in_git(&format!(
            "echo data > .gitignore; mkdir -p data/rows; seq 900 > data/big
            (cd data/rows; seq {count} | xargs touch); backturn config set {limit}"
        ));
        let before = sandbox.state();
        turn(&sandbox, &["git clean -xfd"]);
        assert_eq!(lost(&sandbox), "", "{limit}");
        sandbox.run("undo --yes").expect(0).says("Done.");
        assert_eq!(sandbox.state(), before, "{limit}");
        sandbox.ok("redo --yes");
        assert!(!sandbox.has("data"), "{limit}");
    }
}

#[test]
fn the_log_names_what_was_saved_and_the_step_that_deleted_it() {
    let sandbox = project();
    turn(&sandbox, &["ls", "rm big.bin"]);
    let log = sandbox.run("log").says("1 file deleted").says("1.2 Bash: rm big.bin");
    assert!(!log.says("deleted, and saved first: big.bin (13.6 KiB)").out.contains("1.1"));
    let turns = sandbox.json("log big.bin")["turns"].take();
    assert_eq!(columns(&turns[0]["saved"], "path bytes step"), "big.bin 13893 2");
    sandbox.run("status").says("big.bin (13.6 KiB)  deleted in first/1.2");
    sandbox.ok("undo --yes");
    assert_eq!(sandbox.json("log")["turns"][0]["taken_back"], true);
    sandbox.ok("check");
    sandbox.fsck();
}

#[test]
fn redo_puts_it_into_the_store_again_unless_it_has_changed() {
    let sandbox = project();
    let before = sandbox.state();
    turn(&sandbox, &["rm -rf models big.bin"]);
    let after = sandbox.state();
    for _ in 0..2 {
        sandbox.ok("undo --yes");
        assert_eq!(sandbox.state(), before);
        sandbox.ok("redo --yes");
        assert_eq!(sandbox.state(), after);
    }
    sandbox.ok("undo --yes");
    sandbox.sh("echo mine >> big.bin");
    sandbox.run("redo --yes").expect(0).says("big.bin: it has changed since it came back");
    assert!(sandbox.read("big.bin").ends_with("mine\n") && !sandbox.has("models"));
}

#[test]
fn links_to_survivors_and_to_moved_files_are_dropped() {
    let sandbox = project();
    let agent = Player::claude(&sandbox);
    agent.prompt("1", "tidy up");
    let command = "git clean -n; mv models models2";
    agent.fire("PreToolUse", shell_call(command));
    assert!(linked_files(&sandbox).contains("./models/new.bin"));
    sandbox.sh(command);
    agent.fire("PostToolUse", shell_call(command));
    assert_eq!(linked_files(&sandbox), "");
    assert_eq!((saved(&sandbox), lost(&sandbox)), (String::new(), String::new()));
}

#[test]
fn a_command_that_names_its_files_links_no_others() {
    let sandbox = project();
    let agent = Player::claude(&sandbox);
    agent.fire("PreToolUse", shell_call("cargo test"));
    assert_eq!(linked_files(&sandbox), "");
    agent.fire("PreToolUse", shell_call("cd models && rm -r old"));
    assert_eq!(linked_files(&sandbox), "./models/old/v1.bin\n");
}

#[test]
fn a_step_whose_end_is_never_reported_is_settled_by_the_next_prompt() {
    let sandbox = project();
    let before = sandbox.state();
    let agent = Player::claude(&sandbox);
    agent.prompt("1", "tidy up");
    agent.fire("PreToolUse", shell_call("find . -name big.bin -delete"));
    sandbox.sh("rm big.bin");
    // A plan sees what a running step has deleted, and leaves its other links in place.
    sandbox.run("restore 0 --dry-run").says("A big.bin");
    assert_ne!(linked_files(&sandbox), "");
    agent.prompt("2", "stop");
    assert_eq!(linked_files(&sandbox), "");
    sandbox.ok("revert 1 --yes");
    assert_eq!(sandbox.state(), before);
}

#[test]
fn a_deletion_during_commands_of_two_sessions_is_unclear_and_not_passed_over() {
    let sandbox = project();
    for (session, command) in [("one", "rm big.bin"), ("two", "make clean")] {
        sandbox.ok(&format!("--session {session} turn begin"));
        sandbox.ok(&format!("--session {session} turn step shell --command '{command}'"));
    }
    sandbox.sh("rm big.bin; backturn --session one turn end; backturn --session two turn end");
    let plan = sandbox.json("--session one undo --dry-run");
    assert_eq!(columns(&plan["unclear"], "path"), "big.bin");
    sandbox.ok("--session one undo --unclear --yes");
    assert!(sandbox.has("big.bin"));
    assert_eq!(linked_files(&sandbox), "");
}

#[test]
fn a_hook_that_dies_leaves_no_links_behind() {
    for fault in ["save-link:2:kill", "save-settle:1:kill"] {
        let mut sandbox = project();
        Player::claude(&sandbox).prompt("1", "tidy up");
        sandbox.variables.push(("BACKTURN_FAULT", fault.to_owned()));
        assert!(step(&sandbox, "git clean -n; rm big.bin").contains("died"), "{fault}");
        sandbox.variables.clear();
        Player::claude(&sandbox).stop();
        assert_eq!(linked_files(&sandbox), "", "{fault}");
        assert_eq!(saved(&sandbox), "big.bin", "{fault}");
    }
}

#[test]
fn a_command_in_the_background_is_watched_until_its_turn_ends() {
    let sandbox = project();
    sandbox.ok("turn begin");
    sandbox.ok("turn step shell --command 'rm big.bin &'");
    sandbox.ok("turn step --done --background");
    sandbox.sh("rm big.bin");
    sandbox.ok("turn end");
    assert_eq!(saved(&sandbox), "big.bin");
}

#[test]
fn a_failure_to_link_is_told_and_the_loss_is_named() {
    let mut sandbox = project();
    sandbox.variables.push(("BACKTURN_FAULT", "save-link:1:full".to_owned()));
    let told = turn(&sandbox, &["rm -rf models big.bin"]);
    assert!(told.contains("not protected: big.bin (No space left"), "{told}");
    sandbox.variables.clear();
    assert_eq!(lost(&sandbox), "big.bin deleted");
    sandbox.run("undo --yes").expect(0).says("Only a part went back");
    assert!(sandbox.has("models/old/v1.bin"));
}

#[test]
fn excluded_forgotten_and_regenerable_files_are_never_linked() {
    let sandbox = project();
    sandbox.sh("
        echo 'secret.bin' > .backturnignore; echo 'v1.bin' > models/old/.backturnignore
        seq 900 > secret.bin; seq 900 > models/secret.bin
        echo {} > package.json; echo node_modules >> .gitignore
        mkdir node_modules models/__pycache__; seq 900 | tee node_modules/x > models/__pycache__/x.pyc");
    sandbox.ok("save");
    sandbox.ok("forget big.bin --yes");
    Player::claude(&sandbox).fire("PreToolUse", shell_call("git clean -xfd"));
    let linked = linked_files(&sandbox).replace("./models/old/.backturnignore\n", "");
    assert_eq!(linked, "./models/new.bin\n");
}

#[test]
fn nothing_is_overwritten_and_a_later_undo_tries_again() {
    let sandbox = project();
    let old = sandbox.read("big.bin");
    turn(&sandbox, &["echo 2 > a; seq 5000 > next; mv next big.bin"]);
    let new = sandbox.read("big.bin");
    let plan = sandbox.run("undo --yes").expect(0).says("something else is in its place");
    assert!(!plan.says("Only a part went back").out.contains("cannot be brought back"));
    assert_eq!(sandbox.read("big.bin"), new);
    assert_eq!(sandbox.json("log")["turns"][0]["partly_taken_back"], true);
    sandbox.sh("mv big.bin other.bin");
    sandbox.ok("undo --yes");
    assert_eq!(sandbox.read("big.bin"), old);
}

#[test]
fn a_write_in_place_is_a_loss_even_if_the_file_comes_back() {
    let sandbox = project();
    turn(&sandbox, &["seq 4000 > big.bin; rm big.bin"]);
    assert_eq!(lost(&sandbox), "big.bin modified");
    sandbox.run("undo --yes").expect(0).says("big.bin: overwritten").says("Only a part went back");
    assert!(sandbox.read("big.bin").ends_with("4000\n"));
}

#[test]
fn what_a_turn_made_and_deleted_stays_deleted() {
    let sandbox = project();
    let before = sandbox.state();
    turn(&sandbox, &["seq 5000 > models/download.zip; echo 2 > a", "rm models/download.zip"]);
    sandbox.run("undo --yes").expect(0).says("Done.");
    assert_eq!(sandbox.state(), before);
}

#[test]
fn a_link_does_not_make_a_file_look_changed() {
    let sandbox = Sandbox::in_git("echo out/ > .gitignore; mkdir out; echo mine > out/run.log");
    sandbox.sh("seq 900 > out/big");
    let sandbox = with_low_limits(sandbox);
    turn(&sandbox, &["git clean -n"]);
    let agent = Player::claude(&sandbox);
    agent.prompt("2", "edit");
    agent.tool(Some("out/run.log"), "echo agent > out/run.log");
    agent.stop();
    sandbox.ok("restore 0 --yes");
    assert_eq!(sandbox.read("out/run.log"), "mine\n");
}

#[test]
fn a_bisect_in_place_leaves_saved_data_in_the_store() {
    let sandbox = project();
    sandbox.turn("rm big.bin");
    sandbox.turn("echo 2 > a");
    let before = sandbox.state();
    assert_eq!(sandbox.json("bisect --in-place -- grep -q 1 a")["turn"], 2);
    assert_eq!((sandbox.state(), saved(&sandbox)), (before, "big.bin".to_owned()));
}

#[test]
fn one_path_can_come_back_alone() {
    let sandbox = project();
    sandbox.turn("rm -rf models");
    sandbox.ok("restore 0 models/old/v1.bin --yes");
    assert!(sandbox.has("models/old/v1.bin") && !sandbox.has("models/new.bin"));
    sandbox.ok("revert 1 models/new.bin --yes");
    assert!(sandbox.has("models/new.bin"));
}

#[test]
fn recover_lists_and_brings_back_what_was_saved() {
    let sandbox = project();
    let before = sandbox.state();
    turn(&sandbox, &["git clean -Xfd"]);
    sandbox.turn("rm big.bin");
    let listed = sandbox.run("recover").expect(0).says("git clean -Xfd").says("models/");
    assert!(!listed.says("big.bin").out.contains("cannot"));
    sandbox.ok("recover models/old/v1.bin --yes");
    assert!(sandbox.has("models/old/v1.bin") && !sandbox.has("models/new.bin"));
    sandbox.ok("recover models --yes");
    sandbox.ok("recover big.bin --yes");
    assert_eq!(sandbox.state(), before);
    sandbox.ok("redo --yes");
    assert_eq!(saved(&sandbox), "big.bin");
}

#[test]
fn a_deleted_project_comes_back_whole() {
    let sandbox = with_low_limits(Sandbox::new(&format!("{MODELS}; mkdir d; seq 900 > d/big")));
    let before = sandbox.state();
    sandbox.ok("run -- rm -rf ../project");
    let mut recover = sandbox.backturn("recover project --yes");
    outcome(recover.current_dir(sandbox.beside("")), b"").expect(0);
    assert_eq!(sandbox.state(), before);
}

#[test]
fn read_only_folders_come_back_and_go_again() {
    let setup = format!("{MODELS}; chmod 555 models/old models");
    let sandbox = with_low_limits(Sandbox::unprivileged(&setup));
    let before = sandbox.state();
    sandbox.turn("chmod -R u+w models; chmod 0 big.bin; rm -rf models big.bin");
    sandbox.ok("undo --yes");
    assert_eq!(sandbox.state(), before);
    sandbox.ok("redo --yes");
    assert!(!sandbox.has("models"));
}

#[test]
fn a_file_that_cannot_be_linked_back_is_copied() {
    let sandbox = project();
    let before = sandbox.state();
    sandbox.turn("rm models/new.bin");
    let mut undo = sandbox.backturn("undo --yes");
    outcome(undo.env("BACKTURN_FAULT", "read-link-support:1:io"), b"").expect(0);
    assert_eq!(sandbox.state(), before);
    assert_eq!(saved(&sandbox), "");
}

#[test]
fn a_failure_or_a_crash_at_any_point_loses_nothing() {
    let faults = [("move", "io"), ("move", "kill"), ("discard", "kill"), ("journal-write", "kill")];
    let cases = ["undo", "redo"].into_iter().flat_map(|command| faults.map(|each| (command, each)));
    for (command, (point, fault)) in cases {
        for nth in 1.. {
            let sandbox = with_low_limits(Sandbox::new(
                "echo 1 > a; mkdir d; seq 900 > d/big; seq 901 > big",
            ));
            let whole = sandbox.state();
            sandbox.turn("rm -r a d big");
            let deleted = sandbox.state();
            if command == "redo" {
                sandbox.ok("undo --yes");
            }
            let mut run = sandbox.backturn(&format!("{command} --yes"));
            let run = outcome(run.env("BACKTURN_FAULT", format!("{point}:{nth}:{fault}")), b"");
            let run = run.expect_success_or_fault(fault);
            sandbox.ok("check");
            let context = format!("{command} {point}:{nth}:{fault}");
            assert!([&whole, &deleted].contains(&&sandbox.state()), "{context}");
            assert_eq!(linked_files(&sandbox), "", "{context}");
            sandbox.ok("restore 0 --yes");
            assert_eq!(sandbox.state(), whole, "{context}");
            if run.status == 0 {
                assert!(nth > 1, "{context}");
                break;
            }
        }
    }
}

#[test]
fn saved_data_yields_to_the_limit_on_size_oldest_first() {
    let sandbox = project();
    sandbox.turn("rm big.bin");
    sandbox.turn("rm models/old/v1.bin");
    sandbox.ok("prune");
    assert_eq!(saved(&sandbox), "big.bin, models/old/v1.bin");

    sandbox.ok("config set retention.max_size 20KiB");
    sandbox.run("prune --dry-run").says("big.bin (13.6 KiB)");
    assert_eq!(saved(&sandbox), "big.bin, models/old/v1.bin");
    sandbox.ok("prune");
    assert_eq!(saved(&sandbox), "models/old/v1.bin");
    assert_eq!(lost(&sandbox), "big.bin deleted");
    sandbox.ok("check");
}

#[test]
fn saved_data_expires_with_its_turn() {
    let sandbox = project();
    sandbox.turn("rm big.bin");
    sandbox.ok("config set retention.max_age 1s");
    crate::sandbox::wait_until(|| sandbox.ok("prune").contains("big.bin"));
    assert_eq!(state_of(&sandbox.store().join("backturn/saved"), true).len(), 0);
}

#[test]
fn forget_drops_saved_data_and_the_rest_still_comes_back() {
    let sandbox = project();
    sandbox.turn("rm -rf models");
    sandbox.run("forget models/old/v1.bin --yes").expect(0).says("Destroy the last copy");
    let store = sandbox.store();
    assert_eq!(sandbox.sh(&format!("grep -rlx 2000 '{}' || true", store.display())), "");
    sandbox.run("undo --yes").expect(0).says("cannot be brought back");
    assert!(sandbox.has("models/new.bin") && !sandbox.has("models/old/v1.bin"));
}

#[test]
fn check_finds_a_saved_file_that_is_missing() {
    let sandbox = project();
    sandbox.turn("rm big.bin");
    sandbox.sh(&format!("rm '{}'/backturn/saved/*/0", sandbox.store().display()));
    sandbox.run("undo --yes").expect(3).says("big.bin: deleted, and cannot be brought back");
    sandbox.run("check").expect(1).says("saved files are missing from the store: big.bin");
    sandbox.run("check --repair");
    sandbox.ok("check");
    assert_eq!(lost(&sandbox), "big.bin deleted");
}

#[test]
fn the_side_files_of_a_database_only_come_back_with_it() {
    let sandbox = with_low_limits(Sandbox::new("seq 900 > app.db; seq 800 > app.db-wal"));
    let before = sandbox.state();
    sandbox.turn("rm app.db*");
    sandbox.ok("undo --yes");
    assert_eq!(sandbox.state(), before);
    sandbox.turn("rm app.db-wal");
    assert_eq!(saved(&sandbox), "");
}

#[test]
fn a_worktree_whose_folder_was_deleted_comes_back_working() {
    let sandbox =
        Sandbox::in_git("echo {} > package.json; mkdir build; echo 1 > build/tracked.log");
    sandbox.sh("git worktree add -q wt; cd wt; echo draft > new; mkdir node_modules; echo x > node_modules/x");
    sandbox.turn("rm -rf wt");
    sandbox.run("undo --yes").expect(0).says("Done.");
    assert_eq!(sandbox.sh("git -C wt status --short"), "?? new\n");
}

#[test]
fn a_removed_worktree_comes_back_working_with_git() {
    for commands in [&["undo --git"][..], &["undo", "undo --git"], &["restore 0 --git"]] {
        let sandbox = Sandbox::in_git("echo .trees > .gitignore; echo 1 > a");
        sandbox
            .sh("git worktree add -q .trees/wt; cd .trees/wt; echo 2 > a; git add a; echo 3 > a");
        sandbox.turn("git worktree remove --force .trees/wt; git branch -qD wt");
        assert_eq!(lost(&sandbox), "");
        for command in commands {
            assert!(!sandbox.has(".git/worktrees"));
            let verdict = if command.contains("--git") { "Done." } else { "again with --git" };
            sandbox.run(&format!("{command} --yes")).expect(0).says(verdict);
        }
        assert_eq!(sandbox.sh("git -C .trees/wt status -sb"), "## wt\nMM a\n", "{commands:?}");
    }
}

#[test]
fn a_deleted_project_comes_back_with_its_worktrees() {
    let sandbox = Sandbox::in_git("echo 1 > a");
    sandbox.sh("git worktree add -q wt; echo 2 > wt/a; git worktree add -q ../elsewhere");
    sandbox.ok("run -- rm -rf ../project");
    let mut recover = sandbox.backturn("--json recover project --git --yes");
    let plan = outcome(recover.current_dir(sandbox.beside("")), b"").expect(0).json();
    assert_eq!(columns(&plan["lost"], "path"), "");
    assert_eq!(sandbox.sh("git -C ../elsewhere status -sb"), "## elsewhere\n");
    assert_eq!(sandbox.sh("git -C wt status -sb"), "## wt\n M a\n");
}

#[test]
fn a_nested_repository_comes_back_with_git() {
    let sandbox =
        Sandbox::new("git init -q lib; cd lib; echo 1 > a; git add a; git commit -qm one");
    let before = state_of(&sandbox.project, true);
    sandbox.turn("rm -rf lib");
    sandbox.run("undo --yes").expect(0).says("lib/.git: it is saved").says("Only a part");
    assert!(sandbox.has("lib/a") && !sandbox.has("lib/.git"));
    sandbox.ok("undo --git --yes");
    assert_eq!(state_of(&sandbox.project, true), before);
}

#[test]
fn a_nested_repository_that_lives_on_gets_nothing_back() {
    let sandbox =
        Sandbox::new("git init -q lib; cd lib; echo 1 > a; git add a; git commit -qm one");
    sandbox.turn("git -C lib gc -q --prune=now");
    assert_eq!((saved(&sandbox), linked_files(&sandbox)), (String::new(), String::new()));
}
