//! Telling what a tool can make again (dependencies, build output, caches and logs) from data.
//!
//! A common name alone proves nothing: `target`, `build` or `vendor` can hold anyone's work. The
//! evidence is a manifest beside the folder, what is inside it, or a name that only a tool uses.

use backturn_sys::{
    dir::{Dir, NamedEntry},
    stamp::{FileKind, Stamp},
};
use bstr::ByteSlice;

use super::build_output;

/// A folder with more entries is only searched for markers.
const MOST_LISTED: usize = 20_000;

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

/// Folders that a tool fills beside these manifests, if a rule ignores them too.
const WORK_FOLDERS: [(&[&str], &[&str]); 4] = [
    (&[".output", ".yarn"], &["package.json"]),
    (&[".eggs"], &["pyproject.toml", "setup.py", "setup.cfg"]),
    (&[".kotlin", ".cxx"], GRADLE),
    (&[".build"], &["Package.swift"]),
];

/// Folder names that only tools use.
const TOOL_FOLDERS: &str = "node_modules bower_components .pnpm-store __pycache__ .pytest_cache \
    .mypy_cache .ruff_cache .hypothesis .tox .nox htmlcov .nyc_output .cache .gradle .next .nuxt \
    .svelte-kit .turbo .parcel-cache .vite .angular .docusaurus .sass-cache .terraform CMakeFiles \
    autom4te.cache .deps .libs .zig-cache .stack-work .direnv DerivedData playwright-report \
    .ipynb_checkpoints .swc";

/// File names that only tools use.
const TOOL_FILES: [&str; 11] = [
    "CTestCostData.txt",
    "Thumbs.db",
    "nohup.out",
    "next-env.d.ts",
    "a.out",
    "CMakeCache.txt",
    "compile_commands.json",
    "coverage.xml",
    "coverage.out",
    "cover.out",
    "lcov.info",
];

