//! The global ignore file is the one that git itself would use.

use crate::sandbox::Sandbox;

/// The user's usual settings ignore `usual`, and the file `../home/other` ignores `other`.
const SETUP: &str = r#"
    git init -q; touch usual other plain; backturn config set capture.data false
    echo usual > ../home/usual-ignore; git config --global core.excludesFile '~/usual-ignore'
    echo other > ../home/other-ignore; git config -f ../home/other core.excludesFile '~/other-ignore'"#;

/// Runs `setup`, and checks that git shows `expected` and that a checkpoint holds the same files.
#[track_caller]
fn assert_both_see(sandbox: &Sandbox, setup: &str, expected: &str) {
    let git = sandbox.sh(&format!(
        "{setup}\nbackturn --json save > ../saved.json; git ls-files --others --exclude-standard"
    ));
    assert_eq!(git, expected, "git, after: {setup}");
    let saved: serde_json::Value = serde_json::from_str(&sandbox.read("../saved.json")).unwrap();
    let id = saved["id"].as_str().unwrap();
    let store = sandbox.store();
    let held = sandbox.sh(&format!("git --git-dir '{}' ls-tree --name-only {id}", store.display()));
    assert_eq!(held, expected, "backturn, after: {setup}");
}

const BY_USUAL: &str = "other\nplain\n";
const BY_OTHER: &str = "plain\nusual\n";
const BY_NONE: &str = "other\nplain\nusual\n";

#[test]
fn variables_choose_the_settings_files() {
    let system = "rm ~/.gitconfig; export GIT_CONFIG_SYSTEM=$HOME/other";
    let cases = [
        ("export GIT_CONFIG_GLOBAL=$HOME/other", BY_OTHER),
        ("export GIT_CONFIG_GLOBAL=../home/other", BY_OTHER),
        ("export GIT_CONFIG_GLOBAL=/dev/null", BY_NONE),
        ("export GIT_CONFIG_GLOBAL=", BY_NONE),
        ("export GIT_CONFIG_GLOBAL=$HOME/missing", BY_NONE),
        (&format!("{system} GIT_CONFIG_NOSYSTEM=0"), BY_OTHER),
        (&format!("{system} GIT_CONFIG_NOSYSTEM="), BY_OTHER),
        (&format!("{system} GIT_CONFIG_NOSYSTEM=yes"), BY_NONE),
        ("export GIT_CONFIG_SYSTEM=$HOME/other GIT_CONFIG_NOSYSTEM=0", BY_USUAL),
    ];
    for (setup, expected) in cases {
        assert_both_see(&Sandbox::new(SETUP), setup, expected);
    }
}

#[test]
fn an_include_for_a_branch_follows_the_branch() {
    let sandbox = Sandbox::new(SETUP);
    assert_both_see(&sandbox, "git config --global includeIf.onbranch:topic/.path other", BY_USUAL);
    assert_both_see(&sandbox, "git checkout -qb topic/one", BY_OTHER);
    assert_both_see(&sandbox, "git checkout -qb topical", BY_USUAL);
}

#[test]
fn an_include_for_a_remote_sees_the_remotes_of_every_file() {
    let sandbox = Sandbox::new(SETUP);
    let include = "git config --global 'includeIf.hasconfig:remote.*.url:/srv/work/**.path' other";
    assert_both_see(&sandbox, include, BY_USUAL);
    assert_both_see(&sandbox, "git remote add origin /srv/work/project", BY_OTHER);
    assert_both_see(&sandbox, "git remote set-url origin /srv/play/project", BY_USUAL);
    let included =
        "git config -f .git/more remote.second.url /srv/work/b; git config include.path more";
    assert_both_see(&sandbox, included, BY_OTHER);
}

#[test]
fn a_work_tree_s_own_settings_count_only_when_enabled() {
    let sandbox = Sandbox::new(SETUP);
    assert_both_see(&sandbox, "cp ../home/other .git/config.worktree", BY_USUAL);
    assert_both_see(&sandbox, "git config extensions.worktreeConfig true", BY_OTHER);
}

#[test]
fn ignore_case_and_precompose_unicode_decide_what_is_ignored_and_what_is_tracked() {
    let (composed, decomposed) = ("caf\u{e9}", "cafe\u{301}");
    let sandbox = Sandbox::new(&format!(
        "git init -q; backturn config set capture.data false; mkdir Out
        printf '*.log\\nout\\n{composed}.tmp\\n' > .gitignore
        touch Kept.log {composed}.log Out/kept {decomposed}.tmp; git add -f Kept.log {composed}.log Out
        mv Kept.log kept.log; mv {composed}.log {decomposed}.log; mv Out out"
    ));
    let held = || {
        let (id, store) = (sandbox.json("save")["id"].take(), sandbox.store());
        let list = format!("ls-tree -rz --name-only {}", id.as_str().unwrap());
        sandbox.sh(&format!("git --git-dir '{}' {list} | xargs -0", store.display()))
    };
    assert_eq!(held(), format!(".gitignore {decomposed}.tmp\n"));
    sandbox.sh("git config core.ignoreCase true; git config core.precomposeUnicode true");
    assert_eq!(held(), format!(".gitignore {decomposed}.log kept.log out/kept\n"));
}
