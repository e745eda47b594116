//! A real agent in a sandbox: a fresh home, a dummy key, no telemetry, and the scripted model.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::{
    model::Server,
    pty::Terminal,
    sandbox::{Sandbox, outcome},
};

const KEY: &str = "sk-ant-dummy-00000000000000000000";

pub struct Rig {
    pub sandbox: Sandbox,
    pub model: Server,
    pub agent: &'static str,
}

impl Rig {
    /// The agent, with backturn installed, in a git project that `setup` fills.
    pub fn new(agent: &'static str, setup: &str) -> Self {
        let rig = Self::without_hooks(agent, setup);
        rig.sandbox.ok(&format!("install {agent} --yes --trust"));
        rig
    }

    pub fn without_hooks(agent: &'static str, setup: &str) -> Self {
        let programs =
            std::env::var("BACKTURN_TEST_AGENTS").expect("run these with scripts/test-agents");
        Self::with_program(agent, &Path::new(&programs).join(agent), setup)
    }

    /// One of the older versions of Claude Code that `scripts/test-agents` installs, without hooks.
    pub fn old_claude(version: &str, setup: &str) -> Self {
        let folder = std::env::var("BACKTURN_TEST_OLD_AGENTS").expect("run scripts/test-agents");
        let program = Path::new(&folder).join(format!("claude-{version}/node_modules/.bin/claude"));
        Self::with_program("claude", &program, setup)
    }

