//! Codex: hooks in `hooks.json`, each of which the user must trust, and a rollout per session.

mod app_server;
mod config;
mod hooks;
mod no_tools;
mod provider;
mod rollout;
mod trust;

use std::path::{Path, PathBuf};

use backturn_sys::path::RealPath;

use crate::{
    agent::{AgentSpec, settings_folder},
    command_line::Syntax,
    install::{Concern, Fragment, InstallSpec, Invocation, Place, Purpose, TimeoutUnit},
    launch::{self, OwnProcess, PlanMode, Terminal},
    version::{Tested, Version},
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "codex",
    title: "Codex",
    session_variable: "CODEX_THREAD_ID",
    home,
    tested: Some(Tested::only(Version(0, 177, 3))),
    hooks: hooks::HOOKS,
    install: InstallSpec {
        concerns,
        last_step: |_| Some(LAST_STEP),
        trust: Some(app_server::trust),
        ..InstallSpec::new(fragments)
    },
    terminal: Terminal {
        resume: Some("resume"),
        syntax: SYNTAX,
        own_process: Some(OwnProcess { flag: "--no-daemon", conflicts: "--remote --cloud --env" }),
        ready: "›",
        switch: launch::resume_command,
        plan_mode: PlanMode::by_command("Plan mode (shift+tab"),
        ..Terminal::PLAIN
    },
    conversations: Some(&rollout::Rollouts),
    summaries: Some(&provider::CodexSummaries),
};

const SYNTAX: Syntax = Syntax {
    valued: "-c --config --enable --disable --remote --remote-auth-token-env --env -m --model \
        --local-provider -p --profile -s --sandbox -C --cd --add-dir -a --ask-for-approval -o \
        --output-last-message --output-schema --color",
    lists: "-i --image",
    without_conversation: "-V exec e review login logout mcp plugin app app-server remote-control \
        completion update doctor sandbox debug queue archive delete migrate-rollouts \
        migrate-nfs-db unarchive exec-server features help",
    resuming_subcommands: "resume fork",
    once_only: "--last --all --include-non-interactive -i --image --worktree",
    folder_options: "-C --cd",
    ..Syntax::NONE
};

const LAST_STEP: &str = "Codex skips hooks until you trust them: start `codex` and accept them in \
    its review, or run `backturn install codex --trust`.";
const REVIEW_HOOKS: &str = "Start `codex` and accept backturn's hooks in its review, or run \
    `backturn install codex --trust`.";

fn home() -> PathBuf {
    settings_folder("CODEX_HOME", ".codex")
}

fn fragments(place: &Place, backturn: &Invocation) -> Vec<Fragment> {
    let (hooks_dir, config_dir) = match place {
        Place::User => (home(), home()),
        Place::Project(root) => (
            root_checkout(root).unwrap_or_else(|| root.clone()).join(".codex"),
            root.join(".codex"),
        ),
    };
    let hooks_file = hooks_dir.join("hooks.json");
    let program = backturn.program.clone();
    vec![
        Fragment::hooks(hooks_file.clone(), backturn, SPEC.hooks.events, TimeoutUnit::Seconds),
        Fragment::in_shared_file(
            config_dir.join("config.toml"),
            &[Purpose::McpServer],
            move |text, wanted| config::with_mcp_server(text, wanted.then_some(&program)),
        ),
        // Only Codex itself adds these entries.
        Fragment::in_shared_file(
            home().join("config.toml"),
            &[Purpose::Trust],
            move |text, wanted| {
                if wanted {
                    Ok(text.map(String::from))
                } else {
                    trust::without_own_hooks(text, &hooks_file)
                }
            },
        ),
    ]
}

/// The checkout that the linked worktree at `root` belongs to. Codex reads a worktree's hooks there.
fn root_checkout(root: &Path) -> Option<PathBuf> {
    let link = std::fs::read_to_string(root.join(".git")).ok()?;
    let git_dir = root.join(link.strip_prefix("gitdir:")?.trim()).real_path().ok()?;
    let worktrees = git_dir.parent().filter(|dir| dir.ends_with(".git/worktrees"))?;
    Some(worktrees.parent()?.parent()?.to_owned())
}

fn concerns(_: &Place, dir: &Path) -> Vec<Concern> {
    let concern = match app_server::hooks(dir) {
        Ok(hooks) if hooks.is_empty() => Concern::trust(
            "Codex does not load the hooks here",
            "Trust this project in Codex, and check that `features.hooks` is not switched off in \
             its config.toml.",
        ),
        Ok(hooks) if hooks.iter().any(|hook| !hook.is_trusted) => Concern::trust(
            "Codex does not trust the hooks, and skips them without a word",
            REVIEW_HOOKS,
        ),
        Ok(hooks) if hooks.iter().any(|hook| !hook.is_enabled) => Concern::new(
            "some of the hooks are switched off",
            "Switch them on with /hooks in Codex.",
        ),
        Ok(_) => return Vec::new(),
        Err(cause) => Concern::trust(
            format!("cannot tell whether Codex trusts the hooks: {cause}"),
            REVIEW_HOOKS,
        ),
    };
    vec![concern]
}
