//! The page's files, which are part of the binary.

pub(super) const PAGE: &str = include_str!("page/index.html");

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "app.js",
    "blame.js",
    "chunks.js",
    "code.js",
    "compare.js",
    "deleted.js",
    "dialogs.js",
    "diff.js",
    "entry.js",
    "file.js",
    "forks.js",
    "keys.js",
    "map.js",
    "plan.js",
    "rewind.js",
    "rows.js",
    "server.js",
    "sidebar.js",
    "state.js",
    "style.css",
    "ui.js",
    "vendor/hooks.js",
    "vendor/preact.js",
];

/// The media type and the text of a file.
pub(super) fn find(name: &str) -> Option<(&'static str, &'static str)> {
    let (_, text) = FILES.iter().find(|(known, _)| *known == name)?;
    let is_style = name.ends_with(".css");
    Some((
        if is_style { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" },
        text,
    ))
}
