//! What happened to a repository between two states, in words.

use std::{cell::LazyCell, collections::BTreeSet};

use super::{
    Ancestry, GitState, RefName, Stash, Target, head_name, is_remote_tracking, read::OPERATIONS,
};
use crate::{base::text::headline, store::Objects};

/// One thing that happened to the project's git.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GitChange {
    /// What happened, such as `deleted branch spike (was 5c66b2d)`.
    pub words: String,
    /// It dropped a branch, a tag, a commit, a stash or the repository.
    pub is_loss: bool,
    /// The ref's full name, if a ref changed.
    pub name: Option<String>,
    /// The ref's value before: an object's id, or the name of another ref.
    pub old: Option<String>,
    /// Its value afterwards.
    pub new: Option<String>,
}

impl GitChange {
    fn new(words: impl Into<String>, is_loss: bool) -> Self {
        Self { words: words.into(), is_loss, name: None, old: None, new: None }
    }

    fn of_ref(self, name: &RefName, old: Option<&Target>, new: Option<&Target>) -> Self {
        let text = |name: &RefName| String::from_utf8_lossy(name.as_bytes()).into_owned();
        let value = |target: &Target| match target {
            Target::Object(id) => id.clone(),
            Target::Ref(other) => text(other),
        };
        Self { name: Some(text(name)), old: old.map(value), new: new.map(value), ..self }
    }
}

/// The names of the refs whose change from `old` to `new` is this workspace's doing, and can go back.
pub(super) fn changed_refs<'a>(old: &'a GitState, new: &'a GitState) -> BTreeSet<&'a RefName> {
    let mut names: BTreeSet<&RefName> = old.refs.keys().chain(new.refs.keys()).collect();
    names.retain(|&name| {
        let follows_remote = is_remote_tracking(name) && new.refs.contains_key(name);
        let is_elsewhere = new.elsewhere.contains(name);
        old.refs.get(name) != new.refs.get(name) && !follows_remote && !is_elsewhere
    });
    names
}

/// The stashes of `these` that `those` lack.
pub(super) fn stashes_not_in<'a>(these: &'a [Stash], those: &[Stash]) -> Vec<&'a Stash> {
    these.iter().filter(|stash| !those.iter().any(|other| other.is_same_as(stash))).collect()
}

/// The changes from `old` to `new`, with the losses first. It is empty if none can go back.
pub(crate) fn changes(objects: &Objects, old: &GitState, new: &GitState) -> Vec<GitChange> {
    match (old.exists, new.exists) {
        (true, true) => {}
        (true, false) => return vec![GitChange::new("removed .git", true)],
        (false, true) => return vec![GitChange::new("created .git", false)],
        (false, false) => return Vec::new(),
    }
    let ancestry = LazyCell::new(|| Ancestry::new(objects));
    let mut changes = Vec::new();
    if new.lacks_objects && !old.lacks_objects {
        changes.push(GitChange::new("removed git's objects", true));
    }
    for name in changed_refs(old, new) {
        let (before, after) = (old.refs.get(name), new.refs.get(name));
        let change = if *name == head_name() {
            head_change(&ancestry, old, new)
        } else {
            ref_change(&ancestry, name, before, after)
        };
        changes.push(change.of_ref(name, before, after));
    }
    changes.extend(stash_changes(old, new));
    changes.extend(operation_change(old, new));
    // A commit or a switch changes the index as a matter of course.
    if old.index != new.index && (old.head_commit() == new.head_commit() || changes.is_empty()) {
        changes.push(GitChange::new("changed what is staged", false));
    }
    let files: BTreeSet<&String> = old.files.keys().chain(new.files.keys()).collect();
    for name in files {
        let verb = match (old.files.get(name), new.files.get(name)) {
            (before, after) if before == after => continue,
            (None, _) => "created",
            (_, None) => "deleted",
            _ => "changed",
        };
        changes.push(GitChange::new(format!("{verb} .git/{name}"), false));
    }
    changes.sort_by_key(|change| !change.is_loss);
    changes
}

/// A warning for each branch that loses commits which a remote has, if `now` becomes `target`.
pub(crate) fn pushed_commits_warnings(
    objects: &Objects,
    now: &GitState,
    target: &GitState,
) -> Vec<String> {
    let pushed = now.tips(is_remote_tracking);
    if pushed.is_empty() || !target.exists {
        return Vec::new();
    }
    let ancestry = Ancestry::new(objects);
    let mut warnings = Vec::new();
    for name in changed_refs(target, now) {
        let (kind, branch) = kind_and_short_name(name);
        let Some(tip) = now.refs.get(name).and_then(Target::object).filter(|_| kind == "branch")
        else {
            continue;
        };
        let staying = match target.refs.get(name).and_then(Target::object) {
            Some(earlier) => vec![earlier],
            None => target.tips(|other| other.as_bytes().starts_with(b"refs/heads/")),
        };
        let going = ancestry.count_only_in(tip, &staying);
        let unpushed = ancestry.count_only_in(tip, &[&staying[..], &pushed].concat());
        let what = match going.zip(unpushed) {
            Some((going, unpushed)) if going > unpushed => commits(going - unpushed),
            None if pushed.contains(&tip) => "a commit".to_owned(),
            _ => continue,
        };
        warnings.push(format!(
            "{branch} loses work that was already pushed ({what}); the remote keeps it"
        ));
    }
    warnings
}

