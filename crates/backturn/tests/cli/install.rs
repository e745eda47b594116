//! `install`, `uninstall` and `doctor`.

use std::fs;

use serde_json::Value;

use crate::{
    pty::Terminal,
    sandbox::{Sandbox, columns, state_of},
};

const SETTINGS: &str = "../home/.claude/settings.json";
const ALL: &str = "claude codex gemini opencode";

fn with_settings(text: &str) -> Sandbox {
    let sandbox = Sandbox::new("mkdir ../home/.claude");
    fs::write(sandbox.project.join(SETTINGS), text).unwrap();
    sandbox
}

#[test]
fn it_asks_first_is_idempotent_and_leaves_no_trace() {
    for (flag, count) in [("", 9), ("--project", 8)] {
        let sandbox = Sandbox::in_git("");
        let states = || (state_of(&sandbox.beside("home"), true), sandbox.state());
        let before = states();
        sandbox.run(&format!("install {ALL} {flag}")).expect(3).says("hook claude").says("--yes");
        sandbox.run(&format!("install {ALL} {flag} --dry-run")).expect(0).says("\"PreToolUse\"");
        assert_eq!(states(), before);

        let said = sandbox
            .run(&format!("install {ALL} {flag} --yes"))
            .expect(0)
            .says("until you trust them");
        assert_eq!(said.out.matches("  create ").count(), count, "{}", said.out);
        let installed = states();
        assert_eq!(installed.0 == before.0, flag == "--project");
        assert_eq!(sandbox.json(&format!("install {ALL} {flag} --yes"))["applied"], false);
        assert_eq!(states(), installed);

        sandbox.ok(&format!("uninstall {flag} --yes"));
        assert_eq!(states(), before);
    }
}

#[test]
fn only_the_agents_that_are_there_are_set_up() {
    let mut sandbox = Sandbox::new("");
    sandbox.variables.push(("PATH", sandbox.beside("bin").display().to_string()));
    sandbox.run("install --yes").expect(1).says("found none");
    fs::create_dir(sandbox.beside("home/.gemini")).unwrap();
    fs::create_dir(sandbox.beside("elsewhere")).unwrap();
    sandbox.variables.push(("CODEX_HOME", sandbox.beside("elsewhere").display().to_string()));
    assert_eq!(columns(&sandbox.json("install --yes")["agents"], "agent"), "codex, gemini");
    assert!(sandbox.has("../elsewhere/hooks.json"));
}

#[test]
fn the_users_settings_comments_and_layout_stay() {
    let own = "{\n\t// mine\n\t\"model\": \"x\", /* é */\n\t\"hooks\": {\n\t\t\"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"say done\"}]}],\n\t},\n}";
    let variants = [
        own.to_owned(),
        own.replace('\n', "\r\n"),
        format!("\u{feff}{own}\n"),
        "{\"hooks\":{}}".into(),
        "{}".into(),
        String::new(),
    ];
    for text in variants {
        let sandbox = with_settings(&text);
        sandbox.ok("install claude --yes");
        let installed = sandbox.read(SETTINGS);
        let mut rest = installed.chars();
        assert!(text.chars().all(|c| rest.any(|other| other == c)), "only added to: {installed}");
        assert_eq!(installed.matches(" hook claude ").count(), 13);
        assert_eq!(
            text.contains('\r'),
            installed.matches('\n').count() == installed.matches("\r\n").count()
        );
        sandbox.ok("uninstall claude --yes");
        assert_eq!(sandbox.read(SETTINGS), text);
    }
}

#[test]
fn what_the_user_changes_after_the_install_outlasts_the_uninstall() {
    let sandbox = with_settings("{\n  \"model\": \"old\"\n}\n");
    sandbox.sh(&format!(
        "backturn install claude --yes; sed -i s/old/new/ {SETTINGS}; backturn uninstall --yes"
    ));
    assert_eq!(sandbox.read(SETTINGS), "{\n  \"model\": \"new\"\n}\n");
}

#[test]
fn a_linked_settings_file_stays_linked_and_keeps_its_mode() {
    let sandbox = Sandbox::new(&format!(
        "mkdir ../home/.claude; echo {{}} > real; chmod 640 real; ln -s $PWD/real {SETTINGS}"
    ));
    sandbox.ok("install claude --yes");
    assert!(sandbox.read("real").contains("hook claude"));
    assert_eq!(sandbox.sh(&format!("test -L {SETTINGS}; ls -l real | cut -c1-10")), "-rw-r-----\n");
}

