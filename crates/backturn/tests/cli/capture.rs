//! What a checkpoint holds, and that it all comes back exactly.

use std::os::unix::fs::MetadataExt;

use crate::sandbox::{Sandbox, columns, outcome, state_of};

/// Restoring the baseline must reverse `script`, and redo must repeat it.
#[track_caller]
fn round_trip(sandbox: &Sandbox, script: &str) {
    let before = sandbox.state();
    sandbox.turn(script);
    let after = sandbox.state();
    assert_ne!(before, after);
    for (line, expected) in [
        ("restore 0 -y", &before),
        ("redo -y", &after),
        ("undo -y", &before),
        ("restore 1 -y", &after),
    ] {
        sandbox.ok(line);
        assert_eq!(sandbox.state(), *expected, "after {line}");
    }
    sandbox.fsck();
}

#[test]
fn shell_edits_come_back_with_or_without_git() {
    let files = "mkdir -p src/deep; echo one > a; echo two > b; echo three > src/deep/c";
    let script = "rm -r src; sed -i.bak s/one/uno/ a; mv b moved; echo new > made";
    for sandbox in [
        Sandbox::new(files),
        Sandbox::new(&format!("git init -q; {files}")),
        Sandbox::in_git(files),
    ] {
        round_trip(&sandbox, script);
    }
}

#[test]
fn a_subfolder_belongs_to_the_workspace_above_it() {
    for sandbox in [
        Sandbox::in_git("mkdir sub; echo top > top"),
        Sandbox::new("mkdir sub; echo top > top; backturn save"),
    ] {
        sandbox.turn_in("-C sub", "rm ../top; echo x > here");
        assert_eq!(
            columns(&sandbox.json("-C sub diff 1")["files"], "path change"),
            "sub/here added, top deleted"
        );
        sandbox.ok("-C sub restore 0 ../top -y");
        assert!(sandbox.has("top") && sandbox.has("sub/here"));
    }
}

#[test]
fn a_file_over_the_limit_stays_and_is_named() {
    let sandbox = Sandbox::new("echo a > a; backturn config set capture.max_file_size 1KiB");
    sandbox
        .turn("mkdir out; head -c 2000 /dev/zero > out/big; echo b > a")
        .says("out/big  over the size limit");
    sandbox.run("restore 0 -y").expect(0).says("out/big  over the size limit");
    assert_eq!((sandbox.read("a"), sandbox.read("out/big").len()), ("a\n".to_owned(), 2000));
    assert_eq!(columns(&sandbox.json("status")["left_out"], "path reason"), "out/big too-large");
}

#[test]
fn a_file_that_outgrew_the_limit_is_stored_before_it_is_replaced() {
    let sandbox = Sandbox::new("echo small > a; backturn config set capture.max_file_size 1KiB");
    round_trip_of_left_out(&sandbox, "head -c 3000000 /dev/urandom > a");
}

#[test]
fn ignored_files_in_a_folder_that_must_go_are_stored_first() {
    let sandbox = Sandbox::in_git("echo '*.log' > .gitignore; echo file > a");
    round_trip_of_left_out(&sandbox, "rm a; mkdir a; echo precious > a/x.log");
}

fn round_trip_of_left_out(sandbox: &Sandbox, script: &str) {
    let before = sandbox.state();
    sandbox.turn(script);
    let after = sandbox.state();
    sandbox.ok("restore 0 -y");
    assert_eq!(sandbox.state(), before);
    sandbox.ok("redo -y");
    assert_eq!(sandbox.state(), after);
}

#[test]
fn a_newly_ignored_folder_survives_restore_and_redo() {
    let sandbox = Sandbox::in_git("echo a > a");
    sandbox.turn("echo data/ > .gitignore; mkdir data; echo rows > data/x");
    for line in ["restore 0 -y", "redo -y", "undo -y", "restore 1 -y"] {
        sandbox.ok(line);
        assert_eq!(sandbox.read("data/x"), "rows\n", "after {line}");
    }
}