/// What kind of ref `name` is, and its name as people say it.
fn kind_and_short_name(name: &RefName) -> (&'static str, String) {
    let kinds = [
        ("refs/heads/", "branch"),
        ("refs/tags/", "tag"),
        ("refs/remotes/", "remote-tracking branch"),
    ];
    for (prefix, kind) in kinds {
        if let Some(short) = name.as_bytes().strip_prefix(prefix.as_bytes()) {
            return (kind, RefName::from_bytes(short).to_string());
        }
    }
    ("ref", name.to_string())
}

fn short(target: &Target) -> String {
    match target {
        Target::Object(id) => format!("{id:.7}"),
        Target::Ref(name) => kind_and_short_name(name).1,
    }
}

fn commits(count: usize) -> String {
    if count == 1 { "1 commit".to_owned() } else { format!("{count} commits") }
}

fn ref_change(
    ancestry: &Ancestry,
    name: &RefName,
    old: Option<&Target>,
    new: Option<&Target>,
) -> GitChange {
    let (kind, short_name) = kind_and_short_name(name);
    let is_precious = matches!(kind, "branch" | "tag");
    let (old, new) = match (old, new) {
        (Some(old), Some(new)) => (old, new),
        (Some(old), None) => {
            let words = format!("deleted {kind} {short_name} (was {})", short(old));
            return GitChange::new(words, is_precious);
        }
        (None, _) => return GitChange::new(format!("created {kind} {short_name}"), false),
    };
    let counts = || {
        let (old, new) = old.object().zip(new.object()).filter(|_| kind == "branch")?;
        ancestry.count_only_in(old, &[new]).zip(ancestry.count_only_in(new, &[old]))
    };
    let was = short(old);
    match counts() {
        Some((0, added)) => {
            GitChange::new(format!("added {} to {short_name}", commits(added)), false)
        }
        Some((dropped, 0)) => GitChange::new(
            format!("dropped {} from {short_name} (was {was})", commits(dropped)),
            true,
        ),
        Some((dropped, added)) => GitChange::new(
            format!("dropped {} from {short_name} and added {added} (was {was})", commits(dropped)),
            true,
        ),
        None => GitChange::new(
            format!("moved {kind} {short_name} from {was} to {}", short(new)),
            is_precious,
        ),
    }
}

fn head_change(ancestry: &Ancestry, old: &GitState, new: &GitState) -> GitChange {
    let (before, after) = match (old.head(), new.head()) {
        (Some(before), Some(after)) => (before, after),
        (_, None) => return GitChange::new("removed .git/HEAD", true),
        (None, _) => return GitChange::new("created .git/HEAD", false),
    };
    let words = format!("switched from {} to {}", short(before), short(after));
    // Commits that were made on a detached HEAD are dropped by leaving it. A rebase means to do so.
    let Some(left) = before.object().filter(|_| old.operation.is_empty()) else {
        return GitChange::new(words, false);
    };
    match ancestry.count_only_in(left, &new.tips(|_| true)) {
        Some(dropped @ 1..) => {
            GitChange::new(format!("{words}, which dropped {}", commits(dropped)), true)
        }
        _ => GitChange::new(words, false),
    }
}

fn stash_changes(old: &GitState, new: &GitState) -> Vec<GitChange> {
    let name = RefName::from_bytes("refs/stash");
    let target = |stash: &Stash| Target::Object(stash.commit.clone());
    let mut changes = Vec::new();
    for stash in stashes_not_in(&old.stash, &new.stash) {
        let words =
            format!("dropped stash \"{}\" (was {:.7})", headline(&stash.message, 48), stash.commit);
        changes.push(GitChange::new(words, true).of_ref(&name, Some(&target(stash)), None));
    }
    for stash in stashes_not_in(&new.stash, &old.stash) {
        // It is only what was left of the list when the reflogs expired.
        if stash.date.is_empty() {
            continue;
        }
        let words = format!("stashed \"{}\"", headline(&stash.message, 48));
        changes.push(GitChange::new(words, false).of_ref(&name, None, Some(&target(stash))));
    }
    changes
}

fn operation_change(old: &GitState, new: &GitState) -> Option<GitChange> {
    let under_way = |state: &GitState| {
        let has = |marker: &str| state.operation.keys().any(|name| name.starts_with(marker));
        OPERATIONS.iter().find(|(marker, _)| has(marker)).map(|(_, operation)| *operation)
    };
    let words = match (under_way(old), under_way(new)) {
        _ if old.operation == new.operation => return None,
        (Some(before), Some(after)) if before == after => format!("went on with the {after}"),
        (_, Some(after)) => format!("began a {after}"),
        (Some(before), None) => format!("ended the {before}"),
        (None, None) => return None,
    };
    Some(GitChange::new(words, false))
}