#[test]
fn a_broken_file_is_refused_before_any_other_is_written() {
    for text in
        ["{\"a\": ", "{\"a\": 1 \"b\": 2}", "[]", "{\"hooks\": 7}", "{\"hooks\": {\"Stop\": {}}}"]
    {
        let sandbox = with_settings(text);
        sandbox
            .run("install gemini claude --yes")
            .expect(1)
            .says("settings.json")
            .says("Nothing was changed");
        assert!(sandbox.read(SETTINGS) == text && !sandbox.has("../home/.gemini"));
    }
}

#[test]
fn doctor_names_what_is_wrong_and_how_to_mend_it() {
    let sandbox = with_settings("{\"disableAllHooks\": true}");
    let report = || sandbox.run("--json doctor").json()["agents"][0].take();
    sandbox.run("doctor").expect(0).says("`backturn install claude` adds them");
    sandbox.ok("install claude --yes");
    sandbox.run("doctor").expect(1).says("disableAllHooks").says("not yet");

    sandbox.sh(&format!("sed -i 's/: true/: false/; s,/bin/backturn,/moved/backturn,' {SETTINGS}"));
    sandbox.run("doctor").expect(1).says("names another backturn").says("backturn install claude");
    sandbox.ok("install claude --yes");
    assert!(!sandbox.read(SETTINGS).contains("/moved/"));
    assert_eq!(report()["last_hook"], Value::Null);

    crate::hooks::Player::claude(&sandbox).prompt("1", "go");
    sandbox.run("doctor").expect(0);
    assert!(report()["last_hook"].is_string() && report()["last_checkpoint"].is_string());

    sandbox.ok("install gemini --project --yes");
    sandbox.run("doctor").expect(1).says("does not trust this folder");
}

#[test]
fn what_the_user_wrote_into_a_file_of_backturns_is_kept() {
    for command in ["install", "uninstall"] {
        let (sandbox, file) = (Sandbox::in_git(""), ".claude/commands/backturn.md");
        sandbox.sh(&format!("backturn install claude --project -y; echo mine >> {file}"));
        sandbox.run(&format!("{command} claude --project -y")).expect(0).says(".md.saved");
        assert!(sandbox.read(&format!("{file}.saved")).ends_with("mine\n"));
        assert_eq!(sandbox.has(file), command == "install");
    }
}

#[test]
fn hooks_run_no_launcher_and_survive_an_upgrade_that_moves_the_program() {
    let sandbox = Sandbox::new(
        r#"mkdir -p ../v1/node_modules; cp -L ../bin/backturn ../v1/node_modules; rm ../bin/backturn
        printf '#!/bin/sh\ntouch ~/launched; exec ~/../v*/node_modules/backturn "$@"\n' > ../bin/backturn
        chmod +x ../bin/backturn; backturn install claude --yes
        mv ../v1 ../v2; echo upgraded >> ../v2/node_modules/backturn; rm ~/launched"#,
    );
    let settings: serde_json::Value =
        serde_json::from_str(&sandbox.read("../home/.claude/settings.json")).unwrap();
    let command = settings["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"].as_str().unwrap();
    let event = r#"{"hook_event_name":"UserPromptSubmit","session_id":"s","prompt":"still here"}"#;
    sandbox.sh(&format!("echo '{event}' | {command}"));
    assert!(!sandbox.has("../home/launched"));
    assert_eq!(sandbox.json("log")["turns"][0]["prompt"], "still here");
    // That was the first run of the new program, so hooks now run it too.
    sandbox.sh("cmp ../v2/node_modules/backturn ../data/bin/backturn; backturn doctor");
    sandbox.sh("rm ../data/bin/backturn");
    sandbox.run("doctor").expect(1).says("the copy of backturn that hooks run, is gone");
}

