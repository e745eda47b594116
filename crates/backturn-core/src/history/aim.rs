//! Whether the agent aimed at a path. All that changes during a shell command counts as the
//! agent's, but ignored data is also written by servers that happen to run at that time.

use super::{History, Position, Segment, Step};
use crate::base::path::RelPath;

impl History {
    /// Whether an edit tool that ran in the segment ending at `end` named `path`, or a path in it.
    pub(crate) fn edit_tool_named(&self, end: Position, path: &RelPath) -> bool {
        let Some(segment) = self.segment_ending_at(end) else { return false };
        let mut named = self.steps_in(segment).flat_map(|step| step.paths.iter().flatten());
        named.any(|named| named.is_within(path))
    }

    /// Whether a command that ran in the segment ending at `end` mentions `path`. For a turn that
    /// reports no steps, its prompt is all that is known of its commands.
    pub(crate) fn command_mentioned(&self, end: Position, path: &RelPath) -> bool {
        let Some(segment) = self.segment_ending_at(end) else { return false };
        let commands = self.steps_in(segment).filter_map(|step| step.command.as_ref());
        let turns = self.open_turns(segment).filter(|turn| !turn.stepwise);
        let prompts = turns.map(|turn| self.prompt(turn));
        commands.chain(prompts).any(|command| mentions(&command.text, path))
    }

    /// Whether any agent may have been running a shell command in `segment`, background ones aside.
    pub(crate) fn has_command_in(&self, segment: &Segment) -> bool {
        self.open_turns(segment).any(|turn| !turn.stepwise)
            || self.steps_in(segment).any(|step| step.paths.is_none())
    }

    fn steps_in<'a>(&'a self, segment: &'a Segment) -> impl Iterator<Item = &'a Step> {
        let steps = self.open_turns(segment).flat_map(|turn| &turn.steps);
        steps.filter(|step| step.runs_in(segment))
    }
}

/// Whether a word of `command` ends in the name of `path`, or is a pattern in the folder of `path`.
fn mentions(command: &str, path: &RelPath) -> bool {
    let parent = path.parent();
    command.split(|c: char| c.is_whitespace() || "\"'`;|&<>()=,".contains(c)).any(|word| {
        let mut names = word.trim_end_matches('/').rsplit('/');
        let name = names.next().unwrap_or_default();
        let is_in_its_folder =
            names.next().is_some_and(|folder| folder.as_bytes() == parent.name());
        name.as_bytes() == path.name() || (is_in_its_folder && name.contains(['*', '?']))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_mentions_a_path_by_its_name_or_a_pattern() {
        let path = RelPath::from_bytes("data/rows.csv");
        for command in ["echo 1 >>data/rows.csv", "cd data; sed -i d 'rows.csv'", "fix data/*.csv"]
        {
            assert!(mentions(command, &path), "{command}");
        }
        for command in ["npm test", "ls data", "cat arrows.csv", "wc src/*"] {
            assert!(!mentions(command, &path), "{command}");
        }
    }
}
