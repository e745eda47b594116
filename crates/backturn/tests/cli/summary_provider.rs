//! A summary goes to the provider that the session used, or nowhere.
//!
//! The agents here are scripts that write down how they were started. The same is tried with the
//! real ones in `real_agents/pinned_provider.rs`.

use std::fs;

use serde_json::{Value, json};

use crate::{
    rewind::replay,
    sandbox::{Sandbox, outcome},
};

const LOCAL: &str = "http://127.0.0.1:1";
const OTHER: &str = "http://127.0.0.1:2";

const AGENT: &str = r#"#!/bin/sh
case $1 in
app-server) exit 1 ;;
export) exec cat ~/"$2" ;;
import) id=$(grep -o 'ses_[0-9A-Za-z]*' "$2" | tail -n 1); cp "$2" ~/"$id"; exec echo "Imported $id" ;;
esac
{ echo "$*"; env; for word; do case $word in *.json) cat "$word" ;; esac; done; } > ~/started
echo '{"result": "gist", "response": "gist"}'
"#;

struct Session {
    sandbox: Sandbox,
    agent: &'static str,
}

impl Session {
    fn new(agent: &'static str) -> Self {
        let (sandbox, _) = replay(agent);
        fs::write(sandbox.beside("bin").join(agent), AGENT).unwrap();
        sandbox.sh("chmod +x ../bin/[cgo]*; backturn config unset summary.command");
        Self { sandbox, agent }
    }

    fn write(&self, path: &str, text: impl ToString) {
        let path = self.sandbox.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.to_string()).unwrap();
    }

    /// Reports another prompt, from an agent's process with these variables and arguments.
    fn prompt(&self, variables: &[(&str, &str)], arguments: &[&str]) {
        let recorded =
            format!("{}/tests/recorded/{}-hooks.jsonl", env!("CARGO_MANIFEST_DIR"), self.agent);
        let hooks = fs::read_to_string(recorded)
            .unwrap()
            .replace("/PROJECT", self.sandbox.project.to_str().unwrap())
            .replace("/HOME", self.sandbox.beside("home").to_str().unwrap());
        let is_prompt =
            |line: &&str| line.contains("UserPromptSubmit") || line.contains("BeforeAgent");
        let script = format!("../running/{}", self.agent);
        self.write(&script, format!("backturn hook {} --pid $$; true", self.agent));
        let mut command = self.sandbox.command("sh");
        command.arg(script).args(arguments).envs(variables.iter().copied());
        outcome(&mut command, hooks.lines().rfind(is_prompt).unwrap().as_bytes()).expect(0);
    }

    /// Checks that the plan names `destination` before anything is sent, and returns how the agent
    /// is then started.
    #[track_caller]
    fn summarize(&self, destination: &str) -> String {
        self.sandbox.sh("rm -f ~/started");
        self.sandbox.run("rewind 2 --summarize --dry-run").expect(0).says(destination);
        let plan = self.sandbox.json("rewind 2 --summarize --dry-run");
        assert!(plan["summary_destination"].as_str().unwrap().contains(destination), "{plan}");
        assert!(!self.sandbox.has("../home/started"));
        self.sandbox.ok("rewind 2 --summarize --yes");
        self.sandbox.read("../home/started")
    }

    #[track_caller]
    fn assert_refused(&self, cause: &str) {
        self.sandbox.run("rewind 2 --summarize --yes").expect(3).says(cause).says("summary.url");
        assert!(!self.sandbox.has("../home/started"));
    }
}

#[track_caller]
fn assert_has(started: &str, parts: &[&str]) {
    for part in parts {
        assert!(started.contains(part), "no {part} in {started}");
    }
}

#[test]
fn claude_follows_the_projects_settings_and_no_secret_is_kept_or_shown() {
    let mut session = Session::new("claude");
    let url = "http://me:url-secret@127.0.0.1:1/path-secret";
    session.write("../home/.claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": OTHER}}));
    let variables = json!({"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "token-secret"});
    session.write(".claude/settings.local.json", json!({"env": variables}));
    session.prompt(&[("ANTHROPIC_BASE_URL", url), ("ANTHROPIC_AUTH_TOKEN", "token-secret")], &[]);
    assert!(!session.sandbox.sh("cat ../data/providers/*").contains("secret"));

    session.sandbox.variables.push(("ANTHROPIC_API_KEY", "key-for-another".into()));
    let started = session.summarize(&format!("{LOCAL} (model claude-opus-5-6)"));
    assert_has(&started, &[&format!("\"ANTHROPIC_BASE_URL\":\"{url}\""), "TOKEN=token-secret"]);
    assert!(!started.contains("key-for-another") && !started.contains(OTHER), "{started}");
    assert!(!started.lines().next().unwrap().contains("secret"), "{started}");
    assert_eq!(session.sandbox.sh("ls -A ../data/summaries"), "");

    // The fork has had no prompt of its own yet.
    session.sandbox.run("rewind 1 --summarize --dry-run").expect(0).says(LOCAL);
}

#[test]
fn a_variable_of_the_agents_process_must_be_found_again() {
    for (agent, variable) in
        [("claude", "ANTHROPIC_BASE_URL"), ("gemini", "GOOGLE_GEMINI_BASE_URL")]
    {
        let mut session = Session::new(agent);
        session.prompt(&[(variable, LOCAL)], &[]);
        session.assert_refused(variable);
        session.sandbox.variables = vec![(variable, OTHER.into())];
        session.assert_refused(variable);
        session.sandbox.variables = vec![(variable, LOCAL.into())];
        assert_has(&session.summarize(LOCAL), &[&format!("{variable}={LOCAL}\n")]);
    }
}

#[test]
fn a_provider_that_only_this_shell_or_a_later_edit_names_is_not_used() {
    let mut session = Session::new("claude");
    session.write(".claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": OTHER}}));
    session.sandbox.variables.push(("ANTHROPIC_BASE_URL", OTHER.into()));
    session.sandbox.variables.push(("CLAUDE_CODE_USE_BEDROCK", "1".into()));
    let started = session.summarize("the provider of its login");
    assert_has(&started, &["ANTHROPIC_BASE_URL=\n", "CLAUDE_CODE_USE_BEDROCK=\n"]);
}

