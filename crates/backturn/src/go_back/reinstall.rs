//! Dependencies are in no checkpoint. When their manifest goes back, the user must install them.

use std::{collections::HashMap, path::Path};

use backturn_core::{ChangeKind, Plan};

/// A package manager's manifest, its lock file, and its install command. Of those with one
/// manifest, the first whose lock file is there counts, or else the last.
const MANAGERS: &[(&str, &str, &str)] = &[
    ("package.json", "pnpm-lock.yaml", "pnpm install"),
    ("package.json", "yarn.lock", "yarn install"),
    ("package.json", "bun.lock", "bun install"),
    ("package.json", "bun.lockb", "bun install"),
    ("package.json", "package-lock.json", "npm install"),
    ("pyproject.toml", "uv.lock", "uv sync"),
    ("pyproject.toml", "poetry.lock", "poetry install"),
    ("pyproject.toml", "pdm.lock", "pdm install"),
    ("pyproject.toml", "", "pip install -e ."),
    ("requirements.txt", "", "pip install -r requirements.txt"),
    ("Pipfile", "Pipfile.lock", "pipenv install"),
    ("Cargo.toml", "Cargo.lock", "cargo fetch"),
    ("go.mod", "go.sum", "go mod download"),
    ("Gemfile", "Gemfile.lock", "bundle install"),
    ("composer.json", "composer.lock", "composer install"),
    ("Podfile", "Podfile.lock", "pod install"),
    ("pubspec.yaml", "pubspec.lock", "dart pub get"),
    ("mix.exs", "mix.lock", "mix deps.get"),
];

/// One note for each install command that `plan` calls for in the workspace at `root`.
pub(super) fn notes(root: &Path, plan: &Plan) -> Vec<String> {
    let planned: HashMap<&Path, ChangeKind> =
        plan.changes.iter().map(|change| (change.path.as_ref(), change.kind())).collect();
    let will_exist = |path: &Path| match planned.get(path) {
        Some(kind) => *kind != ChangeKind::Deleted,
        None => root.join(path).is_file(),
    };
    let mut commands = Vec::new();
    let mut notes = Vec::new();
    for change in plan.changes.iter().filter(|change| change.kind() != ChangeKind::Mode) {
        let path: &Path = change.path.as_ref();
        let name = path.file_name().unwrap_or_default();
        let Some((manifest, ..)) = MANAGERS.iter().find(|it| name == it.0 || name == it.1) else {
            continue;
        };
        let folder = path.parent().unwrap_or(Path::new(""));
        // In a monorepo, the lock file is in a folder further up.
        let has_lock = |lock: &str| {
            !lock.is_empty() && folder.ancestors().any(|up| will_exist(&up.join(lock)))
        };
        let candidates = || MANAGERS.iter().filter(|it| it.0 == *manifest);
        let manager = candidates().find(|it| has_lock(it.1)).or(candidates().next_back());
        let Some((.., command)) = manager else { continue };
        if will_exist(&folder.join(manifest)) && !commands.contains(&(folder, command)) {
            commands.push((folder, command));
            let place =
                if folder == "" { String::new() } else { format!(" in {}", folder.display()) };
            notes.push(format!("{} changes, so run `{command}`{place} afterwards", change.path));
        }
    }
    notes
}
