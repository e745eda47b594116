//! Disks that take names in another letter case or Unicode form for the same name.
//!
//! That depends on the file system and even on the folder, so it is found out by looking.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
    fs,
    path::{Component, Path, PathBuf},
};

use unicode_normalization::UnicodeNormalization;

/// What all spellings of a name or a path have in common.
pub fn fold(name: &[u8]) -> Vec<u8> {
    match str::from_utf8(name) {
        Ok(text) if !text.is_ascii() => {
            let upper = text.nfd().map(|letter| sole(letter.to_uppercase()).unwrap_or(letter));
            upper.flat_map(char::to_lowercase).collect::<String>().into_bytes()
        }
        _ => name.to_ascii_lowercase(),
    }
}

/// `name` in Unicode's composed form, in which git on macOS keeps names.
pub fn composed(name: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(name) {
        Ok(text) if !text.is_ascii() => text.nfc().collect::<String>().into_bytes().into(),
        _ => name.into(),
    }
}

/// `path` with each of its names as the disk lists it, as far as the path exists.
pub fn on_disk(path: &Path) -> PathBuf {
    let mut spelled = PathBuf::new();
    for component in path.components() {
        let listed = match component {
            Component::Normal(name) => listed_name(&spelled, name),
            _ => None,
        };
        spelled.push(listed.as_deref().unwrap_or(component.as_os_str()));
    }
    spelled
}

/// The name under which `folder` lists its entry `name`, if that is another one.
pub fn listed_name(folder: &Path, name: &OsStr) -> Option<OsString> {
    let exists = |name: &OsStr| folder.join(name).symlink_metadata().is_ok();
    // Listing the folder is slow, and on most disks no other spelling leads anywhere.
    let others = other_spellings(name.to_str()?);
    if !others.iter().any(|other| exists(other.as_ref())) || !exists(name) {
        return None;
    }
    let names = names_in(folder);
    if names.iter().any(|listed| listed == name) {
        return None;
    }
    let folded = fold(name.as_encoded_bytes());
    names.into_iter().find(|listed| fold(listed.as_encoded_bytes()) == folded)
}

/// Whether `folder` takes names in another letter case for the same. If it is missing, or no name
/// in it has a letter, the folders above it answer.
pub fn folds_case(folder: &Path) -> bool {
    let answer = |folder: &Path| {
        let names = names_in(folder);
        let other = names.iter().find_map(|name| in_other_case(name.to_str()?))?;
        let is_listed = names.iter().any(|name| *name == *other);
        Some(!is_listed && folder.join(other).symlink_metadata().is_ok())
    };
    folder.ancestors().find_map(answer).unwrap_or(false)
}

fn names_in(folder: &Path) -> Vec<OsString> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}

fn other_spellings(name: &str) -> Vec<String> {
    let mut others = Vec::from_iter(in_other_case(name));
    if !name.is_ascii() {
        others.extend([name.nfc().collect(), name.nfd().collect()]);
        others.retain(|other| other != name);
    }
    others
}

/// `name` with one letter in its other case. Disks differ in the letters that they fold, and all
/// fold those of ASCII.
fn in_other_case(name: &str) -> Option<String> {
    let other_case = |letter: char| {
        let both = [sole(letter.to_uppercase()), sole(letter.to_lowercase())];
        both.into_iter().flatten().find(|&other| other != letter)
    };
    let mut letters = name.chars().filter(char::is_ascii_alphabetic).chain(name.chars());
    let (letter, other) = letters.find_map(|letter| Some((letter, other_case(letter)?)))?;
    Some(name.replacen(letter, &other.to_string(), 1))
}

fn sole(mut letters: impl Iterator<Item = char>) -> Option<char> {
    letters.next().filter(|_| letters.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_form_fold_and_nothing_else_does() {
        let same = |a: &str, b: &str| fold(a.as_bytes()) == fold(b.as_bytes());
        assert!(same("Src/README.md", "src/readme.MD"));
        assert!(same("CAF\u{c9}", "cafe\u{301}"));
        assert!(same("ΟΔΟΣ", "οδος"));
        assert!(!same("caf\u{e9}", "cafe"));
        assert_ne!(fold(b"A\xff"), fold(b"A\xfe"));
    }

    #[test]
    fn a_name_is_tried_in_the_spellings_that_a_disk_may_take_for_it() {
        assert_eq!(other_spellings("1-straße"), ["1-Straße"]);
        assert_eq!(other_spellings("Ж"), ["ж"]);
        assert_eq!(other_spellings("\u{304c}"), ["\u{304b}\u{3099}"]);
        assert!(other_spellings("2024").is_empty());
    }
}
