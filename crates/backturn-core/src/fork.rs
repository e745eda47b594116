//! Forks: independent workspaces that begin at one of this one's checkpoints.

use std::{
    fs,
    path::{Path, PathBuf},
};

use backturn_sys::fs::remove_all;

use crate::{
    base::{
        error::{Doing, Error, ErrorKind, Result},
        path_tree::PathTree,
    },
    copy::Checkout,
    diff::{self, Diff},
    history::{History, Origin},
    snapshot::{Snapshot, compare},
    workspace::Workspace,
};

impl Workspace {
    /// Makes each of `dirs` a workspace that holds the checkpoint at `point`. They must be absent
    /// or empty. With `dependencies`, ignored files such as `node_modules` are copied there too.
    pub fn fork(
        &self,
        point: &str,
        dirs: &[PathBuf],
        dependencies: bool,
    ) -> Result<Vec<Workspace>> {
        let mut places: Vec<PathBuf> = Vec::new();
        for dir in dirs {
            let place = self.place_for_fork(dir, &places)?;
            places.push(place);
        }
        self.verify_borrowed_blobs()?;
        // The origin must be a recorded checkpoint, so that an adoption can follow renames from it.
        let saved = (point == "now")
            .then(|| self.save(None))
            .transpose()?
            .map(|saved| saved.id.to_string());
        let history = self.history()?;
        let (at, _) = history
            .resolve(&self.session_in(&history.ledger)?, saved.as_deref().unwrap_or(point))?;
        let checkpoint = history.checkpoint(at).expect("a resolved point has a checkpoint");
        let origin = Origin {
            workspace: self.root().display().to_string(),
            store: self.store_name()?,
            checkpoint: checkpoint.id,
            pins: Vec::new(),
        };
        let make = |place: &PathBuf| {
            let existed = place.exists();
            self.make_fork(place, checkpoint.snapshot, origin.clone(), dependencies).inspect_err(
                |_| {
                    // Half a fork is of no use, and the first failure is the one to report.
                    let _ = remove_all(place)
                        .and_then(|()| if existed { fs::create_dir(place) } else { Ok(()) });
                },
            )
        };
        places.iter().map(make).collect()
    }

    fn place_for_fork(&self, dir: &Path, others: &[PathBuf]) -> Result<PathBuf> {
        let whole = self.start.join(dir);
        let real = whole.ancestors().find_map(|above| {
            Some(above.canonicalize().ok()?.join(whole.strip_prefix(above).ok()?))
        });
        let place: PathBuf = real.unwrap_or(whole).components().collect();
        let (trouble, hint) = if place
            .components()
            .any(|part| part == std::path::Component::ParentDir)
        {
            ("leads through a folder that does not exist", "Name it without that folder.")
        } else if place.starts_with(self.root()) {
            ("is inside the workspace", "Choose a folder beside it, such as ../try-1.")
        } else if others.iter().any(|other| other.starts_with(&place) || place.starts_with(other)) {
            ("is named twice, or overlaps another fork", "Give each fork a folder of its own.")
        } else if fs::symlink_metadata(&place).is_ok()
            && !fs::read_dir(&place).is_ok_and(|mut entries| entries.next().is_none())
        {
            ("exists and is not an empty folder", "Choose a new folder.")
        } else {
            return Ok(place);
        };
        Err(Error::new(ErrorKind::BadInput, format!("{} {trouble}", dir.display())).with_hint(hint))
    }

    fn make_fork(
        &self,
        place: &Path,
        snapshot: Snapshot,
        mut origin: Origin,
        dependencies: bool,
    ) -> Result<Workspace> {
        fs::create_dir_all(place).doing("create", place)?;
        crate::upkeep::note_fork(self.store()?, origin.checkpoint, place)?;
        let mut checkout = Checkout::new(self, place.to_owned())?;
        checkout.update(snapshot)?;
        let fork = Workspace::at_new_folder(&self.env, place)?;
        // Without the origin's git, tracked files that match an ignore rule would drop out.
        let dropped: Vec<_> = fork
            .survey(PathTree::default())?
            .left_out
            .into_iter()
            .map(|entry| entry.path)
            .collect();
        if !dropped.is_empty() {
            let held =
                compare(&self.store()?.objects, Snapshot::EMPTY, snapshot, &dropped)?.into_iter();
            origin.pins = held
                .filter(|held| held.new.is_some_and(|node| node.blob().is_some()))
                .map(|held| held.path)
                .collect();
        }
        if dependencies {
            checkout.bring_dependencies()?;
        }
        fork.record_origin(origin)?;
        Ok(fork)
    }

    /// What has changed in this fork since it was made, with lines counted.
    pub fn changes_since_fork(&self) -> Result<Diff> {
        let (history, start, _) = self.since_fork()?;
        let mut diff = diff::between(
            &history,
            &self.store()?.objects,
            (start, history.records.len() - 1),
            &[],
            None,
        )?;
        self.count_lines(&mut diff.files)?;
        Ok(diff)
    }

    /// The history until now, where in it the fork was made, and from what.
    pub(crate) fn since_fork(&self) -> Result<(History, usize, Origin)> {
        let history = if self.store_path().is_some() {
            self.history_until_now()?
        } else {
            History::default()
        };
        let Some((start, origin)) = history.origin().map(|(start, origin)| (start, origin.clone()))
        else {
            return Err(Error::new(
                ErrorKind::BadInput,
                format!("{} is not a fork", self.root().display()),
            )
            .with_hint("Make one with `backturn fork POINT DIR`."));
        };
        Ok((history, start, origin))
    }

    pub(crate) fn store_name(&self) -> Result<String> {
        Ok(self.store()?.dir().file_name().unwrap_or_default().to_string_lossy().into_owned())
    }
}
