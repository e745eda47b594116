//! Lists of patterns in gitignore syntax.

use bstr::ByteSlice;
use gix_ignore::glob::{
    Pattern,
    pattern::{Case, Mode},
    wildmatch,
};

/// Paths given to it are relative to the folder that the list belongs to.
#[derive(Debug, Default)]
pub(crate) struct Patterns(Vec<Pattern>);

impl From<Vec<Pattern>> for Patterns {
    fn from(patterns: Vec<Pattern>) -> Self {
        Self(patterns)
    }
}

impl Patterns {
    pub(crate) fn parse(text: &[u8]) -> Self {
        // Git ends the last line itself, so a carriage return there is dropped like any other.
        let text = [text, b"\n"].concat();
        Self(gix_ignore::parse(&text, false).map(|(pattern, ..)| pattern).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the last pattern that matches is a plain one or a `!` one; `None` if none matches.
    pub(crate) fn decide(&self, path: &[u8], is_dir: bool, fold_case: bool) -> Option<bool> {
        self.decide_among(path, is_dir, fold_case, |_| true)
    }

    /// Whether `capture.include` takes this path. Only a pattern that ends in a slash takes a
    /// folder (`.env*` must not take a virtualenv called `.env`), and inside an ignored folder
    /// only a pattern that spells the way there counts.
    pub(crate) fn includes(&self, path: &[u8], is_dir: bool, in_ignored_folder: bool) -> bool {
        let eligible = |pattern: &Pattern| {
            (!is_dir || pattern.mode.contains(Mode::MUST_BE_DIR))
                && (!in_ignored_folder || pattern.is_negative() || has_folders(pattern))
        };
        self.decide_among(path, is_dir, false, eligible) == Some(true)
    }

    /// Whether some pattern spells a way into the folder `dir`.
    pub(crate) fn lead_into(&self, dir: &[u8]) -> bool {
        self.0.iter().filter(|pattern| !pattern.is_negative()).any(|pattern| {
            let mut parts = pattern.text.split_str("/");
            for name in dir.split_str("/") {
                match parts.next() {
                    Some(b"**") if has_folders(pattern) => return true,
                    Some(part) if wildmatch(part.into(), name.into(), wildmatch::Mode::empty()) => {
                    }
                    _ => return false,
                }
            }
            parts.next().is_some()
        })
    }

    fn decide_among(
        &self,
        path: &[u8],
        is_dir: bool,
        fold_case: bool,
        eligible: impl Fn(&Pattern) -> bool,
    ) -> Option<bool> {
        let name_start = path.rfind_byte(b'/').map(|slash| slash + 1);
        let case = if fold_case { Case::Fold } else { Case::Sensitive };
        let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
        let last = self.0.iter().rfind(|pattern| {
            eligible(pattern)
                && pattern.matches_repo_relative_path(
                    path.into(),
                    name_start,
                    Some(is_dir),
                    case,
                    mode,
                )
        });
        last.map(|pattern| !pattern.is_negative())
    }
}

fn has_folders(pattern: &Pattern) -> bool {
    !pattern.mode.contains(Mode::NO_SUB_DIR)
}
