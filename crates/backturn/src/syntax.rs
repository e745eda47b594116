//! The grammars behind the syntax colours of the menu and the page.

use std::{path::Path, sync::LazyLock};

use syntect::parsing::{SyntaxReference, SyntaxSet};

pub static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);

/// The grammar for a file, by its name or its extension.
pub fn of_file(path: &Path) -> Option<&'static SyntaxReference> {
    [path.file_name(), path.extension()]
        .into_iter()
        .find_map(|name| SYNTAXES.find_syntax_by_extension(name?.to_str()?))
}
