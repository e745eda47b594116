//! Hosts that no test can run, played from payloads that follow their documentation.

use serde_json::{Value, json};

use crate::{
    hooks::Player,
    sandbox::{Sandbox, columns, outcome},
};

/// Sends one event of Cursor's to each of `hooks`, and returns their replies.
#[track_caller]
fn from_cursor(sandbox: &Sandbox, hooks: &[&str], event: &str, mut fields: Value) -> String {
    fields["hook_event_name"] = event.into();
    fields["conversation_id"] = "chat".into();
    fields["cursor_version"] = "3.20.0".into();
    fields["workspace_roots"] = json!([sandbox.project]);
    fields["cwd"] = "".into();
    fields["transcript_path"] = Value::Null;
    let payload = format!("\u{feff}{fields}");
    let reply = |hook: &&str| {
        // The user's hooks do not run in the project's folder.
        let mut command = sandbox.backturn(&format!("hook {hook}"));
        outcome(command.current_dir(sandbox.beside("home")), payload.as_bytes()).expect(0).out
    };
    hooks.iter().map(reply).collect()
}

#[test]
fn cursor_is_recorded_once_through_its_own_hooks_claudes_or_both() {
    for hooks in [&["cursor"][..], &["claude"], &["cursor", "claude"]] {
        let sandbox = Sandbox::in_git("echo doomed > doomed.txt");
        let fire = |event, fields| from_cursor(&sandbox, hooks, event, fields);
        let tool = |id: &str, name: &str, input: Value, script: &str| {
            let call = json!({
                "generation_id": id, "tool_use_id": id, "tool_name": name, "tool_input": input,
            });
            fire("preToolUse", call.clone());
            sandbox.sh(script);
            fire("postToolUse", call);
        };
        fire("sessionStart", json!({}));
        fire("beforeSubmitPrompt", json!({"generation_id": "g1", "prompt": "tidy up"}));
        tool("1", "Read", json!({"file_path": "doomed.txt"}), "");
        let path = sandbox.project.join("a.txt");
        tool("2", "Write", json!({"file_path": path}), "echo a > a.txt; echo mine > mine.txt");
        tool("3", "Shell", json!({"command": "rm doomed.txt"}), "rm doomed.txt");
        fire("stop", json!({"generation_id": "g1", "status": "completed"}));
        fire("beforeSubmitPrompt", json!({"generation_id": "g2", "prompt": "more"}));
        tool("4", "MCP:unknown", json!({}), "touch b.txt");
        fire("stop", json!({"generation_id": "g2", "status": "aborted"}));

        assert_eq!(columns(&sandbox.json("sessions")["sessions"], "agent turns"), "cursor 2");
        let turns = sandbox.json("log")["turns"].take();
        assert_eq!(columns(&turns, "prompt interrupted"), "tidy up false, more true");
        assert_eq!(columns(&turns[0]["steps"], "tool command"), "Write null, Shell rm doomed.txt");
        assert_eq!(columns(&turns[1]["files"], "path by"), "b.txt agent");

        sandbox.run("rewind 1 --both --yes").expect(3).says("--code");
        sandbox.ok("rewind 1 --code --yes");
        assert_eq!(sandbox.sh("ls"), "doomed.txt\nmine.txt\n", "{hooks:?}");
        let reply = fire("beforeSubmitPrompt", json!({"generation_id": "g3", "prompt": "again"}));
        let reply: Value = serde_json::from_str(&reply).unwrap();
        assert_eq!(reply["continue"], true);
        assert!(reply["additional_context"].as_str().unwrap().contains("doomed.txt"));
    }
}

#[test]
fn cursor_gets_hooks_in_its_own_format_beside_the_users() {
    let file = "../home/.cursor/hooks.json";
    let own = r#"{"version": 1, "hooks": {"stop": [{"command": "say done"}]}}"#;
    let sandbox = Sandbox::new(&format!("mkdir ../home/.cursor; echo '{own}' > {file}"));
    let said = sandbox.ok("install cursor --yes");
    assert!(!said.contains("alias"), "{said}");

    let settings: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
    assert_eq!(settings["hooks"]["stop"][0]["command"], "say done");
    let payload = json!({
        "hook_event_name": "beforeSubmitPrompt", "conversation_id": "chat", "prompt": "hello",
        "workspace_roots": [sandbox.project],
    });
    let command = settings["hooks"]["beforeSubmitPrompt"][0]["command"].as_str().unwrap();
    sandbox.sh(&format!("echo '{payload}' | {command}"));
    assert_eq!(sandbox.json("log")["turns"][0]["prompt"], "hello");

    sandbox.ok("uninstall --yes");
    assert_eq!(sandbox.read(file), format!("{own}\n"));
}

#[test]
fn vs_codes_agent_is_recorded_through_copilots_hooks_or_claudes() {
    for hook in ["copilot", "claude"] {
        let sandbox = Sandbox::in_git("echo one > a.txt; echo one > b.txt");
        let editor = Player { sandbox: &sandbox, agent: hook, session: "chat" };
        let fire = |event, mut fields: Value| {
            fields["timestamp"] = "2026-12-01T10:00:00.000Z".into();
            fields["transcript_path"] = json!(sandbox.beside("home/workspaceStorage/chat.jsonl"));
            editor.fire(event, fields)
        };
        let tool = |name: &str, input: Value, script: &str| {
            let call = json!({"tool_use_id": name, "tool_name": name, "tool_input": input});
            fire("PreToolUse", call.clone());
            sandbox.sh(script);
            fire("PostToolUse", call);
        };
        let file = |name| json!({"filePath": sandbox.project.join(name)});
        fire("SessionStart", json!({"source": "new"}));
        fire("UserPromptSubmit", json!({"prompt": "edit"}));
        tool("read_file", file("a.txt"), "");
        tool("create_file", file("new.txt"), "touch new.txt mine.txt");
        let replacements = json!({"replacements": [file("a.txt"), file("b.txt")]});
        tool("multi_replace_string_in_file", replacements, "echo two | tee a.txt b.txt");
        tool("run_in_terminal", json!({"command": "touch ran.txt"}), "touch ran.txt");
        fire("Stop", json!({}));

        assert_eq!(columns(&sandbox.json("sessions")["sessions"], "agent turns"), "copilot 1");
        assert_eq!(sandbox.json("log")["turns"][0]["steps"].as_array().unwrap().len(), 3);
        sandbox.run("rewind 1 --conversation --yes").expect(3).says("--code");
        sandbox.ok("undo --yes");
        assert_eq!(sandbox.sh("ls; cat a.txt b.txt"), "a.txt\nb.txt\nmine.txt\none\none\n");
    }
}

#[test]
fn a_tool_that_is_unknown_may_write_whatever_its_name_ends_in() {
    let sandbox = Sandbox::new("");
    let codex = Player { sandbox: &sandbox, agent: "codex", session: "s" };
    codex.prompt("1", "go");
    for tool in ["mcp__deploy__run_agent", "mcp__jobs__spawn_agent", "brand_new"] {
        let call = json!({"tool_use_id": tool, "tool_name": tool});
        codex.fire("PreToolUse", call.clone());
        sandbox.sh(&format!("touch {tool}"));
        codex.fire("PostToolUse", call);
    }
    codex.stop();
    assert_eq!(columns(&sandbox.json("log")["turns"][0]["files"], "by"), "agent, agent, agent");
}
