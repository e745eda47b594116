//! Verifying a store, and mending it as far as its data still exists anywhere.

use std::{collections::HashSet, path::PathBuf};

use super::{Upkeep, forget, garbage, git, lock_upkeep, outside, saved};
use crate::{
    base::{error::Result, id::Id, path::RelPath},
    git::Repository,
    history::{History, Rewrite},
    repo::Locked,
    snapshot::{Losses, Reason},
    store::{HISTORY_REF, ReachableObjects, RefNames, Store, layout},
};

/// What a check found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Checked {
    /// How many checkpoints were read.
    pub checkpoints: usize,
    /// What is wrong with the store's files, in words. After a repair, what was.
    pub damage: Vec<String>,
    /// The checkpoints that lack content. After a repair, those for which it exists nowhere.
    pub losses: Vec<Loss>,
}

/// A checkpoint that lacks content.
#[derive(Debug)]
#[non_exhaustive]
pub struct Loss {
    /// Its name as a point.
    pub point: String,
    /// Which moment that is.
    pub words: String,
    /// The paths that it cannot give back. If there are none, it can give back nothing.
    pub paths: Vec<RelPath>,
}

impl Checked {
    /// Whether nothing was wrong.
    pub fn is_sound(&self) -> bool {
        self.damage.is_empty() && self.losses.is_empty()
    }
}

impl Upkeep<'_> {
    /// Reads every file of the store, and every object of every checkpoint.
    pub(crate) fn check(&self) -> Result<Checked> {
        let store = self.repo.store()?;
        let _only_one = lock_upkeep(store, &self.repo.env.progress)?;
        let (history, damage) = {
            let mut locked = self.repo.lock()?;
            let history = locked.whole_history()?;
            let damage = [wrong_refs(store, &history), saved::damage(store)].concat();
            (history, damage)
        };
        Ok(self.examine(store, &history, damage).0)
    }

    /// Also returns the damaged packs.
    fn examine(
        &self,
        store: &Store,
        history: &History,
        mut damage: Vec<String>,
    ) -> (Checked, Vec<PathBuf>) {
        let packs = store.damaged_packs(&self.repo.env.progress);
        let files = packs.iter().cloned().chain(store.damaged_files());
        damage.extend(files.map(|path| format!("{} is damaged", path.display())));
        damage.extend(
            store
                .forgotten_paths()
                .err()
                .map(|_| "the list of forgotten paths is damaged".to_owned()),
        );

        let _task = self.repo.env.progress.begin("Checking checkpoints", None);
        let mut chain = ReachableObjects::default();
        let read = store
            .read_ref(HISTORY_REF)
            .map_or(Ok(()), |tip| History::add_chain(&store.objects, tip, &mut chain));
        let own = history
            .records()
            .flat_map(|record| [record.checkpoint.as_ref().map(|point| point.id), record.blob()]);
        if read.is_err()
            || chain.damage.is_some()
            || own.flatten().any(|id| !store.objects.is_sound(id))
        {
            damage.push("commits or prompts of the history cannot be read".to_owned());
        }
        if history.records().any(|record| record.lost.is_some() && !record.given_up) {
            damage.push("checkpoints were found torn or missing".to_owned());
        }
        if !git::damaged_states(store, history).is_empty() {
            damage.push("states of the project's git cannot be read".to_owned());
        }
        let losses = losses(store, history);
        (Checked { checkpoints: history.checkpoint_count(), damage, losses }, packs)
    }

    /// Like [`Self::check`], and mends what it finds.
    pub(crate) fn repair(&self) -> Result<Checked> {
        let store = self.repo.store()?;
        let _only_one = lock_upkeep(store, &self.repo.env.progress)?;
        let mut locked = self.repo.lock()?;
        let history = locked.whole_history()?;
        let damage = [wrong_refs(store, &history), saved::damage(store)].concat();
        let (mut checked, packs) = self.examine(store, &history, damage);
        let has_torn = history.records().any(|record| record.lost.is_some());
        store.remove(layout::STAT_CACHE)?;
        if checked.is_sound() && !has_torn {
            locked.refill_stat_cache();
            return Ok(checked);
        }
        saved::repair(&locked.store)?;
        locked.store.rewrite_damaged_files()?;
        locked.store.salvage(&packs)?;
        forget::mend_list(&locked.store, &history)?;
        self.heal(&locked, &history)?;

        checked.losses = losses(store, &history);
        let (mut rewrite, batch) = (Rewrite::of(&locked)?, locked.store.batch());
        let mut lacking = Losses::new(&store.objects);
        let damaged_states = git::damaged_states(store, &history);
        store.remove(layout::GIT_CACHE)?;
        for record in rewrite.records() {
            let is_gone = |paths: Vec<RelPath>| paths.iter().any(RelPath::is_root);
            if let Some(lost) = record.lost.take_if(|lost| !is_gone(lacking.of(lost.snapshot))) {
                (record.checkpoint, record.failure) = (Some(*lost), None);
            }
            if let Some(lost) =
                record.checkpoint.take_if(|point| is_gone(lacking.of(point.snapshot)))
            {
                (record.lost, record.failure) =
                    (Some(lost.into()), Some("its data was damaged".to_owned()));
            }
            record.given_up = record.lost.is_some();
            if let Some(checkpoint) = &mut record.checkpoint
                && checkpoint.inventory_blob().is_some_and(|blob| !store.objects.is_sound(blob))
            {
                checkpoint.inventory = None;
            }
            if let Some(checkpoint) = &mut record.checkpoint {
                checkpoint.git.take_if(|state| damaged_states.contains(state));
            }
            if record.blob().is_some_and(|blob| !store.objects.is_sound(blob)) {
                record.forget_blob();
            }
            record.lose_outside_blobs(|blob| !store.objects.is_sound(blob));
        }
        rewrite.replace_snapshots(
            &batch,
            |id| store.objects.is_sound(id),
            |snapshot| {
                snapshot.leaving_out((&store.objects, &batch), &lacking.of(snapshot), Reason::Lost)
            },
        )?;
        rewrite.install(&mut locked, batch)?;
        Ok(checked)
    }

    /// Stores again whatever the workspace or the project's git has of the missing objects.
    fn heal(&self, locked: &Locked<'_>, history: &History) -> Result<()> {
        let store = &locked.store;
        locked.refill_stat_cache();
        let Some(repo) = Repository::at(self.repo.root()) else { return Ok(()) };
        // A tree that comes back may name more that is missing.
        loop {
            let mut needed = ReachableObjects::default();
            garbage::add_checkpoints(store, history, &mut needed);
            for lost in history.records().filter_map(|record| record.lost.as_ref()) {
                needed.add_snapshot(&store.objects, lost.snapshot);
            }
            let ids = needed.listed.iter().map(|(id, _)| *id);
            let missing: Vec<Id> = ids.filter(|&id| !store.objects.is_sound(id)).collect();
            if store.fetch_from(repo.common_dir.join("objects"), &missing)? == 0 {
                return Ok(());
            }
        }
    }
}