    fn with_program(agent: &'static str, program: &Path, setup: &str) -> Self {
        let mut sandbox = Sandbox::in_git(setup);
        std::os::unix::fs::symlink(program, sandbox.beside("bin").join(agent)).unwrap();
        let model = Server::scripted(&sandbox.project);
        let (url, project) = (&model.url, sandbox.project.to_str().unwrap().to_owned());
        let api = format!("{url}/v1");
        let write = |path: &str, text: String| {
            let path = sandbox.beside("home").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let (switches, variables): (&[&str], Vec<(&str, &str)>) = match agent {
            "claude" => {
                let keys = json!({"approved": [&KEY[KEY.len() - 20..]], "rejected": []});
                write(".claude.json", json!({"hasCompletedOnboarding": true, "hasSeenAutoDefaultNudge": true, "theme": "dark", "customApiKeyResponses": keys, "projects": {&project: {"hasTrustDialogAccepted": true}}}).to_string());
                write(
                    ".claude/settings.json",
                    format!(
                        "{:#}\n",
                        json!({"permissions": {"allow": ["Bash", "Write", "Edit", "Read"], "defaultMode": "default"}})
                    ),
                );
                (
                    &[
                        "DISABLE_TELEMETRY",
                        "DISABLE_AUTOUPDATER",
                        "DISABLE_ERROR_REPORTING",
                        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
                    ],
                    vec![("ANTHROPIC_API_KEY", KEY), ("ANTHROPIC_BASE_URL", url)],
                )
            }
            "codex" => {
                write(
                    ".codex/config.toml",
                    include_str!("codex.toml").replace("URL", url).replace("PROJECT", &project),
                );
                (&[], vec![("SCRIPTED_KEY", KEY)])
            }
            "copilot" => (
                &[],
                vec![
                    ("COPILOT_OFFLINE", "true"),
                    ("COPILOT_AUTO_UPDATE", "false"),
                    ("COPILOT_ALLOW_ALL", "true"),
                    ("COPILOT_MODEL", "m"),
                    ("COPILOT_PROVIDER_API_KEY", KEY),
                    ("COPILOT_PROVIDER_BASE_URL", &api),
                    // It unpacks itself there, which takes seconds.
                    ("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")),
                ],
            ),
            "pi" => {
                let provider = json!({"baseUrl": api, "api": "openai-completions", "apiKey": KEY, "models": [{"id": "m"}]});
                write(
                    ".pi/agent/models.json",
                    json!({"providers": {"scripted": provider}}).to_string(),
                );
                let settings = json!({"defaultProvider": "scripted", "defaultModel": "m", "enableInstallTelemetry": false, "compaction": {"keepRecentTokens": 1}});
                write(".pi/agent/settings.json", settings.to_string());
                (&["PI_OFFLINE"], vec![("PI_TELEMETRY", "0")])
            }
            "qwen" => {
                let settings = json!({
                    "security": {"auth": {"selectedType": "openai"}}, "general": {"enableAutoUpdate": false},
                    "privacy": {"usageStatisticsEnabled": false}, "telemetry": {"enabled": false},
                    "memory": {"enableManagedAutoMemory": false, "enableManagedAutoDream": false},
                    "ui": {"enableFollowupSuggestions": false},
                });
                write(".qwen/settings.json", settings.to_string());
                (
                    &[],
                    vec![("OPENAI_API_KEY", KEY), ("OPENAI_BASE_URL", &api), ("OPENAI_MODEL", "m")],
                )
            }
            "gemini" => {
                write(".gemini/trustedFolders.json", json!({&project: "TRUST_FOLDER"}).to_string());
                let settings = json!({
                    "security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "gemini-2.5-flash"},
                    "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
                    "privacy": {"usageStatisticsEnabled": false}, "telemetry": {"enabled": false},
                });
                write(".gemini/settings.json", settings.to_string());
                (&[], vec![("GEMINI_API_KEY", KEY), ("GOOGLE_GEMINI_BASE_URL", url)])
            }
            _ => {
                let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": format!("{url}/v1"), "apiKey": KEY}, "models": {"m": {"limit": {"context": 200_000, "output": 8000}}}});
                let settings = json!({"model": "scripted/m", "enabled_providers": ["scripted"], "share": "disabled", "permission": "allow", "agent": {"title": {"disable": true}}, "provider": {"scripted": provider}});
                write(&format!(".config/{agent}/{agent}.json"), settings.to_string());
                let switches = &[
                    "OPENCODE_DISABLE_AUTOUPDATE",
                    "OPENCODE_DISABLE_MODELS_FETCH",
                    "OPENCODE_DISABLE_DEFAULT_PLUGINS",
                    "OPENCODE_DISABLE_LSP_DOWNLOAD",
                    "OPENCODE_DISABLE_CLAUDE_CODE",
                    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
                    "KILO_DISABLE_AUTOUPDATE",
                    "KILO_DISABLE_MODELS_FETCH",
                    "KILO_DISABLE_DEFAULT_PLUGINS",
                    "KILO_DISABLE_LSP_DOWNLOAD",
                    "KILO_DISABLE_SESSION_INGEST",
                    "KILO_DISABLE_SHARE",
                    "KILO_DISABLE_PRESENCE",
                    "KILO_DISABLE_CODEBASE_INDEXING",
                    "KILO_NO_DAEMON",
                ];
                // Without these two, it would fetch a package for plugins that backturn's does not need.
                write(&format!(".config/{agent}/node_modules/none"), String::new());
                let packages = json!({"@opencode-ai/plugin": "*", "@kilocode/plugin": "*"});
                write(
                    &format!(".config/{agent}/package-lock.json"),
                    json!({"packages": {"": {"dependencies": packages}}}).to_string(),
                );
                (switches, vec![("npm_config_registry", url), ("KILO_TELEMETRY_LEVEL", "off")])
            }
        };
        let compiled = concat!(env!("CARGO_TARGET_TMPDIR"), "/node");
        let common = [("SHELL", "/bin/bash"), ("PWD", &project), ("NODE_COMPILE_CACHE", compiled)];
        let variables = variables.into_iter().chain(common);
        sandbox.variables = switches
            .iter()
            .map(|name| (*name, "1"))
            .chain(variables)
            .map(|(name, value)| (name, value.to_owned()))
            .collect();
        Self { sandbox, model, agent }
    }

