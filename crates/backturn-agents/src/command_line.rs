//! Reading an agent's command line, so that `start` can tell what it does and repeat its options.

use std::ffi::OsString;

/// The grammar of an agent's command line. Each list is of words with blanks between them. An
/// option that is in none of the lists takes no value.
pub(crate) struct Syntax {
    /// The options that take one value.
    pub valued: &'static str,
    /// The options that take the next word, unless that is an option.
    pub optionally_valued: &'static str,
    /// The options that take all words up to the next option.
    pub lists: &'static str,
    /// The options without a value that look like a short option with one, as `-ne` does beside `-n`.
    pub long_flags: &'static str,
    /// The subcommands and options with which the agent opens no conversation on the terminal.
    pub without_conversation: &'static str,
    /// The subcommands that open an earlier conversation.
    pub resuming_subcommands: &'static str,
    /// The options that choose or make a session, or send something. They must not be repeated.
    pub once_only: &'static str,
    /// The options that name the folder to work in.
    pub folder_options: &'static str,
    /// Whether a word without an option is that folder. Otherwise it is a prompt.
    pub takes_folder: bool,
}

impl Syntax {
    pub(crate) const NONE: Self = Self {
        valued: "",
        optionally_valued: "",
        lists: "",
        long_flags: "",
        without_conversation: "",
        resuming_subcommands: "",
        once_only: "",
        folder_options: "",
        takes_folder: false,
    };

    pub(crate) fn parse<'a>(&self, arguments: &'a [OsString]) -> Vec<Argument<'a>> {
        let mut parsed = Vec::new();
        let mut rest = arguments;
        while let Some((first, following)) = rest.split_first() {
            if first == "--" {
                parsed.push(Argument { option: Some("--".to_owned()), words: rest });
                break;
            }
            let (option, values) = if is_option(first) {
                let (name, has_value) = self.name_of(&first.to_string_lossy());
                let values = if has_value { 0 } else { self.count_values(&name, following) };
                (Some(name), values)
            } else {
                (None, 0)
            };
            let (words, later) = rest.split_at(1 + values);
            parsed.push(Argument { option, words });
            rest = later;
        }
        parsed
    }

    /// An option's name, and whether its value is in the same word, as in `--model=x` and `-mx`.
    fn name_of(&self, word: &str) -> (String, bool) {
        let takes_value = |name: &str| {
            [self.valued, self.optionally_valued, self.lists].iter().any(|list| lists(list, name))
        };
        match (word.split_once('='), word.get(..2)) {
            _ if takes_value(word) || lists(self.long_flags, word) => (word.to_owned(), false),
            (_, Some(short)) if takes_value(short) => (short.to_owned(), true),
            (Some((name, _)), _) => (name.to_owned(), true),
            _ => (word.to_owned(), false),
        }
    }

    fn count_values(&self, option: &str, following: &[OsString]) -> usize {
        let plain_words = following.iter().take_while(|word| !is_option(word)).count();
        if lists(self.valued, option) {
            following.len().min(1)
        } else if lists(self.optionally_valued, option) {
            plain_words.min(1)
        } else if lists(self.lists, option) {
            plain_words
        } else {
            0
        }
    }
}

/// An option with its values, or one word that belongs to no option. `--` takes all later words.
pub(crate) struct Argument<'a> {
    pub option: Option<String>,
    pub words: &'a [OsString],
}

impl Argument<'_> {
    /// Whether this is one of the options in `list`.
    pub(crate) fn is_any_of(&self, list: &str) -> bool {
        self.option.as_deref().is_some_and(|option| lists(list, option))
    }

    /// The last value of an option, or else the word itself.
    pub(crate) fn value(&self) -> Option<OsString> {
        match (&self.option, self.words) {
            (Some(option), [word]) => {
                let value = word.to_str()?.strip_prefix(option.as_str())?;
                Some(value.strip_prefix('=').unwrap_or(value).into())
            }
            (_, words) => words.last().cloned(),
        }
    }
}

/// The first word that belongs to no option, which is where a subcommand stands.
pub(crate) fn first_word<'a>(arguments: &[Argument<'a>]) -> Option<&'a str> {
    arguments.iter().find(|argument| argument.option.is_none())?.words[0].to_str()
}

pub(crate) fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn is_option(word: &OsString) -> bool {
    word.len() > 1 && word.as_encoded_bytes().starts_with(b"-")
}
