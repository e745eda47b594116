//! The top-level help, which lists the commands in groups by job.

use std::fmt::Write;

use clap::Command;

/// Each heading with its commands, the everyday ones first.
const GROUPS: [(&str, &[&str]); 8] = [
    ("Go back", &["undo", "redo", "rewind", "revert", "restore", "recover"]),
    ("Look", &["log", "diff", "show", "status", "sessions", "workspaces", "conversation", "web"]),
    ("Set up agents", &["install", "doctor", "start", "uninstall"]),
    ("Record", &["save", "run", "label", "watch"]),
    ("Find a cause", &["bisect", "blame"]),
    ("Branch out", &["fork", "compare", "adopt", "export"]),
    (
        "Upkeep and settings",
        &["config", "prune", "check", "forget", "daemon", "completions", "man", "demo"],
    ),
    ("For programs", &["turn", "hook", "mcp"]),
];

/// Replaces the flat list of commands in the help of `root` with [`GROUPS`].
pub fn with_grouped_commands(root: Command) -> Command {
    let heading = *root.get_styles().get_header();
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n\n".to_owned();
    for (title, names) in GROUPS {
        let list = list_commands(&root, names);
        let _ = writeln!(template, "{heading}{title}:{heading:#}\n{list}"); // A string cannot fail.
    }
    let _ = write!(template, "{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    root.help_template(template)
}

/// Has clap lay out the named commands of `root`, so that they are wrapped and coloured as usual.
fn list_commands(root: &Command, names: &[&'static str]) -> String {
    let mut group = Command::new("group")
        .help_template("{subcommands}")
        .disable_help_subcommand(true)
        .max_term_width(crate::cli::MAX_HELP_WIDTH);

    for (order, &name) in names.iter().enumerate() {
        let command = root.find_subcommand(name).expect("every grouped command exists");

        let about = command.get_about().cloned().unwrap_or_default();
        group = group.subcommand(Command::new(name).about(about).display_order(order));
    }
    group.render_help().ansi().to_string()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn every_command_is_in_one_group_in_the_order_of_the_reference() {
        let root = Cli::command();
        let visible = root.get_subcommands().filter(|command| !command.is_hide_set());
        let visible: Vec<&str> = visible.map(Command::get_name).collect();
        let grouped: Vec<&str> = GROUPS.iter().flat_map(|(_, names)| *names).copied().collect();
        assert_eq!(grouped, visible);
    }

    #[test]
    fn the_help_starts_with_going_back_and_keeps_its_options() {
        let help = with_grouped_commands(Cli::command()).render_help().to_string();
        assert!(help.contains("<COMMAND>\n\nGo back:\n  undo     Take back"), "{help}");
        assert!(help.contains("\n\nLook:\n  log           List"), "{help}");
        assert!(help.contains("--session <ID>") && help.contains("Exit status:"), "{help}");
        assert!(!help.contains("monitor"), "{help}");
    }
}
