//! Starting an agent on a terminal, and moving it to a rewound session.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::{
    Agent,
    command_line::{Syntax, first_word, lists},
};

/// How an agent is run on a terminal.
pub(crate) struct Terminal {
    pub syntax: Syntax,
    /// The option or subcommand that resumes the session whose id follows it.
    pub resume: Option<&'static str>,
    /// The option that puts text into the input box, unsent.
    pub prefill: Option<&'static str>,
    pub own_process: Option<OwnProcess>,
    /// What is on the screen once the input box takes text.
    pub ready: &'static str,
    /// What to type so that the running agent goes on in another session of the workspace.
    pub switch: fn(root: &Path, session: &str) -> Option<Vec<Input>>,
    pub plan_mode: Option<PlanMode>,
}

/// The flag that keeps an agent from handing its work to a shared server, whose hooks would have
/// the environment of another terminal.
pub(crate) struct OwnProcess {
    pub flag: &'static str,
    /// The options beside which the flag is an error.
    pub conflicts: &'static str,
}

/// The mode in which an agent only plans, if its sessions do not keep that themselves.
#[derive(Clone, Copy)]
pub struct PlanMode {
    /// What the last lines of the screen show while the mode is on.
    pub sign: &'static str,
    /// What switches it on.
    pub enter: fn() -> Input,
}

/// One step of typing into an agent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Input {
    /// A line for the input box, and Enter.
    Command(String),
    /// Keys, as they are.
    Keys(String),
    /// A wait until the screen shows this text.
    Await(&'static str),
    /// A wait until a hook reports this session.
    AwaitSession(String),
}

impl Terminal {
    /// An agent of whose command line backturn knows nothing.
    pub(crate) const PLAIN: Self = Self {
        syntax: Syntax::NONE,
        resume: None,
        prefill: None,
        own_process: None,
        ready: "",
        switch: |_, _| None,
        plan_mode: None,
    };

    pub(crate) fn resume_arguments(&self, session: &str) -> Vec<String> {
        match self.resume {
            Some(option) => vec![option.to_owned(), session.to_owned()],
            None => Vec::new(),
        }
    }
}

/// The [`Terminal::switch`] of an agent that has the command `/resume ID`.
pub(crate) fn resume_command(_: &Path, session: &str) -> Option<Vec<Input>> {
    Some(vec![Input::Command(format!("/resume {session}"))])
}

/// Like [`resume_command`], for an agent that reports the session at once. One may refuse to leave.
pub(crate) fn confirmed_resume_command(root: &Path, session: &str) -> Option<Vec<Input>> {
    let mut inputs = resume_command(root, session)?;
    inputs.push(Input::AwaitSession(session.to_owned()));
    Some(inputs)
}

impl PlanMode {
    /// The mode of an agent that has the command `/plan`.
    pub(crate) const fn by_command(sign: &'static str) -> Option<Self> {
        Some(Self { sign, enter: || Input::Command("/plan".to_owned()) })
    }
}

/// The longest prompt that is passed as an argument.
const MAX_ARGUMENT_LENGTH: usize = 100_000;

/// How to start an agent.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The agent's arguments.
    pub arguments: Vec<OsString>,
    /// What to wait for on the agent's screen, and the text to paste then.
    pub paste: Option<(&'static str, String)>,
}

impl Agent {
    /// A start with the user's `arguments`.
    #[doc(hidden)]
    pub fn launch(self, arguments: &[OsString]) -> Launch {
        let terminal = &self.spec.terminal;
        let parsed = terminal.syntax.parse(arguments);
        // A lone word may be a subcommand of a newer version, which need not take the flag.
        let may_be_subcommand =
            |word: &str| !word.contains(' ') && !lists(terminal.syntax.resuming_subcommands, word);
        let mut arguments = arguments.to_vec();
        if let Some(OwnProcess { flag, conflicts }) = terminal.own_process
            && !parsed.iter().any(|option| option.is_any_of(flag) || option.is_any_of(conflicts))
            && !first_word(&parsed).is_some_and(may_be_subcommand)
        {
            let end = arguments.iter().position(|word| word == "--").unwrap_or(arguments.len());
            arguments.insert(end, flag.into());
        }
        Launch { arguments, paste: None }
    }

