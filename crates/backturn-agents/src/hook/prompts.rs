//! What Gemini CLI and Qwen Code make of a prompt before their hooks hear of it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use toml_edit::DocumentMut;

/// Follows a prompt that has an `@file`, and comes before the content of those files.
const REFERENCED_FILES: &str = "\n--- Content from referenced files ---";
/// How deep the folders of slash commands are searched.
const MAX_DEPTH: u32 = 4;

/// `prompt` without the content of the files that it refers to.
pub(crate) fn as_typed(prompt: &str) -> &str {
    prompt.split_once(REFERENCED_FILES).map_or(prompt, |(typed, _)| typed)
}

/// Whether `prompt` comes from a slash command that runs a shell command, written as `!{…}`.
/// `homes` are the user's and the project's folder of settings.
pub(crate) fn ran_commands(prompt: &str, homes: &[PathBuf]) -> bool {
    let mut folders = Vec::new();
    for home in homes {
        folders.push(home.join("commands"));
        let extensions = fs::read_dir(home.join("extensions")).into_iter().flatten().flatten();
        folders.extend(extensions.map(|extension| extension.path().join("commands")));
    }
    folders.iter().any(|folder| has_source_of(prompt, folder, MAX_DEPTH))
}

fn has_source_of(prompt: &str, folder: &Path, depth: u32) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
        let path = entry.path();
        if path.is_dir() {
            depth > 0 && has_source_of(prompt, &path, depth - 1)
        } else {
            shell_template(&path).is_some_and(|template| could_give(&template, prompt))
        }
    })
}

/// The prompt in a command's file, if it has a shell command.
fn shell_template(file: &Path) -> Option<String> {
    let text = file.is_file().then(|| fs::read_to_string(file).ok())??;
    let text = Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
        .filter(|text| text.contains("!{"))?;
    match file.extension()?.to_str()? {
        "toml" => Some(text.parse::<DocumentMut>().ok()?.get("prompt")?.as_str()?.to_owned()),
        "md" => {
            let front_matter =
                text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
            Some(front_matter.map_or(text.as_str(), |(_, body)| body).to_owned())
        }
        _ => None,
    }
}

/// Whether `prompt` has the text that `template` has before its first placeholder and after its last.
fn could_give(template: &str, prompt: &str) -> bool {
    let first_placeholder = ["!{", "@{", "{{"].iter().filter_map(|sign| template.find(sign)).min();
    let start = template[..first_placeholder.unwrap_or(0)].trim();
    let end = template.rsplit('}').next().unwrap_or_default().trim();
    !(start.is_empty() && end.is_empty())
        && prompt.trim_start().starts_with(start)
        && prompt.contains(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_is_matched_by_the_fixed_text_of_its_template() {
        let template = "Review {{args}}:\n!{git diff}\nBe brief.";
        assert!(could_give(template, "Review a.rs:\n+one\nBe brief."));
        assert!(!could_give(template, "Review a.rs"));
        assert!(could_give("!{make} Fix that.", "error: no rule Fix that."));
        assert!(!could_give("!{make}", "anything"));
    }
}
