//! What only Windows has, or lacks.

use std::{
    fs::{self, File},
    os::windows::{fs::OpenOptionsExt, process::CommandExt},
    time::Duration,
};

use serde_json::{Value, json};

use crate::project::{Project, columns, output};

/// Opens a file as most editors do, so that others may read it, and neither write nor move it.
fn hold(project: &Project, path: &str) -> File {
    const FILE_SHARE_READ: u32 = 1;
    File::options().read(true).share_mode(FILE_SHARE_READ).open(project.root.join(path)).unwrap()
}

#[test]
fn paths_may_have_backslashes_and_any_case() {
    let project = Project::new(&[("Src/Main.c", "old"), ("b", "old")]);
    let whole = project.root.join(r"src\main.c").display().to_string().to_lowercase();
    project.turn(|| {
        output(project.backturn("turn step edit").arg(&whole), "", 0);
        project.write("Src/Main.c", "newer");
        project.write("b", "mine");
    });
    let files = project.json("log")["turns"][0]["files"].take();
    assert_eq!(columns(&files, "path by"), "Src/Main.c agent, b user");
    assert_eq!(project.ok(r"show 0 .\SRC\MAIN.C"), "old");
    output(project.backturn("revert 1 --yes").arg(&whole), "", 0);
    assert_eq!(project.listing(), "Src/Main.c=old b=mine");
}

#[test]
fn a_rename_of_just_the_case_goes_back() {
    let project = Project::new(&[("Src/a", "a"), ("README", "text")]);
    project.turn(|| {
        for (from, to) in [("Src", "x"), ("x", "src"), ("README", "x"), ("x", "readme")] {
            fs::rename(project.root.join(from), project.root.join(to)).unwrap();
        }
    });
    project.ok("undo --yes");
    assert_eq!(project.listing(), "README=text Src/a=a");
}

#[test]
fn files_with_reserved_names_go_back() {
    let project = Project::new(&[("a", "a")]);
    let verbatim = |name| project.root.canonicalize().unwrap().join(name);
    fs::write(verbatim("aux.c"), "old").unwrap();
    project.turn(|| {
        fs::remove_file(verbatim("aux.c")).unwrap();
        // This is what `> nul` leaves behind in Git Bash.
        fs::write(verbatim("nul"), "output").unwrap();
    });
    project.ok("undo --yes");
    assert_eq!(fs::read_to_string(verbatim("aux.c")).unwrap(), "old");
    assert_eq!(fs::read_dir(&project.root).unwrap().count(), 2);
}

#[test]
fn a_file_that_an_editor_holds_stays_and_the_rest_goes_back() {
    let project = Project::new(&[("held", "old"), ("other", "old")]);
    project.turn(|| ["held", "other"].iter().for_each(|path| project.write(path, "newer")));
    let editor = hold(&project, "held");
    assert_eq!(columns(&project.json("undo --yes")["skipped"], "path reason"), "held in-use");
    assert_eq!(project.listing(), "held=newer other=old");
    drop(editor);
    project.ok("undo --yes");
    assert_eq!(project.listing(), "held=old other=old");
}

#[test]
fn a_move_waits_for_a_scanner_to_let_go() {
    let project = Project::new(&[("scanned", "text")]);
    let (folder, scanner) =
        (backturn_sys::dir::Dir::open(&project.root).unwrap(), hold(&project, "scanned"));
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(20));
        drop(scanner);
    });
    folder.rename(b"scanned", &folder, b"moved").unwrap();
    assert_eq!(project.listing(), "moved=text");
}

#[test]
fn a_mapped_file_of_the_store_is_replaced_and_removed() {
    let project = Project::new(&[("pack", "old"), ("new", "newer"), ("gone", "gone")]);
    let [pack, new, gone] = ["pack", "new", "gone"].map(|name| project.root.join(name));
    let maps =
        [&pack, &gone].map(|path| backturn_sys::fs::map(&File::open(path).unwrap()).unwrap());
    backturn_sys::fs::replace(&new, &pack).unwrap();
    backturn_sys::fs::remove_file(&gone).unwrap();
    assert_eq!((project.read("pack"), gone.exists()), ("newer".into(), false));
    assert_eq!(&maps[0][..], b"old");
}

/// `git.index` was made on Linux, after `printf exit > run.sh; chmod +x run.sh; ln -s run.sh link`.
#[test]
fn the_modes_and_symlinks_that_git_remembers_are_carried_forward() {
    let project = Project::new(&[
        ("run.sh", "exit"),
        ("link", "run.sh"),
        (".git/HEAD", "ref: refs/heads/main\n"),
    ]);
    fs::write(project.root.join(".git/index"), include_bytes!("git.index")).unwrap();
    project.turn(|| project.write("run.sh", "exit 1"));
    project.turn(|| ["run.sh", "link"].iter().for_each(|path| project.remove(path)));
    assert!(!project.ok("diff 1").contains("old mode"));
    let patch = project.ok("diff 2");
    assert!(
        patch.contains("deleted file mode 100755") && patch.contains("deleted file mode 120000"),
        "{patch}"
    );
    project.ok("undo 2 --yes");
    assert_eq!(project.read("run.sh"), "exit");
    assert!(project.root.join("link").symlink_metadata().is_ok());
    assert_eq!(columns(&project.json("diff 0 now")["files"], "path"), "");
}

#[test]
fn each_agent_gets_a_hook_that_its_shell_can_run() {
    let mut project = Project::new(&[]);
    let program = project.home.join(r"Program Files\backturn.exe");
    fs::create_dir(program.parent().unwrap()).unwrap();
    fs::copy(&project.program, &program).unwrap();
    project.program = program.clone();
    project.ok("install claude codex gemini --yes");
    let handler = |file: &str, event: &str| {
        let mut settings: Value =
            serde_json::from_str(&project.read(&format!("../home/{file}"))).unwrap();
        settings["hooks"][event][0]["hooks"][0].take()
    };
    let event = |session| {
        json!({"hook_event_name": "UserPromptSubmit", "session_id": session, "prompt": session})
            .to_string()
    };

    let claude = handler(".claude/settings.json", "UserPromptSubmit");
    let arguments = claude["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    output(project.command(claude["command"].as_str().unwrap()).args(arguments), &event("one"), 0);
    let codex = handler(".codex/hooks.json", "UserPromptSubmit");
    let line = codex["command"].as_str().unwrap();
    output(project.command("cmd.exe").arg("/C").raw_arg(line), &event("two"), 0);
    assert_eq!(columns(&project.json("log --all")["turns"], "prompt"), "one, two");

    let gemini = handler(".gemini/extensions/backturn/hooks/hooks.json", "BeforeAgent");
    assert_eq!(gemini["command"], format!("& '{}' hook gemini; exit 0", program.display()));
}

#[test]
fn run_finds_a_batch_file_and_start_hands_over_plainly() {
    let project = Project::new(&[("tools/agent.cmd", "@echo made> made.txt\r\n@exit 7\r\n")]);
    let mut run = project.backturn("run -- agent");
    output(run.env("PATH", project.root.join("tools")), "", 7);
    assert_eq!(columns(&project.json("log")["turns"][0]["files"], "path"), "made.txt");
    let said = output(&mut project.backturn(r"start tools\agent"), "", 7);
    assert!(said.contains("/backturn") && said.contains("`backturn rewind`"), "{said}");
}