    /// A start in `session` with `prompt` in the input box. Of the user's `arguments`, only the
    /// options are repeated that neither choose a session nor send anything. The agent's grammar
    /// tells which those are, so `_was_sent` is not called.
    #[doc(hidden)]
    pub fn relaunch(
        self,
        arguments: &[OsString],
        _was_sent: impl Fn(&str) -> bool,
        session: &str,
        prompt: Option<&str>,
    ) -> Launch {
        let terminal = &self.spec.terminal;
        let mut kept: Vec<OsString> =
            terminal.resume_arguments(session).into_iter().map(OsString::from).collect();
        for argument in terminal.syntax.parse(arguments) {
            let is_repeated = match argument.option.as_deref() {
                Some(option) => option != "--" && !lists(terminal.syntax.once_only, option),
                None => terminal.syntax.takes_folder,
            };
            if is_repeated {
                kept.extend_from_slice(argument.words);
            }
        }
        let mut launch = self.launch(&kept);

        let prompt = safe_to_paste(prompt.unwrap_or_default());
        if prompt.is_empty() {
            return launch;
        }
        match terminal.prefill {
            Some(option) if prompt.len() <= MAX_ARGUMENT_LENGTH => {
                launch.arguments.push(format!("{option}={prompt}").into());
            }
            _ => launch.paste = Some((terminal.ready, prompt)),
        }
        launch
    }
}

