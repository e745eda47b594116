//! Telling what a tool can make again (dependencies, build output, caches and logs) from data.
//!
//! A common name alone proves nothing: `target`, `build` or `vendor` can hold anyone's work. The
//! evidence is a manifest beside the folder, a marker inside it, or a name that only a tool uses.

use backturn_sys::dir::Dir;
use bstr::ByteSlice;

const GRADLE: &[&str] =
    &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];

/// Folders that a tool fills beside its manifest. This is evidence even with no ignore rule.
const DEPENDENCIES: [(&[&str], &[&str]); 6] = [
    (
        &["node_modules", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"],
        &["package.json"],
    ),
    (&["target"], &["Cargo.toml", "pom.xml", "build.sbt"]),
    (&["vendor"], &["composer.json"]),
    (&[".gradle"], GRADLE),
    (&["Pods"], &["Podfile"]),
    (&[".dart_tool"], &["pubspec.yaml"]),
];

/// Folders that are build output beside these manifests, if a rule ignores them too.
const BUILD_OUTPUT: [(&[&str], &[&str]); 8] = [
    (
        &[
            "dist",
            "build",
            "out",
            "coverage",
            ".output",
            ".yarn",
            "storybook-static",
            "test-results",
        ],
        &["package.json"],
    ),
    (&["dist", "build", "site", ".eggs"], &["pyproject.toml", "setup.py", "setup.cfg"]),
    (&["build", "out", ".kotlin", ".cxx"], GRADLE),
    (&["bin", "dist", "vendor"], &["go.mod"]),
    (&["build", "obj", "_build"], &["CMakeLists.txt", "Makefile", "meson.build", "conf.py"]),
    (&["_build", "deps"], &["mix.exs", "rebar.config", "dune-project"]),
    (&["build", ".build"], &["pubspec.yaml", "Package.swift"]),
    (&["vendor", "_site"], &["Gemfile"]),
];

/// Folder names that only tools use.
const TOOL_FOLDERS: &str = "node_modules bower_components .pnpm-store __pycache__ .pytest_cache \
    .mypy_cache .ruff_cache .hypothesis .tox .nox htmlcov .nyc_output .cache .gradle .next .nuxt \
    .svelte-kit .turbo .parcel-cache .vite .angular .docusaurus .sass-cache .terraform CMakeFiles \
    autom4te.cache .deps .libs .zig-cache .stack-work .direnv DerivedData playwright-report generated";

/// Files whose presence shows an ignored folder to be a build tree or an environment.
const BUILD_TREE_MARKERS: [&str; 6] = [
    "pyvenv.cfg",
    "conda-meta",
    "CMakeCache.txt",
    "build.ninja",
    "project.assets.json",
    "auto.conf",
];

/// The start of a valid tag, from the Cache Directory Tagging Specification.
const CACHE_TAG: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";

fn has_manifest_in(table: &[(&[&str], &[&str])], name: &[u8], has: impl Fn(&[u8]) -> bool) -> bool {
    table.iter().any(|(folders, manifests)| {
        folders.iter().any(|folder| folder.as_bytes() == name)
            && manifests.iter().any(|manifest| has(manifest.as_bytes()))
    })
}

fn has_cache_tag(dir: &Dir) -> bool {
    dir.read(b"CACHEDIR.TAG", CACHE_TAG.len() as u64).is_ok_and(|tag| tag == CACHE_TAG)
}

/// Whether a manifest in `parent` shows the folder `name` to hold dependencies.
pub(super) fn has_manifest_beside(parent: &Dir, name: &[u8]) -> bool {
    has_manifest_in(&DEPENDENCIES, name, |manifest| parent.stat(manifest).is_ok())
}

/// Whether the `entries` of the folder `name` show it to be a cache or an environment.
pub(super) fn is_marked_inside<'a>(
    dir: &Dir,
    name: &[u8],
    mut entries: impl Iterator<Item = &'a [u8]>,
) -> bool {
    if name == b"__pycache__" {
        return entries.all(|entry| entry.ends_with(b".pyc"));
    }
    entries.any(|entry| entry == b"pyvenv.cfg" || (entry == b"CACHEDIR.TAG" && has_cache_tag(dir)))
}

/// Whether the ignored folder `name` in `parent` can be made again. `has_sibling` answers by name
/// for the entries of `parent`.
pub(super) fn is_generated_folder(
    parent: &Dir,
    name: &[u8],
    has_sibling: impl Fn(&[u8]) -> bool,
) -> bool {
    let is_marked = |dir: Dir| {
        has_cache_tag(&dir)
            || BUILD_TREE_MARKERS.iter().any(|marker| dir.stat(marker.as_bytes()).is_ok())
    };
    is_generated_folder_name(name, has_sibling) || parent.child(name).is_ok_and(is_marked)
}

/// The part of [`is_generated_folder`] that names alone can tell.
pub(crate) fn is_generated_folder_name(name: &[u8], has_sibling: impl Fn(&[u8]) -> bool) -> bool {
    TOOL_FOLDERS.split_ascii_whitespace().any(|folder| folder.as_bytes() == name)
        || name.ends_with(b".egg-info")
        || has_manifest_in(&DEPENDENCIES, name, &has_sibling)
        || has_manifest_in(&BUILD_OUTPUT, name, &has_sibling)
}

/// Whether the ignored file `name` is a compiler's output, a cache or a log. `has_sibling` answers
/// by name for the entries beside it.
pub(crate) fn is_generated_file(name: &[u8], has_sibling: impl Fn(&[u8]) -> bool) -> bool {
    let (stem, extension) = name.rsplit_once_str(".").unwrap_or((name, b""));
    let has_sibling_ending_in = |ending: &[u8]| has_sibling(&[stem, ending].concat());
    match extension {
        b"o" | b"a" | b"so" | b"ko" | b"lo" | b"la" | b"dylib" | b"dll" | b"exe" | b"gch"
        | b"gcda" | b"gcno" | b"rlib" | b"pyc" | b"pyo" | b"pyd" | b"class" | b"tsbuildinfo"
        | b"log" | b"pid" | b"DS_Store" | b"coverage" | b"eslintcache" | b"dmypy" => true,
        // What make and Kbuild note beside an object file.
        b"cmd" if name.starts_with(b".") => true,
        b"d" if name.starts_with(b".") || has_sibling_ending_in(b".o") => true,
        b"obj" if has_sibling_ending_in(b".c") || has_sibling_ending_in(b".cpp") => true,
        b"js" | b"map" if has_sibling_ending_in(b".ts") => true,
        // A rotated log, or a library with a version.
        _ if name.contains_str(".log.") || name.contains_str(".so.") => true,
        _ if matches!(name, b"Thumbs.db" | b"nohup.out" | b"next-env.d.ts" | b"a.out") => true,
        // Kbuild notes the command that made each file, and make names a program after its object.
        _ => has_sibling(&[b".", name, b".cmd"].concat()) || has_sibling(&[name, b".o"].concat()),
    }
}