fn wrong_refs(store: &Store, history: &History) -> Vec<String> {
    let (mut found, mut wrong) = (store.turn_refs(), Vec::new());
    let names = RefNames::of(store.dir());
    let ends = history.records().filter_map(|record| {
        Some((
            names.turn(&record.session, record.ends_turn()?),
            record.checkpoint.as_ref().map(|point| point.id),
        ))
    });
    for (name, id) in ends.collect::<std::collections::BTreeMap<_, _>>() {
        if found.remove(&name) != id.map(Some) {
            wrong.push(name);
        }
    }
    wrong
        .into_iter()
        .chain(found.into_keys())
        .map(|name| format!("the ref {name} is wrong"))
        .collect()
}

fn losses(store: &Store, history: &History) -> Vec<Loss> {
    let (mut lacking, mut seen) = (Losses::new(&store.objects), HashSet::new());
    let losses = history.numbered_records().filter_map(|(at, record)| {
        let lost = record.lost.as_deref().filter(|_| !record.given_up);
        let checkpoint =
            record.checkpoint.as_ref().or(lost).filter(|point| seen.insert(point.id))?;
        let mut paths = Some(lacking.of(checkpoint.snapshot)).filter(|paths| !paths.is_empty())?;
        paths.retain(|path| !path.is_root());
        let point = record.point().unwrap_or_else(|| format!("{:.10}", checkpoint.id));
        Some(Loss { point, words: history.describe(at), paths })
    });
    let mut losses: Vec<Loss> = losses.collect();
    for (at, record) in history.numbered_records() {
        let paths = outside::damaged_paths(&store.objects, record);
        if !paths.is_empty() {
            let id = record.checkpoint.as_ref().map_or(Id::NULL, |checkpoint| checkpoint.id);
            let point = record.point().unwrap_or_else(|| format!("{id:.10}"));
            losses.push(Loss { point, words: history.describe(at), paths });
        }
    }
    losses
}
