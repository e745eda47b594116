use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use backturn_agents::{
    Agent,
    internal::{CopyableConversation, TerminalExt},
};
use backturn_core::{
    Workspace,
    internal::{FanOutExt, WorkspaceExt},
};
use serde_json::json;

use crate::{
    child,
    context::Context,
    failure::Result,
    fan_out::{self, Task},
    render::{changes, json},
    ui::style,
};

/// Make independent workspaces from a checkpoint, and optionally run a command in each
///
/// The commands run side by side, each as a turn, with BACKTURN_FORK set to 1, 2 and so on. The
/// exit status is 1 if any of them fails. The fork of a git project has a repository of its own.
#[derive(clap::Args)]
pub struct Fork {
    /// The checkpoint
    point: String,
    /// New or empty folders outside this workspace
    #[arg(value_name = "DIR", required_unless_present = "count")]
    dirs: Vec<PathBuf>,
    /// Make this many forks beside the workspace, with numbers for `compare` and `adopt`
    #[arg(long, value_name = "N", conflicts_with = "dirs", value_parser = clap::value_parser!(u8).range(1..=64))]
    count: Option<u8>,
    /// Give each fork the agent's conversation up to that point. If CMD is that agent, it goes on there
    #[arg(long)]
    conversation: bool,
    /// Do not copy ignored files, such as node_modules
    #[arg(long)]
    no_ignored: bool,
    /// The prompt of the command's turns [default: the command line]
    #[arg(short = 'm', long, requires = "command", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The program and its arguments
    #[arg(value_name = "CMD", last = true)]
    command: Vec<OsString>,
}

/// A fork's copy of the conversation.
struct Copied {
    agent: Agent,
    session: String,
}

impl Fork {
    pub fn run(self, context: &Context<'_>) -> Result {
        let ui = context.ui;
        let workspace = context.workspace()?;
        let point =
            self.conversation.then(|| workspace.conversation_at(&self.point)).transpose()?;
        let conversation =
            point.as_ref().map(|point| CopyableConversation::at(workspace, point)).transpose()?;
        let dirs = match self.count {
            Some(count) => fan_out::new_places(workspace, count.into())?,
            None => self.dirs.clone(),
        };
        let forks = workspace.fork(&self.point, &dirs, !self.no_ignored)?;
        context.print_notices(workspace);

        let mut objects = Vec::new();
        let mut copies = Vec::new();
        for fork in &forks {
            let root = fork.root();
            ui.out().text(format!("Forked to {}", root.display())).end();
            let mut fields =
                json!({"workspace": root.to_string_lossy(), "number": fan_out::number_of(root)});
            if let Some(conversation) = &conversation {
                let copy =
                    Copied { agent: conversation.agent, session: conversation.copy_for(root)? };
                let resume = copy.agent.resume(&copy.session);
                if self.command.is_empty() {
                    ui.out()
                        .text("  To go on there: ")
                        .put(style::STRONG, child::command_line(&resume))
                        .end();
                }
                fields = json::join(fields, json!({"session": copy.session, "resume": resume}));
                copies.push(copy);
            }
            objects.push(fields);
        }

        let tasks = self.tasks(&forks, &copies);
        let prompt = self.prompt.clone().unwrap_or_else(|| child::command_line(&self.command));
        let statuses =
            fan_out::run_all(ui, workspace.root(), &tasks, &prompt, self.count.is_some());
        for ((task, status), fields) in tasks.iter().zip(statuses).zip(&mut objects) {
            let status = status?;
            // The command may have moved or replaced the fork's folder.
            let moved = task.fork.follow_folder()?;
            let diff = moved.as_ref().unwrap_or(task.fork).changes_since_fork()?;
            let result = format!(": exit {status}, {}", changes::summary_of(&diff));
            ui.out().put(style::PLACE, &task.name).text(result).end();
            fields["exit"] = status.into();
            *fields = json::join(fields.take(), json::diff(&diff));
            if status != 0 {
                context.exit_with(crate::failure::ERROR);
            }
        }
        if self.count.is_some() {
            let next =
                "`backturn compare` shows them side by side, and `backturn adopt N` takes one.";
            ui.out().text(next).end();
        }
        ui.json(&json!({"forks": objects}));
        Ok(())
    }

    /// What to run in each fork. Without a command, there is nothing.
    fn tasks<'a>(&self, forks: &'a [Workspace], copies: &'a [Copied]) -> Vec<Task<'a>> {
        let Some((program, arguments)) = self.command.split_first() else { return Vec::new() };
        let task = |(index, fork): (usize, &'a Workspace)| {
            let copy = copies.get(index);
            let runs_agent =
                |copy: &&Copied| Path::new(program).file_stem() == Some(copy.agent.name().as_ref());
            let arguments = match copy.filter(runs_agent) {
                Some(copy) => copy.agent.resuming(arguments, &copy.session),
                None => arguments.to_vec(),
            };
            Task {
                name: match self.dirs.get(index) {
                    Some(dir) => dir.display().to_string(),
                    None => fan_out::short_name(fork.root()),
                },
                fork,
                command: [program.clone()].into_iter().chain(arguments).collect(),
                conversation: copy.map(|copy| &*copy.session),
            }
        };
        forks.iter().enumerate().map(task).collect()
    }
}