#[test]
fn precious_and_tracked_files_come_back_although_ignored() {
    let sandbox = Sandbox::in_git(
        "printf '.env\\nbuild/\\n' > .gitignore; echo KEY=1 > .env; mkdir build; echo v1 > build/keep; git add -f build/keep; echo junk > build/junk.o",
    );
    round_trip(&sandbox, "rm .env; echo v2 > build/keep");
    assert_eq!(columns(&sandbox.json("status")["left_out"], "path reason"), "build/junk.o ignored");
}

#[test]
fn an_ignored_file_that_an_edit_tool_names_comes_back() {
    let sandbox = Sandbox::in_git("echo out/ > .gitignore; mkdir out; echo old > out/x");
    sandbox.sh(
        "backturn turn begin; backturn turn step Edit out/x; echo new > out/x; backturn turn end",
    );
    assert_eq!(columns(&sandbox.json("diff 1")["files"], "path change by"), "out/x modified agent");
    for line in ["undo -y", "restore 0 -y"] {
        sandbox.ok(line);
        assert_eq!(sandbox.read("out/x"), "old\n", "after {line}");
        sandbox.ok("redo -y");
        assert_eq!(sandbox.read("out/x"), "new\n");
    }
}

#[test]
fn outside_git_dependencies_are_skipped_on_evidence_not_by_name() {
    let sandbox = Sandbox::new(
        "mkdir -p web/node_modules notes/node_modules env cache target; touch web/package.json env/pyvenv.cfg target/mine notes/node_modules/mine
         echo 'Signature: 8a477f597d28d172789f06886806bc55' > cache/CACHEDIR.TAG; echo skipped > .backturnignore; touch skipped",
    );
    assert_eq!(
        columns(&sandbox.json("status")["left_out"], "path reason"),
        "skipped excluded, cache dependency, env dependency, web/node_modules dependency"
    );
    round_trip(&sandbox, "rm -r target notes");
}

#[test]
fn unreadable_and_special_files_are_left_out_and_the_rest_is_captured() {
    let sandbox = Sandbox::unprivileged(
        "echo a > a; echo s > secret; mkdir closed; echo c > closed/c; chmod 0 secret closed; mkfifo pipe",
    );
    assert_eq!(
        columns(&sandbox.json("save")["left_out"], "path reason"),
        "closed unreadable, secret unreadable, pipe special"
    );
    sandbox.sh("rm a; chmod 700 secret closed");
    sandbox.run("restore 0 -y").expect(0).says("secret  unreadable");
    assert_eq!(
        sandbox.read("a") + &sandbox.read("secret") + &sandbox.read("closed/c"),
        "a\ns\nc\n"
    );
}

#[test]
fn a_file_that_vanishes_during_the_scan_is_recorded_as_left_out() {
    let sandbox = Sandbox::new("echo a > a; echo b > b");
    let saved =
        outcome(sandbox.backturn("--json save").env("BACKTURN_FAULT", "read-file:1:gone"), b"")
            .expect(0)
            .json();
    assert_eq!(columns(&saved["left_out"], "reason"), "vanished");
    assert_eq!(columns(&sandbox.json("show 0 .")["entries"], "type").matches("file").count(), 1);
    sandbox.ok("restore 0 -y");
    assert!(sandbox.has("a") && sandbox.has("b"));
}

#[test]
fn a_rewrite_with_the_same_size_and_mtime_is_captured() {
    let sandbox = Sandbox::in_git("echo old > a; touch -t 202001010000 a ../then; sleep 0.1");
    round_trip(&sandbox, "echo new > a; touch -r ../then a");
}

#[test]
fn no_conversion_or_filter_applies() {
    let sandbox = Sandbox::in_git(
        r"printf '* text=auto ident\n*.bin filter=big\n' > .gitattributes; git config core.autocrlf input
          git config filter.big.clean 'touch ../ran; echo pointer'; git config filter.big.smudge 'touch ../ran; cat'
          printf 'a\r\nb\r\n' > crlf; printf '\357\273\277a\r\nb\n' > mixed; echo '$Id: 1 $' > ident; echo content > x.bin",
    );
    sandbox.sh("rm ../ran");
    round_trip(&sandbox, "rm crlf mixed ident x.bin");
    assert!(!sandbox.has("../ran"));
}

