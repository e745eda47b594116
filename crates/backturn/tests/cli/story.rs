//! The history reads at a glance, however often it was rewound.

use crate::{
    hooks::Player,
    sandbox::{Sandbox, columns},
};

/// Turns 1 to 3, each of which adds a file of that number.
pub fn three_turns() -> Sandbox {
    let sandbox = Sandbox::in_git("");
    sandbox.sh(
        "backturn config set summary.command 'echo gist'
        for n in 1 2 3; do backturn turn begin -m add-$n; echo $n > $n.txt; backturn turn end -m \"$(seq 99)\"; done",
    );
    sandbox
}

/// The lines of the log, without their times.
fn log(sandbox: &Sandbox, options: &str) -> Vec<String> {
    let text = sandbox.ok(&format!("log {options}"));
    let tidy = |line: &str| {
        let (name, rest) = line.split_at(line.find(':').unwrap() - 9);
        format!("{name} {}", &rest[12..]).split_whitespace().collect::<Vec<_>>().join(" ")
    };
    text.lines().map(tidy).collect()
}

#[test]
fn an_undo_and_its_redo_cancel_out_and_other_ways_back_share_a_line() {
    let sandbox = three_turns();
    let before = log(&sandbox, "");
    sandbox.sh("backturn undo -y; backturn redo -y; backturn undo 2 -y; backturn redo -y");
    assert_eq!(log(&sandbox, ""), before);

    let after_redo = sandbox.json("log")["entries"].as_array().unwrap().last().unwrap().clone();
    sandbox.sh("backturn undo -y; echo mine > mine.txt; backturn undo -y");
    sandbox.ok(&format!("restore {} -y", after_redo["id"].as_str().unwrap()));
    let folded = log(&sandbox, "");
    assert_eq!(folded[..4], before);
    assert_eq!(folded[4..], ["2 undos, 1 restore, edits between turns (--expand lists them)"]);

    sandbox.ok("redo -y");
    let expanded = log(&sandbox, "--expand");
    assert_eq!(expanded.len(), 4 + 9, "{expanded:#?}");
    assert!(expanded[5].ends_with("redo of turn 3 \"add-3\""), "{expanded:#?}");
    assert!(expanded[11].contains("restore to just after the redo ("), "{expanded:#?}");
    assert!(expanded[12].ends_with("redo, which takes back the restore"), "{expanded:#?}");
}

#[test]
fn a_turn_that_leaves_the_conversation_stays_while_its_changes_do() {
    for mode in ["conversation", "summarize"] {
        let sandbox = three_turns();
        sandbox.ok(&format!("rewind 2 --{mode} -y"));
        let turns = || columns(&sandbox.json("log")["turns"], "name left_conversation");
        assert_eq!(turns(), "1 false, 2 true, 3 true");
        sandbox.run("diff 3").expect(0).says("+3");
        sandbox.ok("revert 3 -y");
        assert!(sandbox.has("2.txt") && !sandbox.has("3.txt"));

        // The number now belongs to the new turn, and the old one is named by its session.
        sandbox.sh("backturn turn begin -m again; touch again.txt; backturn turn end");
        assert_eq!(turns(), "1 false, s1/2 true, 2 false");
        assert_eq!(columns(&sandbox.json("export")["patches"], "message"), "add-1, add-2, again");
        sandbox.sh("backturn revert s1/2 -y; backturn revert 2 -y");
        assert_eq!(sandbox.sh("ls"), "1.txt\n");
    }
    let sandbox = three_turns();
    sandbox.ok("rewind 1 --conversation -y");
    assert_eq!(columns(&sandbox.json("log")["turns"], "name"), "1, 2, 3");
    sandbox.ok("redo -y");
    sandbox.ok("rewind 2 --both -y");
    assert_eq!(columns(&sandbox.json("log")["turns"], "name"), "1");
}

