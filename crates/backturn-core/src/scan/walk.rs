//! The first pass: stat everything, and keep the folders that differ from the cache.

use std::{
    io,
    ops::ControlFlow::{self, Break, Continue},
    sync::OnceLock,
};

use backturn_sys::{
    self as sys,
    dir::Dir,
    stamp::{FileKind, Stamp},
};

use super::{
    Scan,
    budget::Amount,
    cache::{Cached, Inputs, RawEntry, RawStamp, Record},
    data::{Role, Surroundings},
    databases, evidence, fingerprint, inventory,
    item::{Folder, Item, State, Visit, list, search},
    rules::{GIT_IGNORE_FILE, GitView, IGNORE_FILE, Rules, Scope, Verdict},
    stamp_fingerprint,
};
use crate::{
    base::{
        error::{Error, Result},
        fault,
        path::RelPath,
        path_tree::{PathTree, Pin},
        threads::visit_branches,
    },
    git::Repository,
    snapshot::Reason,
};

/// Each level holds a folder open, and systems allow as few as 256 or 1024 open files.
pub(super) const DEEPEST: usize = 200;
/// Raising this makes a scan judge every cached folder again, without reading its files again.
const RULES_VERSION: u32 = 2;
/// Larger folders are split between threads.
const FILES_PER_JOB: usize = 512;

/// What a folder inherits.
#[derive(Clone, Copy)]
struct Above<'a> {
    rules: Option<&'a Rules<'a>>,
    git: &'a GitView,
    fingerprint: u64,
    scope: Scope,
    look_for_evidence: bool,
    surroundings: Surroundings,
    pins: Option<&'a PathTree>,
    focus: Option<&'a PathTree>,
    depth: usize,
}

/// Why one path cannot be captured; or an error if the trouble is not that path's alone.
pub(super) fn reason_for(cause: io::Error, path: impl FnOnce() -> RelPath) -> Result<Reason> {
    // An error with no number is not the system's: the file changed while it was read.
    if sys::errno::is_path_replaced(&cause) || cause.raw_os_error().is_none() {
        Ok(Reason::Vanished)
    } else if sys::errno::is_out_of_resources(&cause) {
        Err(Error::io("read", path(), cause))
    } else {
        Ok(Reason::Unreadable)
    }
}

