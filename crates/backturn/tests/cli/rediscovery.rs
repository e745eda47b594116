//! A store under `store.path` outlives the data folder, and serves only its own project.

use crate::sandbox::Sandbox;

/// A project with one turn, whose store is kept in `place`.
fn recorded_in(place: &str) -> Sandbox {
    let sandbox = Sandbox::new("mkdir sub; echo mine > a");
    sandbox.sh(&format!("backturn config set store.path {place}"));
    sandbox.turn("echo agent > a");
    sandbox
}

fn wipe_data_folder(sandbox: &Sandbox, place: &str) {
    sandbox.sh(&format!("rm -r ../data; backturn config set store.path {place}"));
}

#[test]
fn each_project_finds_its_own_store_from_a_subfolder_and_after_a_rename() {
    for place in [".backturn", "../stores", "$TMPDIR/stores"] {
        let sandbox = recorded_in(place);
        sandbox.sh("mkdir ../other; cd ../other; echo other > a; backturn run -- rm a");
        wipe_data_folder(&sandbox, place);
        sandbox.sh("cp -a . ../copy; mv ../other ../renamed");
        sandbox.run("-C ../copy undo -y").expect(1).says("nothing is recorded");
        sandbox.sh("backturn -C sub undo -y; backturn -C ../renamed undo -y; backturn check");
        assert_eq!(sandbox.sh("cat a ../renamed/a ../copy/a"), "mine\nother\nagent\n");
    }
}

#[test]
fn a_store_in_the_usual_place_is_found_without_the_setting() {
    let sandbox = recorded_in(".backturn");
    sandbox.sh("rm -r ../data; backturn undo -y");
    assert_eq!(sandbox.read("a"), "mine\n");
}

#[test]
fn a_store_that_came_with_a_copy_at_the_same_path_needs_the_user_s_word() {
    let sandbox = recorded_in(".backturn");
    wipe_data_folder(&sandbox, ".backturn");
    sandbox.sh("cd ..; cp -a project copy; rm -r project; mv copy project");
    sandbox.run("undo -y").expect(1).says("may be another project's");
    sandbox.sh("mkdir -p ../data/stores; ln -s $PWD/.backturn/* ../data/stores; backturn undo -y");
    assert_eq!(sandbox.read("a"), "mine\n");
}

#[test]
fn a_new_folder_at_the_same_path_gets_an_outside_store_only_with_the_same_files() {
    let sandbox = recorded_in("$TMPDIR/stores");
    wipe_data_folder(&sandbox, "$TMPDIR/stores");
    sandbox.sh("cd ..; mkdir new; rm -r project; mv new project; echo stranger > project/a");
    sandbox.run("restore 0 -y --force").expect(1).says("may be another project's");
    sandbox.sh("echo agent > a; backturn undo -y");
    assert_eq!(sandbox.read("a"), "mine\n");
}

#[test]
fn a_copy_at_the_old_path_does_not_take_the_store_of_a_renamed_project() {
    let sandbox = recorded_in("$TMPDIR/stores");
    wipe_data_folder(&sandbox, "$TMPDIR/stores");
    sandbox.sh("cd ..; mv project renamed; cp -a renamed project");
    sandbox.run("undo -y").expect(1).says("nothing is recorded");
    sandbox.ok("-C ../renamed undo -y");
    assert_eq!(sandbox.sh("cat a ../renamed/a"), "agent\nmine\n");
}
