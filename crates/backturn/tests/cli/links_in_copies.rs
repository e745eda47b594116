//! No symlink in a fork or a bisect's copy leads into the original.

use std::fs;

use crate::sandbox::Sandbox;

const SETUP: &str = r#"
printf 'out\ndeps\nlinked\n' > .gitignore; mkdir out deps sub ../shared ../shared/deep ../plain
echo mine > out/data; echo plain > ../plain/file; echo library > ../shared/deep/library
ln -s project ../alias; ln -s alias/out ../hop
ln -s ../project/out relative; ln -s "$PWD/out" absolute; ln -s "$PWD/../alias/out" aliased
ln -s ../hop chained; ln -s ../../alias/out sub/deeper; ln -s ../out sub/inner
ln -s . self; ln -s self/../project/out climbing; ln -s .. up
ln -s ../project/out/new dangling; ln -s ../plain outside; ln -s ../loop ../loop; ln -s ../loop loop
ln -s ../../project/out deps/package; ln -s "$PWD/../shared" linked
ln -s ../../alias/out ../shared/deep/package; ln -s .. ../shared/deep/cycle
"#;

/// Fails unless each way leads to the copy's own `out`, and the outside is still reached.
const WRITE_THROUGH_ALL: &str = "set -e; : > out/data
for way in relative absolute aliased chained sub/deeper sub/inner climbing up/project/out up/hop \
    deps/package linked/deep/package linked/deep/cycle/deep/package; do
  echo $way >> $way/data; tail -1 out/data | grep -qx $way
done
echo new > dangling; grep -q new out/new; grep -q plain outside/file; grep -q library linked/deep/library";

#[test]
fn a_fork_writes_only_to_itself_wherever_it_lies() {
    let sandbox = Sandbox::in_git(SETUP);
    let before = sandbox.state();
    for dir in ["../try", "../far/down/try"] {
        sandbox.ok(&format!("fork now {dir} -- sh -c '{WRITE_THROUGH_ALL}'"));
        assert_eq!(sandbox.state(), before);
    }
    for kept in ["sub/inner", "self", "outside"] {
        let target = |root: &str| fs::read_link(sandbox.beside(root).join(kept)).unwrap();
        assert_eq!(target("try"), target("project"));
    }
}

#[test]
fn a_bisect_writes_only_to_its_copy_wherever_the_store_lies() {
    for setting in ["true", "backturn config set store.path .backturn"] {
        let sandbox = Sandbox::in_git(SETUP);
        sandbox.sh(setting);
        sandbox.turn("touch bad");
        let found = sandbox.json(&format!("bisect -- sh -c '{WRITE_THROUGH_ALL}; test ! -e bad'"));
        assert_eq!(found["turn"], 1);
        assert_eq!(sandbox.sh("ls out; cat out/data; ls ../data/mirrors"), "data\nmine\n");
    }
}

#[test]
fn a_link_is_followed_as_the_checkpoint_has_it_and_not_as_it_is_now() {
    let sandbox = Sandbox::new(
        "echo mine > a; ln -s . step; ln -s step/../project/a link; backturn save
         rm step; mkdir step",
    );
    sandbox.ok("fork 0 ../try -- sh -c 'echo fork > link'");
    assert_eq!(sandbox.sh("cat a ../try/a"), "mine\nfork\n");
}

#[test]
fn an_adoption_changes_only_the_links_that_the_fork_changed() {
    let sandbox = Sandbox::in_git(SETUP);
    let before = sandbox.state();
    sandbox.sh("backturn fork now ../try -- touch new; backturn adopt ../try -y; rm new");
    assert_eq!(sandbox.state(), before);

    sandbox
        .sh("cd ../try; rm aliased; mv relative moved; ln -sfn sub chained; ln -s $PWD/sub added");
    sandbox.ok("adopt ../try -y");
    assert!(!sandbox.has("aliased") && !sandbox.has("relative"));
    let root = sandbox.project.display();
    assert_eq!(
        sandbox.sh("readlink chained climbing; realpath moved added"),
        format!("sub\nself/../project/out\n{root}/out\n{root}/sub\n")
    );
}