impl<'c> Scan<'c> {
    /// With a `focus`, whatever it does not name is taken to be as the cache has it.
    pub(super) fn walk_root(
        &self,
        root: &Dir,
        git: &GitView,
        focus: Option<&PathTree>,
    ) -> Result<Visit<'c>> {
        let above = Above {
            rules: None,
            git,
            fingerprint: fingerprint((
                RULES_VERSION,
                git.rules_fingerprint,
                self.request.settings.include(),
                self.limits.file_size,
                self.limits.included_file_size,
                self.limits.takes_large_included_as_data,
                self.limits.data.is_some(),
                self.allotment.fingerprint(),
            )),
            scope: Scope::Normal,
            look_for_evidence: false,
            surroundings: Surroundings::Project,
            pins: Some(self.request.pins),
            focus,
            depth: 0,
        };
        let cannot_read = |cause| Error::io("read", self.request.root.display(), cause);
        let stamp = root.stamp().map_err(cannot_read)?;
        let cached = self.cache.root();
        let items = list(root, &stamp, cached).map_err(cannot_read)?;
        self.walk(root, &stamp, RelPath::default(), items, cached, above)
    }

    fn walk(
        &self,
        dir: &Dir,
        stamp: &Stamp,
        path: RelPath,
        mut items: Vec<Item<'c>>,
        cached: Option<Record<'c>>,
        above: Above<'_>,
    ) -> Result<Visit<'c>> {
        let mut inputs = Inputs {
            stamp: RawStamp::new(stamp, self.clock.trusts(stamp)),
            inherited: above.inherited().into(),
            pins: above.pins_fingerprint().into(),
            ..Inputs::default()
        };
        let has = |name: &[u8]| search(&items, name).is_ok();
        let pinned = above.pins.map_or(Pin::None, PathTree::strongest);

        let (nested, mut above) = (OnceLock::new(), above);
        if !path.is_root()
            && has(b".git")
            && let Some(repo) = Repository::at(&self.request.root.join(&path))
        {
            if repo.is_linked_worktree() {
                return Ok(Visit::LeftOut(Reason::Worktree));
            }
            // A clone in an ignored folder is ignored data, whatever it tracks itself.
            if !above.surroundings.is_data() {
                above.git =
                    nested.get_or_init(|| GitView::new(self.request.env, Some(repo), path.clone()));
            }
        } else if above.look_for_evidence
            && evidence::is_marked_inside(dir, path.name(), items.iter().map(|item| &item.name[..]))
        {
            if pinned == Pin::None {
                return Ok(Visit::LeftOut(Reason::Dependency));
            }
            above.scope = Scope::Out(Reason::Dependency);
        }
        if self.request.first && has(b".gitattributes") {
            super::lock(&self.attribute_dirs).push(path.clone());
        }

        let rule_file =
            |name| has(name).then(|| stamp_fingerprint(self.clock, dir.stat(name).ok()));
        let (git_file, own_file) = (rule_file(GIT_IGNORE_FILE), rule_file(IGNORE_FILE));
        above.fingerprint =
            fingerprint((above.inherited(), above.git.rules_fingerprint, git_file, own_file));
        inputs.rules = above.fingerprint.into();
        if cached.is_none_or(|record| record.inputs.rules != inputs.rules) {
            above.focus = None;
        }
        let rules = Rules {
            parent: above.rules,
            dir,
            path: &path,
            git: above.git,
            scope: above.scope,
            git_file: git_file.map(|_| OnceLock::new()),
            own_file: own_file.map(|_| OnceLock::new()),
        };
        let has_ignored =
            self.judge(&mut items, &rules, cached.map(|record| record.inputs), &mut inputs);
        let may_hold_data = has_ignored || above.surroundings.is_data();
        if may_hold_data {
            above.surroundings = above.surroundings.with_entries(&items);
            self.assign_roles(&mut items, &rules, above.surroundings, above.focus);
        }
        self.examine(&mut items, &rules, Above { rules: Some(&rules), ..above })?;
        let mut data = Amount::default();
        if may_hold_data {
            data = self.data_among(&items, above.surroundings);
            self.add_to_data(data);
        }

        let unchanged = cached.filter(|record| {
            *record.inputs == inputs
                && record.entries.len() == items.len()
                && items
                    .iter()
                    .all(|item| item.cached.is_some_and(|old| item.to_raw() == Some(*old.entry)))
        });
        Ok(match unchanged {
            Some(record) => Visit::Unchanged(record.stored.into()),
            None => Visit::Changed(Box::new(Folder { path, inputs, items, data })),
        })
    }

    /// Gives each item its verdict, from the cache if nothing that it depends on has changed.
    /// Returns whether git may ignore any of them.
    fn judge(
        &self,
        items: &mut Vec<Item<'c>>,
        rules: &Rules<'_>,
        old: Option<&Inputs>,
        new: &mut Inputs,
    ) -> bool {
        let git = rules.git;
        let same_rules = old.is_some_and(|old| old.rules == new.rules);
        let same_index = old.is_some_and(|old| old.index == git.index_fingerprint);
        let mut used_index = git.config.sparse;
        for item in items.iter_mut() {
            let cached = item
                .cached
                .map(|old| old.entry)
                .filter(|old| same_rules && old.kind() == item.kind);
            let cached = cached.and_then(RawEntry::verdict).filter(|&verdict| {
                verdict != Verdict::Out(Reason::Sparse)
                    && (same_index || !verdict.depends_on_index())
            });
            item.verdict = cached.unwrap_or_else(|| self.verdict_of(item, rules));
            used_index |= item.verdict.depends_on_index();
        }
        if used_index {
            new.index = git.index_fingerprint.into();
        }
        for (name, is_dir) in git.sparse_names(rules.path) {
            if let Err(position) = search(items, name) {
                let kind = if is_dir { FileKind::Dir } else { FileKind::File };
                let absent = Item::new(name.to_vec().into(), kind, None);
                items.insert(position, Item { verdict: Verdict::Out(Reason::Sparse), ..absent });
            }
        }
        used_index
    }

    pub(super) fn verdict_of(&self, item: &Item<'_>, rules: &Rules<'_>) -> Verdict {
        if !self.forgotten.is_empty() && self.forgotten.contains(&rules.path.join(&item.name)) {
            return Verdict::Out(Reason::Forgotten);
        }
        rules.verdict(&item.name, item.kind == FileKind::Dir, &self.include)
    }

    /// Gives each item its state: files first, so that the limits are checked before going deeper.
    fn examine(&self, items: &mut [Item<'c>], rules: &Rules<'_>, here: Above<'_>) -> Result<()> {
        let examine_files = |items: &mut [Item<'c>]| {
            for item in items.iter_mut().filter(|item| item.kind != FileKind::Dir) {
                item.state = self.examine_file(item, rules, here)?;
                // Only its content shows a file to be a compiled program.
                if matches!((item.role, &item.state), (Role::Data, State::LeftOut(Reason::Ignored)))
                {
                    item.role = Role::Regenerable;
                }
            }
            self.count(items)
        };
        if items.len() > FILES_PER_JOB {
            let jobs = items.chunks_mut(FILES_PER_JOB).collect();
            visit_branches(jobs, here.depth, examine_files)?;
        } else {
            examine_files(items)?;
        }
        let is_forced = here.pins.is_some_and(|pins| pins.strongest() >= Pin::Forced);
        let side_file_limit = if is_forced { u64::MAX } else { self.limits.file_size };
        databases::keep_together(items, rules.dir, side_file_limit);

        let (mut folders, mut files, mut bytes) = (Vec::new(), 0, 0);
        for item in items.iter_mut().filter(|item| item.kind == FileKind::Dir) {
            match self.approach(item, rules, here) {
                Break(state) => item.state = state,
                Continue(above) => {
                    folders.push((item, above));
                    continue;
                }
            }
            if let State::Dir { visit: Visit::Unchanged(stored), .. } = &item.state {
                (files, bytes) = (files + stored.files.get(), bytes + stored.bytes.get());
                self.add_to_data(stored.data());
            }
        }
        self.add_to_totals(files, bytes)?;
        visit_branches(folders, here.depth, |(item, above)| {
            item.state = match self.enter(item, rules, above)? {
                State::Dir { visit: Visit::LeftOut(reason), .. } => State::LeftOut(reason),
                state => state,
            };
            Ok(())
        })?;
        for index in 0..items.len() {
            let Some(reason) = items[index].state.left_out() else { continue };
            self.leave_out(rules.path, &items[index], reason);
            if here.surroundings != Surroundings::Generated
                && is_data(items, &items[index], reason, rules.dir)
            {
                items[index].is_uncaptured_data = true;
                self.add_uncaptured_data(rules.path.join(&items[index].name), reason);
            }
        }
        Ok(())
    }

    fn examine_file(
        &self,
        item: &Item<'c>,
        rules: &Rules<'_>,
        here: Above<'_>,
    ) -> Result<State<'c>> {
        let limits = &self.limits;
        let pin =
            here.pins.and_then(|pins| pins.child(&item.name)).map_or(Pin::None, PathTree::here);
        let limit = match item.verdict {
            _ if item.role == Role::OverBudget && pin == Pin::None => {
                return Ok(State::LeftOut(Reason::OverBudget));
            }
            Verdict::Out(reason) if item.role != Role::Data && !pin.overrules(reason) => {
                return Ok(State::LeftOut(reason));
            }
            _ if pin >= Pin::Forced => u64::MAX,
            Verdict::Included if pin == Pin::None && item.role != Role::Data => {
                limits.file_size.min(limits.included_file_size)
            }
            _ => limits.file_size,
        };
        let old = item.cached.map(|old| old.entry).filter(|old| old.kind() == item.kind);
        let is_vouched_for = here
            .focus
            .is_some_and(|focus| focus.here() < Pin::Forced && focus.child(&item.name).is_none());
        if let Some((stamp, id)) = old
            .filter(|old| is_vouched_for && old.stamp.size() <= limit)
            .and_then(|old| Some((old.stamp, old.blob()?)))
        {
            return Ok(State::Stored { stamp, id });
        }
        let stamp = match rules.dir.stat(&item.name) {
            Ok(stamp) => stamp,
            Err(cause) => {
                return reason_for(cause, || rules.path.join(&item.name)).map(State::LeftOut);
            }
        };
        let is_program = || {
            matches!(State::for_file(item.cached, stamp, limit), State::Pending { .. })
                && evidence::is_program(rules.dir, &item.name, &stamp)
        };
        Ok(match stamp.kind() {
            FileKind::Special => State::LeftOut(Reason::Special),
            kind if kind != item.kind => State::LeftOut(Reason::Vanished),
            _ if item.role == Role::Data && pin == Pin::None && is_program() => {
                State::LeftOut(Reason::Ignored)
            }
            FileKind::File if stamp.size > limit => State::LeftOut(Reason::TooLarge),
            _ => match State::for_file(item.cached, stamp, limit) {
                // A survey reads no file, and would not find out.
                State::Pending { .. }
                    if self.request.list_all_left_out && item.is_unreadable(rules.dir) =>
                {
                    State::LeftOut(Reason::Unreadable)
                }
                state => state,
            },
        })
    }

    /// A subfolder's state if it need not be entered, or else what it inherits.
    fn approach<'a>(
        &self,
        item: &Item<'c>,
        rules: &Rules<'_>,
        here: Above<'a>,
    ) -> ControlFlow<State<'c>, Above<'a>> {
        let name = &item.name[..];
        let pins = here.pins.and_then(|pins| pins.child(name));
        let pinned = pins.map_or(Pin::None, PathTree::strongest);
        let look_for_evidence = here.git.repo.is_none() && item.verdict == Verdict::Visible;
        let scope = match (item.verdict, here.scope) {
            _ if look_for_evidence && evidence::has_manifest_beside(rules.dir, name) => {
                Scope::Out(Reason::Dependency)
            }
            (Verdict::Visible | Verdict::Wanted, _) => Scope::Normal,
            (Verdict::Included | Verdict::Demanded, _) => Scope::Whole(item.verdict),
            (Verdict::Out(reason), _) | (Verdict::Tracked, Scope::Out(reason)) => {
                Scope::Out(reason)
            }
            (Verdict::Tracked, _) => Scope::Out(Reason::Ignored),
        };
        match scope {
            _ if item.role == Role::OverBudget && pinned == Pin::None => {
                return Break(State::LeftOut(Reason::OverBudget));
            }
            // The walk is then made again, so the rest of the data need not be looked at.
            _ if item.role == Role::Data && self.has_too_much_data() => {
                return Break(State::LeftOut(Reason::OverBudget));
            }
            Scope::Out(reason)
                if item.role != Role::Data
                    && item.verdict != Verdict::Tracked
                    && !pinned.overrules(reason) =>
            {
                return Break(State::LeftOut(reason));
            }
            _ if here.depth >= DEEPEST => return Break(State::LeftOut(Reason::TooDeep)),
            _ => {}
        }

        let named = here.focus.and_then(|focus| focus.child(name));
        // A folder's mode is its parent's to record, so one that is looked at whole sees them all.
        let is_looked_at =
            here.focus.is_none_or(|focus| focus.here() >= Pin::Forced) || named.is_some();
        let focus = here
            .focus
            .map(|_| named.unwrap_or(PathTree::empty()))
            .filter(|focus| focus.here() != Pin::Whole);
        let has_sibling = |other: &[u8]| rules.dir.stat(other).is_ok();
        let surroundings = match item.role {
            Role::Data if here.surroundings == Surroundings::Database => Surroundings::Database,
            Role::Data => Surroundings::Data,
            Role::OverBudget => Surroundings::OverBudget,
            Role::Regenerable | Role::RegenerableByContent => Surroundings::Generated,
            Role::Ordinary
                if here.surroundings != Surroundings::Generated
                    && matches!(scope, Scope::Out(_))
                    && evidence::is_generated_folder(rules.dir, name, has_sibling) =>
            {
                Surroundings::Generated
            }
            Role::Ordinary => here.surroundings,
        };
        let above = Above {
            scope,
            look_for_evidence,
            surroundings,
            pins,
            focus,
            depth: here.depth + 1,
            ..here
        };
        match item.cached {
            Some(Cached { entry, folder: Some(stored) })
                if !is_looked_at
                    && entry.verdict() == Some(item.verdict)
                    && stored.needs_visit == 0
                    && (stored.inherited.get(), stored.pins.get())
                        == (above.inherited(), above.pins_fingerprint())
                    && [0, here.git.index_fingerprint].contains(&stored.index.get()) =>
            {
                Break(State::Dir {
                    permissions: entry.stamp.permissions(),
                    visit: Visit::Unchanged((*stored).into()),
                })
            }
            _ => Continue(above),
        }
    }

    fn enter(&self, item: &Item<'c>, rules: &Rules<'_>, above: Above<'_>) -> Result<State<'c>> {
        let name = &item.name[..];
        let cached = item.cached.and_then(|old| self.cache.record(old.entry.folder()?));
        let path = rules.path.join(name);
        let open = || {
            fault::point("read-folder")?;
            let dir = rules.dir.child(name)?;
            let stamp = dir.stamp()?;
            let items = list(&dir, &stamp, cached)?;
            Ok((dir, stamp, items))
        };
        let (dir, stamp, items) = match open() {
            Ok(opened) => opened,
            Err(cause) => return reason_for(cause, || path).map(State::LeftOut),
        };
        if self.is_own_folder(&dir, &stamp) {
            return Ok(State::LeftOut(Reason::Store));
        }
        let visit = self.walk(&dir, &stamp, path, items, cached, above)?;
        Ok(State::Dir { permissions: stamp.permissions(), visit })
    }
}

impl Above<'_> {
    fn inherited(&self) -> u64 {
        self.fingerprint ^ u64::from(self.scope.to_byte()) ^ ((self.surroundings as u64) << 8)
    }

    fn pins_fingerprint(&self) -> u64 {
        self.pins.map_or(0, fingerprint)
    }
}

impl Pin {
    fn overrules(self, reason: Reason) -> bool {
        match reason {
            Reason::Ignored | Reason::Dependency => self >= Self::Named,
            Reason::Excluded => self >= Self::Forced,
            _ => false,
        }
    }
}

/// Whether `item`, which is left out for `reason`, may hold something that no tool can make again.
fn is_data(items: &[Item<'_>], item: &Item<'_>, reason: Reason, dir: &Dir) -> bool {
    let has_sibling = |name: &[u8]| search(items, name).is_ok();
    match item.kind {
        _ if !reason.may_hide_data() || item.role.is_regenerable() => false,
        FileKind::Dir if matches!(reason, Reason::Ignored | Reason::Excluded) => {
            !evidence::is_generated_folder(dir, &item.name, has_sibling)
        }
        FileKind::Dir => true,
        _ => inventory::is_data_file(&item.name, has_sibling),
    }
}
