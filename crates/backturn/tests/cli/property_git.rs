//! Random git commands as turns. After going back with `--git`, real git must say what it said then.

use fastrand::Rng;

use crate::{
    git_accidents::{look, project_with},
    sandbox::{Sandbox, State},
};

const TURNS: usize = 6;

/// `FILE` and `BRANCH` are filled in, `#` with any number and `%` with 0 or 1.
/// A command may fail, as a merge with a conflict does.
const COMMANDS: &[&str] = &[
    "echo # >> FILE",
    "echo # >> FILE; git add FILE",
    "echo # > FILE; git add -A; git commit -m #",
    "echo # >> FILE; git add -A; git commit --amend -m #",
    "git rm -f FILE",
    "git mv FILE moved#",
    "echo # > new; git add --intent-to-add new",
    "git reset",
    "git reset --soft HEAD~",
    "git reset --hard HEAD~",
    "git reset --hard BRANCH",
    "git switch -c BRANCH",
    "git switch BRANCH",
    "git switch --detach BRANCH",
    "git branch -D BRANCH",
    "git branch -M BRANCH",
    "git tag -fam # tag%",
    "git tag | head -1 | xargs git tag -d",
    "echo # >> FILE; git stash -u -m #",
    "git stash pop",
    "git stash drop 1",
    "git stash clear",
    "git merge --no-edit BRANCH",
    "git merge --abort",
    "git rebase BRANCH",
    "git rebase --abort",
    "git cherry-pick BRANCH",
    "git revert --no-edit HEAD",
    "git config test.key% #",
    "git pack-refs --all",
    "git gc --prune=now",
];

fn random_script(rng: &mut Rng) -> String {
    let mut script = String::new();
    for _ in 0..rng.usize(1..5) {
        let command = COMMANDS[rng.usize(..COMMANDS.len())]
            .replace("FILE", ["a", "b", "c"][rng.usize(..3)])
            .replace("BRANCH", ["main", "spike", "fix", "fix/deep"][rng.usize(..4)])
            .replace('#', &rng.u16(..).to_string())
            .replace('%', &rng.u8(..2).to_string());
        script += &format!("({command}) >/dev/null 2>&1 || true\n");
    }
    // Every turn changes a file, so that each undo takes back just one.
    script + "echo turn >> turns"
}

fn moment(sandbox: &Sandbox) -> (String, State) {
    (look(sandbox), sandbox.state())
}

#[test]
fn going_back_with_git_gives_what_real_git_had() {
    let seeds = std::env::var("BACKTURN_TEST_SEEDS").map_or(6, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        let sandbox = project_with("");
        sandbox.sh("touch turns; echo turns > .git/info/exclude; backturn config set capture.include turns");
        let mut moments = vec![moment(&sandbox)];
        let mut story = format!("seed {seed}\n");
        for _ in 0..TURNS {
            let script = random_script(&mut rng);
            sandbox.turn(&script);
            moments.push(moment(&sandbox));
            story += &format!("{script}\n\n");
        }
        let is_at = |turn: usize, how: &str| {
            assert_eq!(moment(&sandbox), moments[turn], "{how}, to turn {turn} of {story}");
        };

        for turn in (0..TURNS).rev() {
            sandbox.ok("undo --git -y");
            is_at(turn, "undo");
        }
        for turn in 1..=TURNS {
            sandbox.ok("redo -y");
            is_at(turn, "redo");
        }
        let count = rng.usize(2..=TURNS);
        sandbox.ok(&format!("undo {count} --git -y"));
        is_at(TURNS - count, "a long undo");
        for _ in 0..2 {
            let turn = rng.usize(..=TURNS);
            sandbox.turn_in("--session wrecker", "rm -rf .git");
            sandbox.ok(&format!("--session s1 restore {turn} --git -y"));
            is_at(turn, "restore");
        }
    }
}