/// An escape in a prompt could end the paste, and the rest would be taken for keys.
pub fn safe_to_paste(prompt: &str) -> String {
    prompt.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

/// What `backturn start` needs to know of an agent.
pub trait TerminalExt: Copy {
    /// Whether the agent opens a conversation on the terminal when it gets `arguments`.
    fn converses(self, arguments: &[OsString]) -> bool;

    /// The folder that `arguments` tell the agent to work in, if they name one.
    fn folder_in(self, arguments: &[OsString]) -> Option<PathBuf>;

    /// What to type so that the running agent goes on in `session` of the workspace `root`.
    /// `None` if it must be started again for that.
    fn switch_to(self, root: &Path, session: &str) -> Option<Vec<Input>>;

    /// How the agent shows and enters its plan mode.
    fn plan_mode(self) -> Option<PlanMode>;

    /// `arguments` of a run without a terminal, with what makes it go on in `session`.
    fn resuming(self, arguments: &[OsString], session: &str) -> Vec<OsString>;

    /// Whether the agent can go on in a rewound session at all.
    fn can_resume(self) -> bool;
}

impl TerminalExt for Agent {
    fn converses(self, arguments: &[OsString]) -> bool {
        let syntax = &self.spec.terminal.syntax;
        let parsed = syntax.parse(arguments);
        let has_option = |list: &str| parsed.iter().any(|argument| argument.is_any_of(list));
        !has_option("-h --help --version")
            && !has_option(syntax.without_conversation)
            && !first_word(&parsed).is_some_and(|word| lists(syntax.without_conversation, word))
    }

    fn folder_in(self, arguments: &[OsString]) -> Option<PathBuf> {
        let syntax = &self.spec.terminal.syntax;
        let named = syntax.parse(arguments).into_iter().rfind(|argument| {
            argument.is_any_of(syntax.folder_options)
                || (syntax.takes_folder && argument.option.is_none())
        })?;
        named.value().map(PathBuf::from)
    }

    fn switch_to(self, root: &Path, session: &str) -> Option<Vec<Input>> {
        (self.spec.terminal.switch)(root, session)
    }

    fn plan_mode(self) -> Option<PlanMode> {
        self.spec.terminal.plan_mode
    }

    fn resuming(self, arguments: &[OsString], session: &str) -> Vec<OsString> {
        let terminal = &self.spec.terminal;
        let is_subcommand = terminal.resume.is_some_and(|word| !word.starts_with('-'));
        // A subcommand goes between `exec` with its options and the prompt. An option goes last.
        let mut position = 0;
        let mut has_seen_word = false;
        for argument in terminal.syntax.parse(arguments) {
            let is_word = argument.option.is_none();
            if argument.is_any_of("--") || (is_subcommand && is_word && has_seen_word) {
                break;
            }
            has_seen_word |= is_word;
            position += argument.words.len();
        }
        let mut resuming = arguments.to_vec();
        let added = terminal.resume_arguments(session).into_iter().map(OsString::from);
        resuming.splice(position..position, added);
        resuming
    }

    fn can_resume(self) -> bool {
        self.spec.terminal.resume.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(line: &str) -> (Agent, Vec<OsString>) {
        let words = shlex::split(line).unwrap();
        (Agent::named(&words[0]).unwrap(), words[1..].iter().map(OsString::from).collect())
    }

    fn joined(launch: &Launch) -> String {
        launch.arguments.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn a_relaunch_keeps_the_users_options_and_drops_the_old_session_and_prompt() {
        for (line, again) in [
            ("claude -c --model opus --resume=OLD hello", "--resume NEW --model opus"),
            ("claude -w feat --add-dir a b --verbose hi", "--resume NEW --add-dir a b --verbose"),
            ("claude --model hello hello", "--resume NEW --model hello"),
            ("codex resume --last -c a=b", "resume NEW -c a=b --no-daemon"),
            ("codex look -i s.png t.png -mX", "resume NEW -mX --no-daemon"),
            ("codex resume -m X OLD", "resume NEW -m X --no-daemon"),
            ("gemini -r latest --yolo -i hi", "--resume NEW --yolo"),
            ("gemini --yolo 'build @spec.md now'", "--resume NEW --yolo"),
            ("gemini build it -m flash now -- --please", "--resume NEW -m flash"),
            ("opencode sub --prompt hi -s OLD --auto", "--session NEW sub --auto"),
            ("copilot --resume OLD --yolo -i hi --attachment a", "--resume NEW --yolo"),
            ("pi @a.md --thinking high hi -ne", "--session NEW --thinking high -ne"),
            ("qwen -y hi --continue", "--resume NEW -y"),
        ] {
            let (agent, arguments) = split(line);
            assert_eq!(joined(&agent.relaunch(&arguments, |_| false, "NEW", None)), again);
        }
    }

    #[test]
    fn a_prompt_comes_back_without_its_escapes() {
        let again =
            |name| Agent::named(name).unwrap().relaunch(&[], |_| false, "NEW", Some("a\x1b[201~b"));
        assert_eq!(joined(&again("claude")), "--resume NEW --prefill=a[201~b");
        assert_eq!(again("gemini").paste.unwrap().1, "a[201~b");
    }

    #[test]
    fn codex_gets_a_process_of_its_own_only_where_it_takes_that_flag() {
        for (line, started) in [
            ("codex", "--no-daemon"),
            ("codex -m exec 'fix it'", "-m exec fix it --no-daemon"),
            ("codex -m X resume --last", "-m X resume --last --no-daemon"),
            ("codex -- --odd", "--no-daemon -- --odd"),
            ("codex --remote ws://localhost", "--remote ws://localhost"),
            ("codex -c k=v brand-new list", "-c k=v brand-new list"),
            ("codex --no-daemon", "--no-daemon"),
        ] {
            let (agent, arguments) = split(line);
            assert_eq!(joined(&agent.launch(&arguments)), started);
        }
    }

    #[test]
    fn subcommands_and_headless_runs_are_no_conversation() {
        let converses = |line| split(line).0.converses(&split(line).1);
        for line in ["codex -m X exec hi", "codex -c k=v mcp list", "claude -p hi", "pi --help"] {
            assert!(!converses(line), "{line}");
        }
        for line in ["codex -p exec", "codex resume", "claude --model mcp", "gemini -- mcp"] {
            assert!(converses(line), "{line}");
        }
    }

    #[test]
    fn the_folder_is_found_in_each_spelling() {
        for line in ["codex -C sub", "codex -Csub hi", "codex --cd=sub", "opencode -m a/b sub"] {
            let (agent, arguments) = split(line);
            assert_eq!(agent.folder_in(&arguments), Some("sub".into()), "{line}");
        }
    }
}
