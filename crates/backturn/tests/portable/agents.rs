//! Installing hooks, and playing a recorded session through them.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::project::{Project, columns, output};

/// Puts the project's and the home's paths into a recording, as this system spells them.
fn localized(project: &Project, recording: &str) -> String {
    let in_json = |path: &Path| {
        let quoted = json!(path.join("")).to_string();
        quoted.trim_matches('"').to_owned()
    };
    let (root, home) = (in_json(&project.root), in_json(&project.home));
    recording.replace("/PROJECT/", &root).replace("/PROJECT", &root).replace("/HOME/", &home)
}

fn fire(project: &Project, event: &str, mut fields: Value) -> String {
    fields["hook_event_name"] = event.into();
    fields["session_id"] = "s".into();
    fields["cwd"] = json!(project.root);
    output(&mut project.backturn("hook claude"), &fields.to_string(), 0)
}

#[test]
fn a_recorded_session_of_claude_code_is_logged_and_rewound() {
    let project = Project::new(&[]);
    let rename = || fs::rename(project.root.join("from.txt"), project.root.join("to.txt")).unwrap();
    let effects: [&dyn Fn(); 5] = [
        &|| project.write("a.txt", "one\n"),
        &|| project.write("doomed.txt", "doomed\n"),
        &|| project.write("from.txt", "moved\n"),
        &|| project.write("a.txt", "two\n"),
        &|| {
            project.remove("doomed.txt");
            rename();
        },
    ];
    let mut effects = effects.iter();
    let transcript = localized(&project, include_str!("../recorded/claude-transcript.jsonl"));
    for line in localized(&project, include_str!("../recorded/claude-hooks.jsonl")).lines() {
        let payload: Value = serde_json::from_str(line).unwrap();
        project.write(payload["transcript_path"].as_str().unwrap(), &transcript);
        assert_eq!(output(&mut project.backturn("hook claude"), line, 0), "");
        if payload["hook_event_name"] == "PreToolUse" {
            effects.next().unwrap()();
        }
    }
    let turns = project.json("log")["turns"].take();
    assert_eq!(columns(&turns, "turn open"), "1 false, 2 false, 3 false");
    assert_eq!(
        columns(&turns[0]["files"], "path by"),
        "a.txt agent, doomed.txt agent, from.txt agent"
    );

    let rewound = project.json("rewind 2 --both --yes");
    assert_eq!(project.listing(), "a.txt=one\n doomed.txt=doomed\n from.txt=moved\n");
    let fork = format!("{}.jsonl", rewound["session"].as_str().unwrap());
    let fork =
        fs::read_to_string(project.home.join(".claude/projects/-project").join(fork)).unwrap();
    // Its title quotes the prompt that it was rewound to.
    let messages: String = fork.lines().filter(|line| !line.contains("Rewound to")).collect();
    assert!(messages.contains("[[t1]]") && !messages.contains("[[t2]]"));
}

#[test]
fn an_edit_outside_the_project_and_a_deleted_large_file_go_back() {
    let project =
        Project::new(&[("../sibling/notes", "old"), ("data/large.bin", &"x".repeat(5000))]);
    output(project.backturn("config set capture.max_file_size").arg("1 KiB"), "", 0);
    let outside = project.root.with_file_name("sibling").join("notes");
    let deletion = if cfg!(windows) { r"Remove-Item data\large.bin" } else { "rm data/large.bin" };
    let calls: [(&str, Value, &dyn Fn()); 2] = [
        ("Write", json!({"file_path": outside}), &|| project.write("../sibling/notes", "newer")),
        ("Bash", json!({"command": deletion}), &|| project.remove("data/large.bin")),
    ];
    fire(&project, "UserPromptSubmit", json!({"prompt": "tidy up"}));
    for (tool, input, effect) in calls {
        let call = json!({"tool_name": tool, "tool_use_id": tool, "tool_input": input});
        fire(&project, "PreToolUse", call.clone());
        effect();
        fire(&project, "PostToolUse", call);
    }
    fire(&project, "Stop", json!({}));
    let answer = fire(&project, "UserPromptSubmit", json!({"prompt": "/backturn undo --yes"}));
    assert!(answer.contains("Done."), "{answer}");
    assert_eq!(project.read("../sibling/notes"), "old");
    assert_eq!(project.read("data/large.bin").len(), 5000);
}

#[test]
fn install_is_repeatable_and_uninstall_leaves_the_settings_as_they_were() {
    let settings = "{\r\n  \"theme\": \"dark\"\r\n}\r\n";
    let project = Project::new(&[("../home/.claude/settings.json", settings)]);
    project.ok("install claude codex gemini opencode --yes");
    assert!(project.read("../home/.claude/settings.json").contains("UserPromptSubmit"));
    assert_eq!(project.json("install claude codex gemini opencode --yes")["applied"], false);
    project.ok("uninstall --yes");
    assert_eq!(project.read("../home/.claude/settings.json"), settings);
    assert!(!project.home.join(".codex/hooks.json").exists());
}
