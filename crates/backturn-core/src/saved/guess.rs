//! Guessing from a command line whether it deletes files, and which.
//!
//! A wrong yes costs the time of making links and dropping them, and a wrong no may cost data. So
//! the guess leans to yes, and narrows the risk to some names only where the line leaves no doubt.

use std::path::Path;

use crate::base::patterns::Patterns;

/// Programs that delete or replace just the paths that they are given.
const REMOVERS: &str = "rm rmdir unlink mv shred trash trash-put rimraf grm gmv srm";

/// A word that contains one of these suggests deletion: `--delete`, `distclean`, `shutil.rmtree`.
const SUSPICIOUS_PARTS: &str = "clean delete remove purge prune wipe nuke destroy clobber erase \
    rmtree rmdir rmsync rm_r rm_f unlink rimraf trash deinit mrproper teardown shutil.move \
    os.rename os.replace";

/// Whole words that suggest deletion, besides the removers.
const SUSPICIOUS_WORDS: &str = "del del-cli --del --hard --purge reset rd ri move-item";

/// Programs that write no file, whatever their arguments say.
const READERS: &str = "echo printf cat ls cd grep egrep rg head tail wc du df stat file test diff";

/// The git commands that are often given prose or search terms, and delete nothing.
const HARMLESS_GIT_COMMANDS: &str = "add commit diff grep log show status blame push tag branch";

/// Programs that run what another program has printed or written.
const INTERPRETERS: &str = "sh bash zsh dash xargs eval source . python python3 node perl ruby";

/// Programs that refuse a file which has a second name.
const COMPRESSORS: &str = "gzip gunzip pigz unpigz bzip2 bunzip2 xz unxz lzma unlzma";

fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

/// Whether `command` may delete files, as far as its text shows.
pub fn looks_like_deletion(command: &str) -> bool {
    Risk::of(command, |_| false).is_some()
}

/// What a command may delete.
#[derive(Debug)]
pub(crate) struct Risk {
    /// A file or folder with one of these names is at risk, wherever it is, since the folder in
    /// which the command runs is not known. `None` stands for all names.
    names: Option<Patterns>,
    /// The files that must not be linked, because the command would then fail.
    compressed: Patterns,
}

impl Risk {
    /// Returns `None` if `command` does not look as if it deletes.
    pub(crate) fn of(command: &str, is_symlink: impl Fn(&Path) -> bool) -> Option<Self> {
        let commands = split(command);
        // These marks, and the syntax of PowerShell and cmd, hide commands from `split`, or make it
        // take prose for commands.
        let is_opaque = !backturn_sys::child::HAS_POSIX_SHELLS
            || ["<<", "$(", "`", "<(", "$'", "#"].iter().any(|mark| command.contains(mark));
        let has_interpreter = commands
            .iter()
            .any(|each| is_listed(INTERPRETERS, each.program()) || each.words[0].starts_with("./"));

        let mut risks_everything = is_opaque && is_suspicious(command);
        let mut names = Vec::new();
        let mut compressed = Vec::new();
        for each in &commands {
            if is_listed(COMPRESSORS, each.program()) {
                compressed.extend(each.operands().filter_map(name_pattern));
            }
            if is_listed(REMOVERS, each.program()) {
                for operand in each.operands() {
                    // `rm -r link/` empties the folder that the link leads to.
                    let follows_link = operand.ends_with('/')
                        && is_symlink(Path::new(operand.trim_end_matches('/')));
                    match name_pattern(operand).filter(|_| !follows_link) {
                        Some(name) => names.push(name),
                        None => risks_everything = true,
                    }
                }
            } else if has_interpreter || !each.only_reads() {
                risks_everything |= is_suspicious(&each.words.join(" "));
            }
        }
        let patterns = |names: &[&str]| Patterns::parse(names.join("\n").as_bytes());
        (risks_everything || !names.is_empty()).then(|| Self {
            names: (!risks_everything).then(|| patterns(&names)),
            compressed: patterns(&compressed),
        })
    }

    /// Whether the command may delete an entry with this name, and with it all that it holds.
    pub(super) fn covers(&self, name: &[u8]) -> bool {
        self.names.as_ref().is_none_or(|names| names.decide(name, true, true).is_some())
    }

    /// Whether the command would refuse to work on a file of this name if that were linked.
    pub(super) fn forbids_link_to(&self, name: &[u8]) -> bool {
        self.compressed.decide(name, false, false).is_some()
    }
}

/// Whether any word of `text` suggests deletion, even one inside quotes or a script.
fn is_suspicious(text: &str) -> bool {
    let text = text.to_lowercase();
    let is_separator = |c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_');
    let words: Vec<&str> = text.split(is_separator).collect();
    let stashes_untracked_files = words.contains(&"stash")
        && words.iter().any(|word| match word.strip_prefix('-') {
            Some("-all" | "-include-untracked") => true,
            Some(letters) => !letters.starts_with('-') && letters.contains(['a', 'u']),
            None => false,
        });
    stashes_untracked_files
        || SUSPICIOUS_PARTS.split_ascii_whitespace().any(|part| text.contains(part))
        || words.iter().any(|word| is_listed(REMOVERS, word) || is_listed(SUSPICIOUS_WORDS, word))
}