#[test]
fn settings_that_the_hook_does_not_confirm_are_no_ground_to_send_anything() {
    let session = Session::new("claude");
    session.write(".claude/settings.local.json", json!({"env": {"ANTHROPIC_BASE_URL": LOCAL}}));
    session.prompt(&[], &[]);
    session.assert_refused("disagree on ANTHROPIC_BASE_URL");

    let session = Session::new("gemini");
    session.write(".env", format!("NOTE=it's\nexport GOOGLE_GEMINI_BASE_URL=\"{LOCAL}\"\n"));
    session.prompt(&[], &[]);
    session.assert_refused("not for its hooks");
}

#[test]
fn an_unknown_provider_is_refused_until_the_user_names_one() {
    let session = Session::new("claude");
    session.prompt(&[("CLAUDE_CONFIG_DIR", session.sandbox.beside("tmp").to_str().unwrap())], &[]);
    session.assert_refused("another settings folder");
    session.sandbox.sh("for file in ../data/providers/*; do echo damaged > $file; done");
    session.assert_refused("no hook has noted");

    session.sandbox.ok("config set summary.model m");
    session.assert_refused("no hook has noted");
    session.sandbox.ok(&format!("config set summary.url {OTHER}/v1"));
    session.sandbox.run("rewind 2 --summarize --dry-run").expect(0).says(OTHER);
}

#[test]
fn gemini_follows_the_projects_dotenv_but_not_its_way_of_signing_in() {
    let session = Session::new("gemini");
    session.write(".gemini/.env", format!("GOOGLE_GEMINI_BASE_URL={LOCAL}\n"));
    session.write(
        ".gemini/settings.json",
        json!({"security": {"auth": {"selectedType": "vertex-ai"}}}),
    );
    session.prompt(&[("GOOGLE_GEMINI_BASE_URL", LOCAL)], &[]);
    session.assert_refused("selectedType");

    session.sandbox.sh("mv .gemini/settings.json ~/.gemini");
    let started = session.summarize(LOCAL);
    assert_has(&started, &[&format!("GEMINI_BASE_URL={LOCAL}\n"), "--model gemini-2.5-flash"]);
}

fn codex_config(url: &str) -> String {
    format!("model_provider = 'mock'\n[model_providers.mock]\nbase_url = '{url}/v1'\n")
}

#[test]
fn codex_follows_its_profile_and_refuses_what_only_its_command_line_knew() {
    // The rollout names `mock`, which no settings choose.
    let session = Session::new("codex");
    session.assert_refused("began with `mock`");

    session.write("../home/.codex/config.toml", codex_config(OTHER));
    session.prompt(&[], &["-c", &format!("model_providers.mock.base_url={LOCAL}/v1")]);
    session.assert_refused("another address");

    session.write("../home/.codex/local.config.toml", codex_config(LOCAL));
    session.prompt(&[], &["app-server"]);
    session.assert_refused("a profile changes the address");

    session.prompt(&[], &["exec", "-p", "local"]);
    let started = session.summarize(&format!("`mock` at {LOCAL}"));
    assert_has(&started, &["--profile=local", "model_provider=\"mock\"", "--model gpt-5.5"]);
}

fn opencode_config(url: &str) -> Value {
    json!({"provider": {"mock": {"options": {"baseURL": url}}}})
}

#[test]
fn opencode_is_handed_the_projects_definition_as_the_session_had_it() {
    let session = Session::new("opencode");
    session.write("../home/.config/opencode/opencode.json", opencode_config(OTHER));
    session.write("opencode.json", opencode_config(LOCAL));
    session.prompt(&[], &[]);
    session.sandbox.sh("mv opencode.json aside");
    session.assert_refused("not defined here as it was");

    session.sandbox.sh("mv aside opencode.json");
    let started = session.summarize(&format!("`mock` at {LOCAL}"));
    assert_has(&started, &["--model mock/m", &format!("\"baseURL\":\"{LOCAL}\"")]);
}

#[test]
fn settings_that_change_under_a_running_agent_leave_its_provider_unknown() {
    let session = Session::new("opencode");
    session.write("opencode.json", opencode_config(LOCAL));
    let prompt = json!({
        "hook_event_name": "UserPromptSubmit",
        "session_id": session.sandbox.json("sessions")["current"],
        "prompt": "more",
    });
    let hook = || session.sandbox.backturn(&format!("hook opencode --pid {}", std::process::id()));
    outcome(&mut hook(), prompt.to_string().as_bytes()).expect(0);
    session.sandbox.run("rewind 2 --summarize --dry-run").expect(0).says(LOCAL);
    session.write("opencode.json", opencode_config(OTHER));
    for _ in 0..2 {
        outcome(&mut hook(), prompt.to_string().as_bytes()).expect(0);
        session.assert_refused("not defined here as it was");
    }
}
