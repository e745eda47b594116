//! Putting everything back after a failure or a crash.
//!
//! The temporary files alone say how far the moves came, so this can itself be interrupted and
//! repeated. A file that someone has edited in the meantime is theirs, and stays.

use std::io::{self, ErrorKind::*};

use super::{
    journal::{Journal, Phase},
    moves::{Folders, Move, Mover, create_dir, remove_file, rename},
};
use crate::{
    error::{Doing, Result},
    path::RelPath,
};

/// Passes over what is no longer, or not yet, where it would be.
fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|cause| {
        let is_link = rustix::io::Errno::from_io_error(&cause) == Some(rustix::io::Errno::LOOP);
        if is_link
            || matches!(cause.kind(), NotFound | NotADirectory | AlreadyExists | DirectoryNotEmpty)
        {
            Ok(())
        } else {
            Err(cause)
        }
    })
}

impl Mover<'_> {
    pub(super) fn roll_back(&self, phase: Phase) -> Result<()> {
        if phase == Phase::Moving {
            self.moves.iter().rev().try_for_each(|each| self.withdraw(each))?;
            self.moves.iter().try_for_each(|each| self.reinstate(each))?;
            self.sync_folders()?;
            Journal::advance(self.store, Phase::Moving, Phase::Staging)?;
        }
        let mut folders = Folders::new(&self.root);
        for each in self.moves.iter().filter(|each| self.has(&each.staged)) {
            remove_file(&mut folders, &each.staged).doing("remove", &each.staged)?;
        }
        for each in self.moves.iter().rev() {
            let (path, (old, _)) = (&each.action.path, each.folder_modes());
            let now = self.root.descend(path).and_then(|dir| dir.stamp());
            if let Some(mode) = old.filter(|&old| now.is_ok_and(|now| now.permissions() != old)) {
                self.set_mode(path, mode).doing("change the mode of", path)?;
            }
        }
        self.journal.discard_fork();
        Journal::remove(self.store)
    }

    fn has(&self, path: &RelPath) -> bool {
        self.root.descend(&path.parent()).is_ok_and(|dir| dir.has(path.name()).unwrap_or(false))
    }

    fn folders(&self) -> (Folders<'_>, Folders<'_>) {
        (Folders::new(&self.root), Folders::new(&self.root))
    }

    /// Takes out what the plan put at a path.
    fn withdraw(&self, each: &Move<'_>) -> Result<()> {
        let (path, mut folders) = (&each.action.path, self.folders());
        if let (None, Some(_)) = each.folder_modes() {
            return unless_gone(
                folders.0.open(&path.parent()).and_then(|dir| dir.remove_dir(path.name())),
            )
            .doing("remove", path);
        }
        let was_placed = each.new_blob().is_some()
            && !self.has(&each.staged)
            && (each.old_blob().is_none() || self.has(&each.aside));
        if was_placed && folders.0.hash(path, None)?.map(|(id, _)| id) == each.new_blob() {
            rename(&mut folders, path, &each.staged).doing("move", path)?;
        }
        Ok(())
    }

    /// Puts back what the plan took from a path.
    fn reinstate(&self, each: &Move<'_>) -> Result<()> {
        let (path, mut folders) = (&each.action.path, self.folders());
        if let (Some(_), None) = each.folder_modes() {
            return unless_gone(create_dir(&mut folders.0, path)).doing("create", path);
        }
        if !self.has(&each.aside) {
            return Ok(());
        }
        unless_gone(rename(&mut folders, &each.aside, path)).doing("put back", path)?;
        if self.has(&each.aside) {
            self.workspace.notice(format!(
                "{path} was changed meanwhile, and stays so; checkpoint {:.10} has it from before",
                self.journal.safety
            ));
            self.discard_aside(&mut folders.0, each, true);
        }
        Ok(())
    }
}
