//! A session that is pinned to a second model, while the user's default is the rig's.

use std::fs;

use serde_json::json;

use super::rig::Rig;
use crate::{model::Server, sandbox::outcome};

/// How a session is pinned: by a file, by arguments, or both. `URL` stands for the second model.
struct Pin {
    agent: &'static str,
    file: Option<(&'static str, String)>,
    arguments: Vec<String>,
    is_followed: bool,
}

fn check(pin: Pin) {
    let mut rig = Rig::new(pin.agent, "");
    let pinned = Server::scripted(&rig.sandbox.project);
    let write = |path: &str, text: &str| {
        let path = rig.sandbox.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    if let Some((path, text)) = &pin.file {
        write(path, &text.replace("URL/", &format!("{}/", pinned.url)));
    }
    // The default also goes into the user's files, where it is hardest to overrule.
    if pin.agent == "claude" {
        let path = "../home/.claude/settings.json";
        let mut settings: serde_json::Value =
            serde_json::from_str(&rig.sandbox.read(path)).unwrap();
        settings["env"] = json!({"ANTHROPIC_BASE_URL": rig.model.url});
        write(path, &settings.to_string());
    } else if pin.agent == "gemini" {
        write("../home/.gemini/.env", &format!("GOOGLE_GEMINI_BASE_URL={}\n", rig.model.url));
        rig.sandbox.variables.retain(|(name, _)| *name != "GOOGLE_GEMINI_BASE_URL");
    }

    let mut command = rig.sandbox.command(pin.agent);
    command.args(match pin.agent {
        "codex" => &["exec", "T1"][..],
        "opencode" => &["run", "T1"],
        _ => &["-p", "T1"],
    });
    command
        .args(pin.arguments.iter().map(|word| word.replace("URL/", &format!("{}/", pinned.url))));
    outcome(&mut command, b"").expect(0);

    let rewind = rig.sandbox.run("rewind 1 --summarize -m KEEP-THIS --yes");
    let has_heard = |server: &Server, text: &str| {
        server.requests().iter().any(|request| request.body.to_string().contains(text))
    };
    if pin.is_followed {
        rewind.expect(0).says(&pinned.url);
    } else {
        rewind.expect(3).says("summary.url");
    }
    assert!(has_heard(&pinned, "T1"));
    assert_eq!(has_heard(&pinned, "KEEP-THIS"), pin.is_followed);
    assert!(!has_heard(&rig.model, "T1"));
}

fn by_file(agent: &'static str, path: &'static str, text: impl ToString) -> Pin {
    Pin { agent, file: Some((path, text.to_string())), arguments: Vec::new(), is_followed: true }
}

fn by_arguments(agent: &'static str, arguments: [&str; 2]) -> Pin {
    Pin { agent, file: None, arguments: arguments.map(String::from).to_vec(), is_followed: false }
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn claude() {
    let settings = json!({"env": {"ANTHROPIC_BASE_URL": "URL/"}}).to_string();
    check(by_file("claude", ".claude/settings.local.json", &settings));
    check(by_file("claude", ".claude/settings.json", &settings));
    check(by_arguments("claude", ["--settings", &settings]));
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn codex() {
    let profile = "model_provider = 'local'\n\
        model_providers.local = { name = 'local', base_url = 'URL/v1', wire_api = 'responses' }";
    let pin = by_file("codex", "../home/.codex/local.config.toml", profile);
    check(Pin { arguments: vec!["-p".into(), "local".into()], ..pin });
    check(by_arguments("codex", ["-c", "model_providers.scripted.base_url=URL/v1"]));
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn gemini() {
    check(by_file("gemini", ".env", "GOOGLE_GEMINI_BASE_URL=URL/\n"));
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn opencode() {
    let moved = json!({"provider": {"scripted": {"options": {"baseURL": "URL/v1"}}}});
    check(by_file("opencode", "opencode.json", moved));
    let local = json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "URL/v1"}, "models": {"m": {}}});
    let added =
        json!({"model": "local/m", "enabled_providers": ["local"], "provider": {"local": local}});
    check(by_file("opencode", "opencode.json", added));
}