#[test]
fn all_nine_agents_are_found_and_each_addition_takes_one_line() {
    let mut sandbox = Sandbox::new(
        "cd; mkdir -p .claude .codex .gemini .config/opencode .copilot .pi/agent .qwen .config/kilo .cursor",
    );
    sandbox.variables.push(("PATH", sandbox.beside("bin").display().to_string()));
    for command in ["log", "status", "sessions"] {
        sandbox.run(command).expect(0).says("`backturn install`");
    }
    let before = state_of(&sandbox.beside("home"), true);
    assert_eq!(
        columns(&sandbox.json("install --dry-run")["agents"], "agent"),
        "claude, codex, gemini, opencode, copilot, pi, qwen, kilo, cursor"
    );
    let plan = sandbox.run("install").expect(3).says("MCP server").out;
    assert!(plan.lines().count() < 45 && !plan.contains('{'), "{plan}");
    sandbox.ok("install --yes");
    sandbox.run("uninstall --yes").expect(0).says("alias kilo=");
    assert_eq!(state_of(&sandbox.beside("home"), true), before);
}

/// Puts a program on the `PATH` that only prints `version`.
pub fn pretend_version(sandbox: &Sandbox, agent: &str, version: &str) {
    let program = format!("../bin/{agent}");
    sandbox.sh(&format!("printf '#!/bin/sh\\necho {version}' > {program}; chmod +x {program}"));
}

#[test]
fn doctor_calls_the_pinned_versions_tested_and_no_later_one() {
    let manifest: Value = serde_json::from_str(include_str!("../../../../package.json")).unwrap();
    let sandbox = Sandbox::new("");
    for (agent, package) in [
        ("claude", "@anthropic-ai/claude-code"),
        ("codex", "@openai/codex"),
        ("gemini", "@google/gemini-cli"),
        ("opencode", "opencode-ai"),
        ("copilot", "@github/copilot"),
        ("pi", "@earendil-works/pi-coding-agent"),
        ("qwen", "@qwen-code/qwen-code"),
        ("kilo", "@kilocode/cli"),
    ] {
        let pinned = manifest["devDependencies"][package].as_str().unwrap();
        let (series, patch) = pinned.rsplit_once('.').unwrap();
        let next = format!("{series}.{}", patch.parse::<u32>().unwrap() + 1);
        for (version, is_tested) in [(pinned, true), (&next, false)] {
            pretend_version(&sandbox, agent, version);
            let reports = sandbox.json("doctor")["agents"].take();
            let report = reports.as_array().unwrap().iter().find(|it| it["agent"] == agent);
            assert_eq!(report.unwrap()["tested"], is_tested, "{agent} {version}");
        }
    }
    sandbox.run("install pi --yes").expect(0).says("newer than");
    sandbox.run("doctor").expect(0).says("the newest that this backturn is tested with");
}

#[test]
fn a_sandbox_that_hides_backturn_from_the_agent_is_named() {
    for (agent, variable) in [("gemini", "GEMINI_SANDBOX"), ("qwen", "QWEN_SANDBOX")] {
        let mut sandbox = Sandbox::new(&format!("backturn install {agent} --yes"));
        pretend_version(&sandbox, agent, "1.0.0");
        let started = Terminal::start(sandbox.backturn(&format!("start {agent} -s"))).expect(0);
        assert!(started.contains("--sandbox puts the agent in a sandbox"), "{started}");

        sandbox.sh(&format!(
            r#"echo '{{"tools": {{"sandbox": "docker"}}}}' > ~/.{agent}/settings.json"#
        ));
        sandbox.run("doctor").expect(1).says("`tools.sandbox`").says("backturn watch");
        sandbox.variables.push((variable, "false".to_owned()));
        sandbox.run("doctor").expect(0);
    }
}

#[test]
fn codex_still_trusts_the_users_hook_when_backturns_before_it_goes() {
    let sandbox = Sandbox::new("backturn install codex --yes");
    let file = sandbox.beside("home/.codex/hooks.json");
    let mut hooks: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let own = serde_json::json!({"hooks": [{"type": "command", "command": "say done"}]});
    hooks["hooks"]["Stop"].as_array_mut().unwrap().push(own);
    fs::write(&file, hooks.to_string()).unwrap();
    let entry = |group, hash| {
        format!("[hooks.state.\"{}:stop:{group}:0\"]\ntrusted_hash = \"{hash}\"\n", file.display())
    };
    let config = "../home/.codex/config.toml";
    let trusting = sandbox.read(config) + &entry(0, "backturn") + &entry(1, "mine");
    fs::write(sandbox.project.join(config), trusting).unwrap();

    sandbox.ok("uninstall codex --yes");
    assert_eq!(sandbox.read(config).trim(), entry(0, "mine").trim());
}
