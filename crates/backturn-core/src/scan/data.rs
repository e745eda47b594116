//! Telling ignored data from the rest of what git ignores, during the walk.
//!
//! The rules only say that an entry is ignored, and the stat cache keeps that verdict. Its role
//! depends on its neighbours and its content too, so it is worked out at each visit.

use backturn_sys::stamp::FileKind;

use super::{
    Scan,
    budget::Amount,
    evidence,
    item::{Item, State, search},
    rules::{Rules, Scope, Verdict},
};
use crate::{
    base::{database, path::RelPath, path_tree::PathTree, path_tree::Pin},
    snapshot::Reason,
};

/// What an entry is to the capture of ignored data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The rules alone decide.
    Ordinary,
    /// It is ignored, and a tool can make it again.
    Regenerable,
    /// The same, by evidence inside the folder, where the daemon has no watch.
    RegenerableByContent,
    Data,
    OverBudget,
}

impl Role {
    pub(super) fn is_data(self) -> bool {
        matches!(self, Self::Data | Self::OverBudget)
    }

    pub(super) fn is_regenerable(self) -> bool {
        matches!(self, Self::Regenerable | Self::RegenerableByContent)
    }
}

/// What a folder is, as far as that decides the roles of its entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Surroundings {
    /// Any ignored data in it is the top of its own tree.
    Project,
    /// Build output or the like, which is entered for a few paths.
    Generated,
    Data,
    /// A database server's folder, in which even a `.log` file is data.
    Database,
    /// Data that is past the budget, and is entered for a few paths.
    OverBudget,
}

impl Surroundings {
    pub(super) fn is_data(self) -> bool {
        matches!(self, Self::Data | Self::Database | Self::OverBudget)
    }

    /// These surroundings, once the folder's own entries are known.
    pub(super) fn with_entries(self, items: &[Item<'_>]) -> Self {
        let has = |name: &[u8]| search(items, name).is_ok();
        // A copy of a project brings along a store that lies in it, which ignores itself.
        if has(b"backturn") && has(b"objects") && has(b"HEAD") {
            Self::Generated
        } else if self == Self::Data && database::is_data_folder(has) {
            Self::Database
        } else {
            self
        }
    }
}

impl<'c> Scan<'c> {
    /// Gives each ignored item its role.
    pub(super) fn assign_roles(
        &self,
        items: &mut [Item<'c>],
        rules: &Rules<'_>,
        surroundings: Surroundings,
        focus: Option<&PathTree>,
    ) {
        if self.limits.data.is_none() || surroundings == Surroundings::Generated {
            return;
        }
        let mut has_data = false;
        for index in 0..items.len() {
            let item = &items[index];
            if !self.may_be_data(item, rules) {
                continue;
            }
            let is_vouched_for = focus.is_some_and(|focus| {
                focus.here() < Pin::Forced && focus.child(&item.name).is_none()
            });
            items[index].role = match item.cached {
                Some(old) if is_vouched_for && old.folder.is_some() && old.entry.is_data() => {
                    Self::role_by_name(items, item).unwrap_or(Role::Data)
                }
                _ => self.role_by_evidence(items, item, rules, surroundings),
            };
            has_data |= items[index].role == Role::Data;
        }
        if !has_data {
            return;
        }
        if surroundings == Surroundings::Project {
            self.add_to_census(items, rules);
        }
        for item in items.iter_mut().filter(|item| item.role == Role::Data) {
            let is_loose = surroundings == Surroundings::Project && item.kind != FileKind::Dir;
            if surroundings == Surroundings::OverBudget
                || self.allotment.leaves_out(rules.path, &item.name, is_loose)
            {
                item.role = Role::OverBudget;
            }
            if surroundings == Surroundings::Project && item.role == Role::Data {
                self.add_data_root(rules.path, &item.name);
            }
        }
    }

    /// Whether the rules would leave `item` out just because git ignores it.
    pub(super) fn may_be_data(&self, item: &Item<'_>, rules: &Rules<'_>) -> bool {
        match item.verdict {
            Verdict::Out(Reason::Ignored) => true,
            // A database that has outgrown `capture.include` deserves no less than other data.
            Verdict::Included if item.kind == FileKind::File && rules.scope == Scope::Normal => {
                self.limits.takes_large_included_as_data
                    && (rules.dir.stat(&item.name))
                        .is_ok_and(|stamp| stamp.size > self.limits.included_file_size)
            }
            _ => false,
        }
    }

    /// The role of a folder whose name, with the manifests beside it, shows it to be a tool's.
    fn role_by_name(items: &[Item<'_>], item: &Item<'_>) -> Option<Role> {
        evidence::is_tool_folder(&item.name, |name| search(items, name).is_ok())
            .then_some(Role::Regenerable)
    }

    /// The role of an ignored `item` among `items`, whatever the budget.
    pub(super) fn role_by_evidence(
        &self,
        items: &[Item<'c>],
        item: &Item<'c>,
        rules: &Rules<'_>,
        surroundings: Surroundings,
    ) -> Role {
        let has_sibling = |name: &[u8]| search(items, name).is_ok();
        if surroundings == Surroundings::Database {
            return Role::Data;
        }
        if item.kind != FileKind::Dir {
            let is_generated = evidence::is_generated_file(&item.name, has_sibling);
            return if is_generated { Role::Regenerable } else { Role::Data };
        }
        if let Some(role) = Self::role_by_name(items, item) {
            return role;
        }
        let as_data = item.cached.filter(|old| old.entry.is_data()).and_then(|old| old.folder);
        let record = as_data.and_then(|stored| self.cache.record(stored.offset.get()));
        let has_same_entries = record.is_some_and(|record| {
            rules.dir.stat(&item.name).is_ok_and(|stamp| record.inputs.stamp.matches(&stamp))
        });
        let is_generated = if has_same_entries {
            false
        } else if as_data.is_some_and(|stored| stored.data_bytes.get() > 0) {
            // A build that writes beside someone's files does not make those build output.
            evidence::is_marked_folder(rules.dir, &item.name)
        } else {
            evidence::is_generated_folder(rules.dir, &item.name, has_sibling)
        };
        if is_generated { Role::RegenerableByContent } else { Role::Data }
    }

    /// Notes the top of a tree of captured data, if the caller has asked for lists.
    fn add_data_root(&self, folder: &RelPath, name: &[u8]) {
        if self.request.list_all_left_out {
            super::lock(&self.data_roots).push(folder.join(name));
        }
    }

    /// What a folder's own entries take of the budget.
    pub(super) fn data_among(&self, items: &[Item<'_>], surroundings: Surroundings) -> Amount {
        let mut amount = Amount::default();
        for item in items.iter().filter(|item| item.role == Role::Data) {
            // A larger file is only here because a plan must store it.
            if let Some(bytes) = item.state.size().filter(|&size| size <= self.limits.file_size) {
                amount += Amount::file(bytes);
            }
        }
        let is_captured = |item: &Item<'_>| !matches!(item.state, State::LeftOut(_));
        if surroundings == Surroundings::Data && !items.iter().any(is_captured) {
            amount += Amount::EMPTY_FOLDER;
        }
        amount
    }
}