#[test]
fn sessions_have_short_ids_and_titles_and_form_a_tree() {
    let sandbox = Sandbox::new("");
    let first =
        Player { session: "243017b3-9208-4c1e-8a55-0123456789ab", ..Player::claude(&sandbox) };
    first.prompt("1", "first idea");
    first.tool(None, "touch a");
    first.stop();
    first.fire("SessionEnd", serde_json::json!({"reason": "clear"}));
    let second = Player { session: "01a2ac4d-54e9-7a63-9c53-0484b2446108", ..first };
    second.fire("SessionStart", serde_json::json!({"source": "clear"}));
    second.prompt("2", "second idea");
    second.stop();

    let listed = sandbox.ok("sessions");
    let lines: Vec<Vec<&str>> = listed.lines().map(|it| it.split_whitespace().collect()).collect();
    assert_eq!(lines[0][..2], ["243017b3", "claude"]);
    assert_eq!(lines[1][..4], ["*", "└", "01a2ac4d-54e9", "claude"]);
    assert!(listed.contains("second idea  (cleared)"), "{listed}");
    assert_eq!(columns(&sandbox.json("log --all")["turns"], "name"), "243017b3/1, 1");

    sandbox
        .run("undo -y")
        .expect(0)
        .says("Nothing to undo")
        .says("backturn --session 243017b3 undo");
    sandbox.run("--session 243017b3 undo -y").expect(0).says("Undo of turn 1 \"first idea\"");
    assert!(!sandbox.has("a") && !sandbox.ok("undo -y").contains("another session"));
}

#[test]
fn the_log_ends_with_the_edits_that_no_checkpoint_has_yet() {
    let sandbox = three_turns();
    sandbox.sh("echo mine >> 1.txt");
    assert_eq!(log(&sandbox, "")[4..], ["1 file, +1 -0 your edits, not yet in a checkpoint"]);
}

#[test]
fn blame_outlasts_a_stash_an_undo_with_its_redo_and_an_adoption() {
    let sandbox = Sandbox::in_git("seq 9 > a");
    let blame = || columns(&sandbox.json("blame a")["lines"], "by").replace("baseline, ", "");
    sandbox.turn("sed -i s/9/nine/ a");
    sandbox.sh("backturn undo -y; backturn redo -y");
    assert_eq!(blame(), "agent");
    sandbox.sh(
        "git stash -q; sed -i s/1/one/ a; git commit -qam one; backturn save; git stash pop -q",
    );
    assert_eq!(blame(), "user, agent");

    sandbox.ok("fork now --count 1 -m spell-five -- sed -i s/5/five/ a");
    sandbox.ok("adopt 1 -y");
    assert_eq!(blame(), "user, agent, agent");
    sandbox.run("blame a").expect(0).says("project-fork-1");
}

#[test]
fn export_writes_as_the_user_where_git_knows_them() {
    let sandbox = three_turns();
    sandbox.sh(
        "git config user.name 'Zoë O. Müller'; backturn export > ../mails; git init -q ../other",
    );
    let author = sandbox.sh("cd ../other; git am -q ../mails; git log -1 --format='%an <%ae>'");
    assert_eq!(author, "Zoë O. Müller <test@localhost>\n");
    sandbox.sh("git config --unset user.name; rm ~/.gitconfig");
    sandbox.run("export").expect(0).says("From: backturn <");
}

#[test]
fn a_plan_names_the_install_command_and_only_the_kept_changes_in_its_own_files() {
    let sandbox = Sandbox::new("mkdir web; seq 9 > web/package.json; touch pnpm-lock.yaml");
    sandbox.turn("sed -i s/1/one/ web/package.json; touch go.mod");
    sandbox.sh("sed -i s/9/nine/ web/package.json; touch elsewhere.txt");
    let plan = sandbox.run("undo -n").expect(0).says("run `pnpm install` in web afterwards");
    let plan = plan.says("kept:\n  web/package.json").out;
    assert!(!plan.contains("elsewhere") && !plan.contains("go mod"), "{plan}");
}
