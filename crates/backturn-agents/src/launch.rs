//! Starting an agent on a terminal, and starting it again in a rewound session.

use std::ffi::OsString;

use crate::Agent;

/// How an agent is started on a terminal.
pub(crate) struct Terminal {
    /// The option or subcommand that resumes the session whose id follows it.
    pub resume: Option<&'static str>,
    /// The arguments that choose a session, and take no value.
    pub session_flags: &'static [&'static str],
    /// The arguments that choose a session or send a prompt, and may be followed by a value.
    pub session_options: &'static [&'static str],
    /// The option that puts text into the input box, unsent.
    pub prefill: Option<&'static str>,
    /// The flag that keeps the agent from handing its work to a shared server, whose hooks would
    /// have the environment of another terminal.
    pub own_process: Option<&'static str>,
    /// What is on the screen once the input box takes text.
    pub ready: &'static str,
}

impl Terminal {
    /// An agent of whose command line backturn knows nothing.
    pub(crate) const PLAIN: Self = Self {
        resume: None,
        session_flags: &[],
        session_options: &[],
        prefill: None,
        own_process: None,
        ready: "",
    };

    pub(crate) fn resume_arguments(&self, session: &str) -> Vec<String> {
        match self.resume {
            Some(option) => vec![option.to_owned(), session.to_owned()],
            None => Vec::new(),
        }
    }

    /// Whether `arguments` start with a lone word, which may be a subcommand.
    fn starts_with_subcommand(&self, arguments: &[OsString]) -> bool {
        let Some(word) = arguments.first().and_then(|word| word.to_str()) else {
            return false;
        };
        !word.starts_with('-') && !word.contains(' ') && !self.session_options.contains(&word)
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
        let mut arguments = arguments.to_vec();
        // A subcommand need not take the flag.
        if let Some(flag) = terminal.own_process
            && !terminal.starts_with_subcommand(&arguments)
            && arguments.iter().all(|word| word != flag && word != "--")
        {
            arguments.push(flag.into());
        }
        Launch { arguments, paste: None }
    }

    /// A start in `session` with `prompt` in the input box. Those of the user's `arguments` are
    /// dropped that chose a session, or that `was_sent` as a prompt.
    #[doc(hidden)]
    pub fn relaunch(
        self,
        arguments: &[OsString],
        was_sent: impl Fn(&str) -> bool,
        session: &str,
        prompt: Option<&str>,
    ) -> Launch {
        let terminal = &self.spec.terminal;
        let mut kept: Vec<OsString> =
            terminal.resume_arguments(session).into_iter().map(OsString::from).collect();
        let mut words = arguments.iter().peekable();
        while let Some(word) = words.next() {
            let text = word.to_str().unwrap_or_default();
            let name = text.split_once('=').map_or(text, |(name, _)| name);
            if terminal.session_options.contains(&name) {
                // The option's value is dropped with it.
                if !text.contains('=') {
                    words.next_if(|value| !value.as_encoded_bytes().starts_with(b"-"));
                }
            } else if !terminal.session_flags.contains(&name) && text != "--" && !was_sent(text) {
                kept.push(word.clone());
            }
        }
        let mut launch = self.launch(&kept);

        // An escape in the prompt could end the paste, and the rest would be taken for keys.
        let is_unsafe = |c: char| c.is_control() && c != '\n' && c != '\t';
        let prompt = prompt.unwrap_or_default().replace(is_unsafe, "");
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relaunch_keeps_the_users_options_and_drops_the_old_session_and_prompt() {
        let again = |agent: &str, line: &str| {
            let arguments: Vec<OsString> = line.split(' ').map(OsString::from).collect();
            let launch = Agent::named(agent).unwrap().relaunch(
                &arguments,
                |word| word == "hello",
                "NEW",
                Some("a\x1b[201~b"),
            );
            (
                launch.arguments.join(" ".as_ref()).into_string().unwrap(),
                launch.paste.map(|(_, text)| text),
            )
        };
        let pasted = Some("a[201~b".to_owned());
        assert_eq!(
            again("claude", "-c --model opus --resume=OLD hello"),
            ("--resume NEW --model opus --prefill=a[201~b".into(), None)
        );
        assert_eq!(
            again("codex", "resume --last -c a=b"),
            ("resume NEW -c a=b --no-daemon".into(), pasted.clone())
        );
        assert_eq!(
            again("gemini", "-r latest --yolo -i hi"),
            ("--resume NEW --yolo".into(), pasted)
        );
    }
}
