//! Starting an agent on a terminal, and starting it again in a rewound session.

use std::ffi::OsString;

use crate::Agent;

pub(crate) struct Terminal {
    /// The arguments that choose a session.
    pub session_flags: &'static [&'static str],
    /// Those that may be followed by a value, and those that would send a prompt.
    pub session_options: &'static [&'static str],
    /// The option that puts text into the input box, unsent.
    pub prefill: Option<&'static str>,
    /// The flag that keeps it from handing its work to a shared server, whose hooks would have the
    /// environment of another terminal.
    pub own_process: Option<&'static str>,
    /// What is on the screen once the input box takes text.
    pub ready: &'static str,
}

/// The longest prompt that is passed as an argument.
const LONGEST_ARGUMENT: usize = 100_000;

/// How to start an agent.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// What to wait for on its screen, and the text to paste then.
    pub paste: Option<(&'static str, String)>,
}

impl Agent {
    /// A start with the user's `arguments`.
    pub fn launch(self, arguments: &[OsString]) -> Launch {
        let terminal = self.0.terminal();
        // A lone word may be a subcommand, which need not take the flag.
        let is_subcommand = |word: &str| {
            !word.starts_with('-')
                && !word.contains(' ')
                && !terminal.session_options.contains(&word)
        };
        let is_interactive =
            !arguments.first().and_then(|word| word.to_str()).is_some_and(is_subcommand);
        let flag = terminal.own_process.filter(|flag| {
            is_interactive && arguments.iter().all(|word| word != flag && word != "--")
        });
        Launch {
            arguments: arguments.iter().cloned().chain(flag.map(OsString::from)).collect(),
            paste: None,
        }
    }

    /// A start in `session` with `prompt` in the input box. Of the user's `arguments`, those go
    /// that chose a session or that `was_sent` as a prompt.
    pub fn relaunch(
        self,
        arguments: &[OsString],
        was_sent: impl Fn(&str) -> bool,
        session: &str,
        prompt: Option<&str>,
    ) -> Launch {
        let terminal = self.0.terminal();
        let (mut kept, mut words) =
            (self.0.resume(session).map(OsString::from).to_vec(), arguments.iter().peekable());
        while let Some(word) = words.next() {
            let text = word.to_str().unwrap_or_default();
            let is_among =
                |names: &[&str]| names.contains(&text.split('=').next().unwrap_or_default());
            if is_among(terminal.session_options) {
                words.next_if(|value| {
                    !text.contains('=') && !value.as_encoded_bytes().starts_with(b"-")
                });
            } else if !is_among(terminal.session_flags) && text != "--" && !was_sent(text) {
                kept.push(word.clone());
            }
        }
        // An escape in it could end the paste, and the rest would be taken for keys.
        let prompt = prompt
            .map(|prompt| prompt.replace(|c: char| c.is_control() && c != '\n' && c != '\t', ""))
            .filter(|prompt| !prompt.is_empty());
        let mut launch = self.launch(&kept);
        match (prompt, terminal.prefill) {
            (Some(prompt), Some(option)) if prompt.len() <= LONGEST_ARGUMENT => {
                launch.arguments.push(format!("{option}={prompt}").into())
            }
            (prompt, _) => launch.paste = prompt.map(|prompt| (terminal.ready, prompt)),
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
