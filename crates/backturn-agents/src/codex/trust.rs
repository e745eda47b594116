//! Taking backturn's hooks out of Codex's record of what the user trusts.
//!
//! That record is in the user's `config.toml`, under keys of the form `FILE:EVENT:GROUP:HANDLER`.
//! The last two are positions, so the entries of the user's own hooks move up with those hooks.

use std::path::Path;

use serde_json::Value;
use toml_edit::Item;

use super::config;
use crate::{
    install::{is_backturn_handler, read_settings},
    reading::items,
};

/// The text of `config.toml` as it must be once backturn's handlers have left `hooks_file`.
pub(super) fn without_own_hooks(
    text: Option<&str>,
    hooks_file: &Path,
) -> Result<Option<String>, String> {
    let moves = moves(&hooks_file.display().to_string(), &read_settings(hooks_file));
    config::edit(text, |document| {
        let Some(hooks) = document.get_mut("hooks").and_then(Item::as_table_like_mut) else {
            return Ok(());
        };
        let Some(state) = hooks.get_mut("state").and_then(Item::as_table_like_mut) else {
            return Ok(());
        };
        let had_entries = !state.is_empty();
        for (old_key, new_key) in &moves {
            if let (Some(entry), Some(new_key)) = (state.remove(old_key), new_key) {
                state.insert(new_key, entry);
            }
        }
        if had_entries && state.is_empty() {
            hooks.remove("state");
            if hooks.is_empty() {
                document.remove("hooks");
            }
        }
        Ok(())
    })
}

/// Each key that changes, in order, with its new form or with `None` if its handler goes.
fn moves(file: &str, settings: &Value) -> Vec<(String, Option<String>)> {
    let mut moves = Vec::new();
    for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
        let event = snake_case(event);
        let key = |group: usize, handler: usize| format!("{file}:{event}:{group}:{handler}");
        let mut new_group = 0;
        for (group, content) in items(groups).iter().enumerate() {
            let handlers = items(&content["hooks"]);
            let mut new_position = 0;
            for (position, handler) in handlers.iter().enumerate() {
                if is_backturn_handler(handler) {
                    moves.push((key(group, position), None));
                    continue;
                }
                if (group, position) != (new_group, new_position) {
                    moves.push((key(group, position), Some(key(new_group, new_position))));
                }
                new_position += 1;
            }
            // A group goes if all its handlers do.
            new_group += usize::from(new_position > 0 || handlers.is_empty());
        }
    }
    moves
}

fn snake_case(event: &str) -> String {
    let mut snake = String::new();
    for character in event.chars() {
        if character.is_ascii_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(character.to_ascii_lowercase());
    }
    snake
}