    /// The options with which the agent asks for no approval.
    pub fn options(&self) -> &'static [&'static str] {
        match self.agent {
            "gemini" => &["--approval-mode", "yolo"],
            "copilot" => &["--allow-all"],
            "qwen" => &["--yolo"],
            _ => &[],
        }
    }

    /// Sends one prompt without a terminal: in a new session, or by a rewind's `resume`.
    #[track_caller]
    pub fn prompt(&self, resume: &Value, prompt: &str) {
        let resume =
            resume.as_array().into_iter().flatten().skip(1).map(|word| word.as_str().unwrap());
        let mut command = self.sandbox.command(self.agent);
        match self.agent {
            "codex" => command.arg("exec").args(resume).arg(prompt),
            "opencode" | "kilo" => command.arg("run").args(resume),
            _ => command.args(self.options()).args(resume).args(["-p", prompt]),
        };
        let reads_stdin = matches!(self.agent, "opencode" | "kilo");
        outcome(&mut command, if reads_stdin { prompt.as_bytes() } else { b"" }).expect(0);
    }

    /// The command that resumes the newest session.
    pub fn newest(&self) -> Value {
        let word = match self.agent {
            "codex" => "resume",
            "opencode" | "kilo" | "pi" => "--session",
            _ => "--resume",
        };
        json!([self.agent, word, self.sandbox.json("sessions")["current"]])
    }

    /// Starts `command`, which runs the agent, and waits for its input box.
    pub fn open(&self, mut command: Command) -> Terminal {
        command.args(self.options());
        let mut terminal = Terminal::sized(command, 120, 40);
        let sign = match self.agent {
            "claude" => "❯",
            "copilot" => "? help",
            "codex" => "gpt-5.5",
            "gemini" | "qwen" => "Type your message",
            "pi" => "backturn.js",
            _ => "Ask anything",
        };
        terminal
            .wait_until(sign, |terminal| {
                terminal.screen().contents().to_lowercase().contains(&sign.to_lowercase())
            })
            .pause(1000);
        terminal
    }

    /// Types a line into the agent's box.
    #[track_caller]
    pub fn enter(&self, terminal: &mut Terminal, line: &str) {
        terminal.send(line).sees(line.split(' ').next_back().unwrap()).pause(600).send("\r");
    }

    /// Types a prompt, and waits until its turn is recorded whole.
    #[track_caller]
    pub fn converse(&self, terminal: &mut Terminal, prompt: &str) {
        self.enter(terminal, prompt);
        self.await_turn(terminal, prompt);
    }

    #[track_caller]
    pub fn await_turn(&self, terminal: &mut Terminal, prompt: &str) {
        let has_ended = |turn: &Value| {
            turn["prompt"].as_str().unwrap().trim() == prompt && turn["open"] == false
        };
        terminal.sees(&format!("DONE-{}", prompt.split(' ').next().unwrap()));
        terminal
            .wait_until("the end of the turn", |_| {
                self.sandbox.json("log --all")["turns"].as_array().unwrap().iter().any(has_ended)
            })
            .pause(500);
    }

    /// What the model was sent with the prompt `name`, in a word for each prompt, tool call, tool
    /// result, reply, summary and note.
    #[track_caller]
    pub fn heard(&self, name: &str) -> String {
        let word = |(role, text): (String, String)| {
            let text = text.trim_start_matches('"');
            let first = text.split_whitespace().next().unwrap_or_default().trim_end_matches('"');
            let is_prompt =
                first.strip_prefix('T').is_some_and(|number| number.parse::<u32>().is_ok());
            let signs = [
                (crate::model::SUMMARY, "summary"),
                ("COMPACTED", "compacted"),
                ("back to another state", "note"),
            ];
            let own = match &*role {
                "call" | "result" => return vec![role],
                "user" if is_prompt => Some(first),
                "assistant" => Some(first).filter(|first| first.starts_with("DONE-")),
                _ => None,
            };
            own.into_iter()
                .chain(signs.iter().filter(|(sign, _)| text.contains(sign)).map(|(_, word)| *word))
                .map(String::from)
                .collect()
        };
        self.model.heard_with(name).into_iter().flat_map(word).collect::<Vec<_>>().join(" ")
    }
}