/// The last name of a path, if it means the same as an ignore pattern as it does to the shell.
fn name_pattern(operand: &str) -> Option<&str> {
    let name = operand.trim_end_matches('/').rsplit('/').next()?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+,=@%: *?<>".contains(c);
    let is_exact = !operand.contains(['$', '{'])
        && name.chars().all(is_plain)
        && name == name.trim()
        && !matches!(name, "" | "." | "..");
    is_exact.then_some(name)
}

/// One program with its arguments, without their quotes. It has at least one word.
struct SimpleCommand {
    words: Vec<String>,
}

impl SimpleCommand {
    fn program(&self) -> &str {
        self.words[0].rsplit('/').next().unwrap_or_default()
    }

    /// The arguments that are not options.
    fn operands(&self) -> impl Iterator<Item = &str> {
        let has_end_of_options = self.words.iter().any(|word| word == "--");
        let arguments = self.words[1..].iter().map(String::as_str);
        arguments.filter(move |word| has_end_of_options || !word.starts_with('-'))
    }

    fn only_reads(&self) -> bool {
        match self.program() {
            "git" => self.words.get(1).is_some_and(|word| is_listed(HARMLESS_GIT_COMMANDS, word)),
            program => is_listed(READERS, program),
        }
    }
}

/// Cuts a command line at the shell's operators. It must accept any text, and need not be exact.
fn split(line: &str) -> Vec<SimpleCommand> {
    let mut commands = Vec::new();
    let mut words = Vec::new();
    let mut word = String::new();
    let mut open_quote = None;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (open_quote, character) {
            (Some(quote), _) if quote == character => open_quote = None,
            (None | Some('"'), '\\') => word.extend(characters.next().filter(|&c| c != '\n')),
            (None, '\'' | '"') => open_quote = Some(character),
            (None, ' ' | '\t' | '\r' | '<' | '>') => end_word(&mut word, &mut words),
            (None, '\n' | ';' | '&' | '|' | '(' | ')') => {
                end_word(&mut word, &mut words);
                end_command(&mut words, &mut commands);
            }
            _ => word.push(character),
        }
    }
    end_word(&mut word, &mut words);
    end_command(&mut words, &mut commands);
    commands
}

fn end_word(word: &mut String, words: &mut Vec<String>) {
    if !word.is_empty() {
        words.push(std::mem::take(word));
    }
}

fn end_command(words: &mut Vec<String>, commands: &mut Vec<SimpleCommand>) {
    if !words.is_empty() {
        commands.push(SimpleCommand { words: std::mem::take(words) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn risks(command: &str, name: &str) -> bool {
        let is_symlink = |path: &Path| path == Path::new("link");
        Risk::of(command, is_symlink).is_some_and(|risk| risk.covers(name.as_bytes()))
    }

    #[test]
    fn commands_that_may_delete_anything_put_everything_at_risk() {
        for command in [
            "git clean -xfd",
            "git -C sub worktree remove --force wt",
            "git stash -a",
            "git stash push -ku",
            "git reset --hard",
            "find . -name '*.bin' -delete",
            r"find . -type f -exec /bin/rm {} \;",
            "ls | xargs rm",
            "sudo rm x",
            "rsync -a --delete empty/ .",
            "python3 -c 'import shutil; shutil.rmtree(\"x\")'",
            "node -e \"fs.rmSync('x')\"",
            "npx rimraf x",
            "make distclean",
            "./scripts/cleanup.sh",
            "bash -lc 'cd x && rm y'",
            "echo 'rm -r x' | sh",
            "for f in a b; do rm $f; done",
            "cat <<EOF\nit's\nEOF\nrm x",
            "rm -rf \"$DIR\"",
            "rm -rf {a,b}",
            "rm -rf ./*",
            "rm -rf .",
            "rm -rf ~",
            "rm -rf link/",
            "rm x; git clean -f",
        ] {
            assert!(risks(command, "data"), "{command}");
        }
    }

    #[test]
    fn plain_removals_put_only_their_names_at_risk() {
        for (command, name) in [
            ("rm -rf models/", "models"),
            ("cd sub && \\rm -f ../a/Weights.bin 2>/dev/null", "weights.bin"),
            ("rm 'two words' && make", "two words"),
            ("rm -- -x", "-x"),
            ("rm big>log", "big"),
            ("rm -f out/*.tmp", "a.tmp"),
            ("mv new old", "old"),
        ] {
            assert!(risks(command, name), "{command}");
            assert!(!risks(command, "data"), "{command}");
        }
    }

    #[test]
    fn everyday_commands_put_nothing_at_risk() {
        for command in [
            "",
            "cargo test",
            "npm run format",
            "git stash",
            "git commit -m 'Remove the rm; clean up'",
            "grep -rn delete src | head",
            "echo \"unclosed",
        ] {
            assert!(!looks_like_deletion(command), "{command}");
        }
    }

    #[test]
    fn a_file_that_is_about_to_be_compressed_is_not_linked() {
        let risk = Risk::of("make clean && gzip -9 out/*.csv", |_| false).unwrap();
        assert!(risk.forbids_link_to(b"a.csv") && !risk.forbids_link_to(b"a.bin"));
    }
}
