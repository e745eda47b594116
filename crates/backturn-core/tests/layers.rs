//! Keeps the engine's layers, and the seam to the operating system, from eroding.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// The engine's modules, the lowest first. Each may use only those before it.
const LAYERS: &[&str] = &[
    "base",
    "settings",
    "git",
    "store",
    "snapshot",
    "git_state",
    "scan",
    "saved",
    "history",
    "diff",
    "plan",
    "repo",
    "publish",
    "borrowed",
    "record",
    "query",
    "planning",
    "apply",
    "copy",
    "bisect",
    "fork",
    "upkeep",
    "daemon",
    "workspace",
    "internal",
    "fuzz",
];

/// Every source file of a crate, by its path below `src`, without its comments.
fn sources(crate_name: &str) -> Vec<(PathBuf, String)> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(crate_name).join("src");
    let (mut folders, mut found) = (vec![src.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
                let name = path.strip_prefix(&src).unwrap().to_owned();
                found.push((name, code.collect::<Vec<_>>().join("\n")));
            }
        }
    }
    assert!(!found.is_empty());
    found
}

fn first_word(code: &str) -> &str {
    code.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

/// The names that directly follow `crate::`, those in a `{…}` group too.
fn names_from_the_root(code: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        names.push(first_word(rest));
        let mut depth = 0;
        for (offset, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            if depth == 0 {
                break;
            }
            if depth == 1 && matches!(character, '{' | ',') {
                names.push(first_word(&rest[offset + 1..]));
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn a_module_uses_only_the_layers_below_it() {
    assert_eq!(names_from_the_root("use crate::{a::{b, c}, d}; crate::e::f"), ["a", "d", "e"]);
    let rank = |name: &str| LAYERS.iter().position(|&layer| layer == name);
    let mut breaches = Vec::new();
    for (path, code) in sources("backturn-core") {
        let module = first_word(path.to_str().unwrap());
        if module == "lib" {
            continue;
        }
        let own = rank(module).unwrap_or_else(|| panic!("add `{module}` to LAYERS"));
        // A name that the root re-exports hides its layer, so it counts as the facade's.
        let breaks_order = |name: &&str| rank(name).or(rank("workspace")) > Some(own);
        for name in names_from_the_root(&code).into_iter().filter(breaks_order) {
            breaches.push(format!("{} uses crate::{name}", path.display()));
        }
    }
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn only_the_sys_crate_names_the_system() {
    let mut breaches = Vec::new();
    for crate_name in ["backturn-core", "backturn-agents", "backturn"] {
        for (path, code) in sources(crate_name) {
            let crates = ["os::unix", "os::fd", "os::windows", "std::os", "rustix", "libc::"];
            // The second gives a path that compares wrongly on Windows, and on a disk that folds.
            for name in crates.into_iter().chain(["windows_sys", ".canonicalize()"]) {
                if code.contains(name) {
                    breaches.push(format!("{crate_name}/src/{} names {name}", path.display()));
                }
            }
        }
    }
    assert!(breaches.is_empty(), "{breaches:#?}");
}
