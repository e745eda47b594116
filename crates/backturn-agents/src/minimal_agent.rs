//! A made-up agent that only has hooks. It is the pattern for a new agent, and it proves that the
//! shared code assumes nothing of the real ones: none of its names is theirs.

use backturn_core::{Environment, UndoOptions, Workspace};
use serde_json::{Value, json};

use crate::{
    Agent, Place,
    agent::{AgentSpec, settings_folder},
    hook::{EventKind, EventSpec, Fields, HookSpec, Quirks, Replies, Target, Tools},
    install::{Fragment, InstallSpec, Invocation, Purpose},
    internal::HookExt,
    launch::Terminal,
};

static SPEC: AgentSpec = AgentSpec {
    name: "tiny",
    title: "Tiny Agent",
    session_variable: "TINY_CHAT",
    home,
    tested: None,
    hooks: HookSpec {
        events: &[
            EventSpec::new("asked", EventKind::Prompt),
            EventSpec::new("acting", EventKind::ToolStart),
            EventSpec::new("acted", EventKind::ToolEnd),
            EventSpec::new("answered", EventKind::TurnEnd),
        ],
        fields: Fields {
            event: &["/on"],
            session: &["/chat/id"],
            cwd: &["/folder", "/roots/0"],
            prompt: &["/question"],
            reply: &["/answer"],
            tool: &["/action/name"],
            tool_call: &["/action/id"],
            ..Fields::NONE
        },
        tools: Tools { readers: &["look*"], editors: &[("put", Target::Path("/action/file"))] },
        replies: Replies {
            block: |text| json!({"halt": text}),
            warning: |text| json!({"toast": text}),
            context: |_, text| json!({"whisper": text}),
        },
        quirks: Quirks::NONE,
    },
    install: InstallSpec::new(fragments),
    terminal: Terminal::PLAIN,
    conversations: None,
    summaries: None,
};

fn home() -> std::path::PathBuf {
    settings_folder("TINY_HOME", ".tiny")
}

fn fragments(place: &Place, backturn: &Invocation) -> Vec<Fragment> {
    let folder = match place {
        Place::User => home(),
        Place::Project(root) => root.join(".tiny"),
    };
    let events: Vec<&str> = SPEC.hooks.events.iter().map(|event| event.name).collect();
    let hooks = json!({"name": "backturn", "on": events, "run": backturn.hook_command});
    vec![Fragment::whole_file(folder.join("backturn.json"), hooks.to_string(), &[Purpose::Hooks])]
}

// The agent ends here, and its tests follow.

const TINY: Agent = Agent { spec: &SPEC };

#[test]
fn its_turns_are_recorded_and_undone_and_it_is_answered_in_its_own_format() {
    let home = tempfile::tempdir().unwrap();
    let project = tempfile::tempdir().unwrap();
    let env = Environment::isolated(&home);
    let fire = |mut payload: Value| {
        payload["chat"] = json!({"id": "chat-1"});
        payload["roots"] = json!([project.path()]);
        let hook = TINY.hear(payload.to_string().as_bytes()).unwrap().unwrap();
        let workspace = hook.open_workspace(&env, project.path(), None).unwrap();
        let workspace = workspace.for_agent(TINY.name(), None);
        hook.reply(&hook.record(&workspace).unwrap())
    };
    let edited = project.path().join("edited");
    let users_own = project.path().join("users-own");
    std::fs::write(&edited, "old").unwrap();

    let action = json!({"name": "put", "id": "1", "file": "edited"});
    assert_eq!(fire(json!({"on": "asked", "question": "renew it"})), None);
    fire(json!({"on": "acting", "action": action}));
    std::fs::write(&edited, "new").unwrap();
    std::fs::write(&users_own, "mine").unwrap();
    fire(json!({"on": "acted", "action": action}));
    fire(json!({"on": "answered", "answer": "renewed"}));

    let workspace = Workspace::open(&env, &project).unwrap();
    let messages = crate::messages(&workspace).unwrap();
    let texts: Vec<&str> = messages.iter().map(|message| message.text.as_str()).collect();
    assert_eq!(texts, ["renew it", "put edited", "renewed"]);
    let plan = workspace.plan_undo(1, UndoOptions::default()).unwrap();
    workspace.apply(&plan, false).unwrap();
    assert_eq!(std::fs::read_to_string(&edited).unwrap(), "old");
    assert_eq!(std::fs::read_to_string(&users_own).unwrap(), "mine");

    let reply = fire(json!({"on": "asked", "question": "and now?"})).unwrap();
    let reply: Value = serde_json::from_str(&reply).unwrap();
    assert!(reply["whisper"].as_str().unwrap().ends_with("- edited"), "{reply}");
}

#[test]
fn its_readers_and_unknown_events_are_ignored() {
    for (event, tool, is_recorded) in
        [("acting", "shell", true), ("acting", "look_up", false), ("PreToolUse", "shell", false)]
    {
        let payload = json!({"on": event, "chat": {"id": "1"}, "action": {"name": tool}});
        let hook = TINY.hear(payload.to_string().as_bytes()).unwrap();
        assert_eq!(hook.is_some(), is_recorded, "{payload}");
    }
}

#[test]
fn it_is_installed_and_uninstalled_without_a_trace() {
    let home = tempfile::tempdir().unwrap();
    let project = tempfile::tempdir().unwrap();
    let env = Environment::isolated(&home);
    let place = Place::Project(project.path().to_owned());
    for edit in TINY.plan_install(&env, &place).unwrap().edits {
        edit.apply().unwrap();
    }
    let hooks = std::fs::read_to_string(project.path().join(".tiny/backturn.json")).unwrap();
    assert!(hooks.contains("' hook tiny "), "{hooks}");
    for edit in TINY.plan_uninstall(&env, &place).unwrap().edits {
        edit.apply().unwrap();
    }
    assert_eq!(std::fs::read_dir(&project).unwrap().count(), 0);
}