#[test]
fn modes_come_back_and_a_chmod_shows() {
    let sandbox = Sandbox::unprivileged(
        "echo k > key; chmod 600 key; echo t > tool; mkdir locked; echo x > locked/x; chmod 444 locked/x; chmod 500 locked",
    );
    round_trip(&sandbox, "rm key; chmod 750 tool; chmod 755 locked; rm -f locked/x");
    sandbox
        .run("diff 1")
        .says("old mode 100644\nnew mode 100750")
        .says("mode 500 -> 755 of folder locked");
}

#[test]
fn a_private_file_is_never_wider_while_it_is_written() {
    let sandbox = Sandbox::new("echo k > key; chmod 600 key");
    sandbox.turn("rm key");
    outcome(sandbox.backturn("restore 0 -y").env("BACKTURN_FAULT", "move:1:kill"), b"").expect(-1);
    assert_eq!(
        sandbox.state().into_values().collect::<Vec<_>>(),
        [crate::sandbox::Item::File(0o600, "k\n".into())]
    );
}

#[test]
fn empty_files_and_folders_come_back() {
    round_trip(
        &Sandbox::new("touch empty; mkdir -p hollow/inner"),
        "echo full > empty; touch new; rm -r hollow; mkdir fresh",
    );
}

#[test]
fn odd_names_are_literal_in_every_command() {
    let sandbox = Sandbox::in_git(
        r#"for name in ' space' -dash 'new
line' '[ab]' a '*' 日本語 "$(printf 'bad\377')"; do echo old > "./$name"; done"#,
    );
    round_trip(&sandbox, r#"for name in ./*; do echo new > "$name"; done"#);
    sandbox.sh(r#"for name in ' space' -dash 'new
line' '[ab]' '*' 日本語 "$(printf 'bad\377')"; do
            test "$(backturn show 0 -- "$name")" = old
            test "$(backturn diff 1 -- "$name" | grep -c '^diff')" = 1
            backturn blame -- "$name" | grep -q 'turn 1'
            test "$(backturn log -- "$name" | grep -c 'for name in')" -ge 1
            backturn restore -y 0 -- "$name"
            test "$(cat "./$name") $(cat a)" = 'old new'
        done"#);
    assert!(sandbox.ok("--json diff 1").contains(r#""path_bytes":[98,97,100,255]"#));
}

#[test]
fn a_symlink_is_replaced_and_its_target_is_untouched() {
    let sandbox = Sandbox::new(
        "mkdir dir ../outside; echo in > dir/x; echo in > file; echo out > ../outside/x; ln -s nowhere dangling",
    );
    let outside = state_of(&sandbox.beside("outside"), true);
    round_trip(
        &sandbox,
        "rm -r dir file dangling; ln -s ../outside dir; ln -s ../outside/x file; mkdir dangling",
    );
    assert_eq!(state_of(&sandbox.beside("outside"), true), outside);
}

#[test]
fn a_hard_link_elsewhere_is_not_written_through() {
    let sandbox = Sandbox::new("echo old > a");
    sandbox.turn("echo new > a; ln a ../twin");
    sandbox.ok("restore 0 -y");
    assert_eq!(sandbox.read("a") + &sandbox.read("../twin"), "old\nnew\n");
}

#[test]
fn a_rename_of_letter_case_goes_back() {
    round_trip(
        &Sandbox::new("mkdir Dir; echo a > Dir/Readme"),
        "mv Dir/Readme Dir/README; mv Dir dir",
    );
}

#[test]
fn nested_repositories_are_plain_files_and_no_git_is_touched() {
    let sandbox = Sandbox::new(
        "for repo in one two ../library; do git init -q $repo; echo $repo > $repo/f; git -C $repo add f; git -C $repo commit -qm start; done
         git -C one -c protocol.file.allow=always submodule add -q ../../library sub
         git init -q unborn; echo u > unborn/f; mkdir broken; echo nonsense > broken/.git; echo b > broken/f",
    );
    let git_data = || {
        state_of(&sandbox.project, true)
            .into_iter()
            .filter(|(path, _)| path.iter().any(|name| name == ".git"))
            .collect::<Vec<_>>()
    };
    let before = git_data();
    round_trip(&sandbox, "rm one/f two/f one/sub/f unborn/f broken/f");
    assert_eq!(git_data(), before);
    assert_eq!(
        sandbox.json("-C one/sub status")["workspace"],
        sandbox.json("-C one status")["workspace"]
    );
}

#[test]
fn each_worktree_is_its_own_workspace() {
    let sandbox = Sandbox::in_git("echo a > a");
    sandbox.sh("git worktree add -q inner");
    sandbox.turn("echo b > a; echo theirs > inner/a");
    sandbox.turn_in("-C inner", "echo made > made");
    sandbox.ok("restore 0 -y");
    assert_eq!(
        sandbox.read("a") + &sandbox.read("inner/a") + &sandbox.read("inner/made"),
        "a\ntheirs\nmade\n"
    );
    sandbox.ok("-C inner restore 0 -y");
    assert!(!sandbox.has("inner/made") && sandbox.has("inner/.git"));
}

#[test]
fn files_outside_a_sparse_cone_are_not_deleted() {
    for index in ["--no-sparse-index", "--sparse-index"] {
        let sandbox = Sandbox::in_git("mkdir in out; echo i > in/f; echo o > out/f");
        sandbox.turn(&format!("git sparse-checkout set {index} in; echo changed > in/f"));
        assert_eq!(columns(&sandbox.json("diff 1")["files"], "path change"), "in/f modified");
        sandbox.ok("restore 0 -y");
        assert!(!sandbox.has("out"));
        sandbox.sh("git sparse-checkout disable");
        sandbox.ok("restore 1 -y");
        assert_eq!(sandbox.read("out/f"), "o\n");
    }
}

#[test]
fn only_files_that_differ_are_touched() {
    let sandbox =
        Sandbox::new("for n in $(seq 1000); do echo $n > $n; done; touch -t 202001010000 *");
    let stamps = || {
        (1..=1000)
            .map(|n| sandbox.project.join(n.to_string()).metadata().unwrap())
            .map(|found| (found.ino(), found.mtime()))
            .collect::<Vec<_>>()
    };
    sandbox.turn("echo changed > 1; touch -t 202001010000 1");
    let before = stamps();
    sandbox.ok("restore 0 -y");
    assert_eq!(stamps()[1..], before[1..]);
    assert!(stamps()[0].1 > before[0].1);
}

#[test]
fn eight_captures_at_once_all_succeed() {
    let sandbox = Sandbox::new("echo a > a");
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let sandbox = &sandbox;
            scope.spawn(move || {
                (0..5).for_each(|turn| {
                    drop(sandbox.turn_in(
                        &format!("--session w{writer}"),
                        &format!("echo {turn} > {writer}"),
                    ))
                })
            });
        }
    });
    assert_eq!(columns(&sandbox.json("sessions")["sessions"], "turns"), ["5"; 8].join(", "));
    sandbox.fsck();
}

#[test]
fn the_store_is_private_and_never_captures_itself() {
    let mut sandbox = Sandbox::new("echo a > a");
    sandbox.variables.push(("BACKTURN_HOME", sandbox.project.join("data").display().to_string()));
    sandbox.turn("echo b > a");
    assert_eq!(columns(&sandbox.json("diff 1")["files"], "path"), "a");
    sandbox.ok("restore 0 -y");
    assert_eq!(sandbox.sh("find data ! -type l -perm /077"), "");
    sandbox.fsck();
}

#[test]
fn content_that_fills_several_packs_is_whole_and_read_by_git() {
    let sandbox = Sandbox::new(
        "head -c 70000000 /dev/urandom > noise; (seq 300000; head -c 1500000 noise; seq 9) > mixed; seq 9999 > text",
    );
    let before = sandbox.sh("cksum *");
    sandbox.turn("rm noise mixed text");
    sandbox.fsck();
    sandbox.ok("undo -y");
    assert_eq!(sandbox.sh("cksum *"), before);
}