/// Files whose presence shows an ignored folder to be a build tree or an environment.
const BUILD_TREE_MARKERS: [&str; 7] = [
    "lcov-report",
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

pub(super) fn has_entry(entries: &[NamedEntry], name: &[u8]) -> bool {
    entries.binary_search_by(|(other, _)| other[..].cmp(name)).is_ok()
}

fn has_marker(dir: &Dir) -> bool {
    has_cache_tag(dir) || BUILD_TREE_MARKERS.iter().any(|name| dir.stat(name.as_bytes()).is_ok())
}

/// Whether a marker in the folder `name` shows it to be a cache, a build tree or an environment.
pub(super) fn is_marked_folder(parent: &Dir, name: &[u8]) -> bool {
    parent.child(name).is_ok_and(|dir| has_marker(&dir))
}

/// Whether the folder `name` in `parent` can be made again, even if no rule ignores it.
pub(crate) fn is_dependency_folder(parent: &Dir, name: &[u8]) -> bool {
    let is_marked = |dir: Dir| {
        let entries = dir.list().unwrap_or_default();
        is_marked_inside(&dir, name, entries.iter().map(|(name, _)| &name[..]))
    };
    has_manifest_beside(parent, name) || parent.child(name).is_ok_and(is_marked)
}

/// Whether the ignored folder `name` in `parent` can be made again. `has_sibling` answers by name
/// for the entries of `parent`.
pub(crate) fn is_generated_folder(
    parent: &Dir,
    name: &[u8],
    has_sibling: impl Fn(&[u8]) -> bool,
) -> bool {
    if is_tool_folder(name, &has_sibling) {
        return true;
    }
    let Ok(dir) = parent.child(name) else { return false };
    if has_marker(&dir) {
        return true;
    }
    let Ok(Some(entries)) = dir.list_up_to(MOST_LISTED) else { return false };
    let is_generated = |(name, kind): &NamedEntry| {
        *kind != FileKind::Dir && is_generated_file(name, |other| has_entry(&entries, other))
    };
    (!entries.is_empty() && entries.iter().all(is_generated))
        || build_output::is_build_output(&dir, name, &entries, has_sibling)
}

/// The part of [`is_generated_folder`] that names alone can prove.
pub(super) fn is_tool_folder(name: &[u8], has_sibling: impl Fn(&[u8]) -> bool) -> bool {
    TOOL_FOLDERS.split_ascii_whitespace().any(|folder| folder.as_bytes() == name)
        || name.ends_with(b".egg-info")
        || has_manifest_in(&DEPENDENCIES, name, &has_sibling)
        || has_manifest_in(&WORK_FOLDERS, name, &has_sibling)
}

/// The best guess at [`is_generated_folder`] for a folder of which only the name is known.
pub(crate) fn is_generated_folder_name(name: &[u8], has_sibling: impl Fn(&[u8]) -> bool) -> bool {
    is_tool_folder(name, &has_sibling) || build_output::is_expected(name, &has_sibling)
}

/// Whether the file `name`, which has this stamp, is a compiled program. Those have no extension
/// to go by, so this reads the start of each executable file.
pub(super) fn is_program(dir: &Dir, name: &[u8], stamp: &Stamp) -> bool {
    const ELF: &[u8] = b"\x7fELF";
    const MACH_O: &[u8] = b"\xcf\xfa\xed\xfe";
    stamp.kind() == FileKind::File
        && stamp.permissions() & 0o100 != 0
        && dir.read(name, 4).is_ok_and(|start| start == ELF || start == MACH_O)
}

/// Whether the ignored file `name` is a compiler's output, a cache or a log. `has_sibling` answers
/// by name for the entries beside it.
pub(crate) fn is_generated_file(name: &[u8], has_sibling: impl Fn(&[u8]) -> bool) -> bool {
    let (stem, extension) = name.rsplit_once_str(".").unwrap_or((name, b""));
    let has_sibling_ending_in = |ending: &[u8]| has_sibling(&[stem, ending].concat());
    let is_typescript = |module: &[u8]| has_sibling(&[module, b".ts"].concat());
    match extension {
        b"o" | b"a" | b"so" | b"ko" | b"lo" | b"la" | b"dylib" | b"dll" | b"exe" | b"gch"
        | b"gcda" | b"gcno" | b"rlib" | b"pyc" | b"pyo" | b"pyd" | b"class" | b"tsbuildinfo"
        | b"log" | b"pid" | b"DS_Store" | b"coverage" | b"eslintcache" | b"dmypy" => true,
        // What make and Kbuild note beside an object file.
        b"cmd" if name.starts_with(b".") => true,
        b"d" if name.starts_with(b".") || has_sibling_ending_in(b".o") => true,
        b"obj" if has_sibling_ending_in(b".c") || has_sibling_ending_in(b".cpp") => true,
        b"js" if has_sibling_ending_in(b".ts") => true,
        b"map" if stem.ends_with(b".js") || stem.ends_with(b".css") => true,
        b"ts" if stem.strip_suffix(b".d").is_some_and(is_typescript) => true,
        b"aux" | b"toc" | b"out" | b"fls" | b"fdb_latexmk" if has_sibling_ending_in(b".tex") => {
            true
        }
        // What CMake writes beside its cache, when it builds among the sources.
        _ if matches!(name, b"Makefile" | b"cmake_install.cmake" | b"CTestTestfile.cmake") => {
            has_sibling(b"CMakeFiles")
        }
        // A rotated log, or a library with a version.
        _ if name.contains_str(".log.") || name.contains_str(".so.") => true,
        _ if TOOL_FILES.iter().any(|file| file.as_bytes() == name) => true,
        // Kbuild notes the command that made each file, and make names a program after its object.
        _ => has_sibling(&[b".", name, b".cmd"].concat()) || has_sibling(&[name, b".o"].concat()),
    }
}
