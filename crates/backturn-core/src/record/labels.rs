//! Giving a checkpoint a label, and taking it away.

use super::Recorder;
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        text::headline,
        time::now_ms,
    },
    history::{Event, History, Record},
    repo::{Locked, Notice},
};

/// What happens if another checkpoint has the label already, which then names neither.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfTaken {
    /// For scripts, which may give every good run the same label.
    Warn,
    Refuse,
}

impl Recorder<'_> {
    /// Gives the checkpoint at `point` a label, and returns its id.
    pub(crate) fn label(&self, point: &str, text: &str, if_taken: IfTaken) -> Result<Id> {
        if point == "now" {
            if self.repo.store_path().is_some() {
                self.check_unused(&self.repo.history()?, text, None, if_taken)?;
            }
            return Ok(self.save(Some(text))?.id);
        }
        self.check_label(text)?;
        let mut locked = self.repo.lock()?;
        let history = locked.history()?;
        let of = self.checkpoint_at(&history, point)?;
        self.check_unused(&history, text, Some(of), if_taken)?;
        append(&mut locked, Event::Label { text: text.to_owned(), of, removed: false })?;
        Ok(of)
    }

    /// Takes the label `text` from the checkpoint at `point`, and returns its id.
    pub(crate) fn remove_label(&self, point: &str, text: &str) -> Result<Id> {
        let mut locked = self.repo.lock()?;
        let history = locked.history()?;
        let of = self.checkpoint_at(&history, point)?;
        if !history.labels().any(|label| label == (text, of)) {
            let message = format!("`{point}` has no label \"{}\"", headline(text, 60));
            return Err(Error::new(ErrorKind::NotFound, message)
                .with_hint("`backturn log` lists the labels."));
        }
        append(&mut locked, Event::Label { text: text.to_owned(), of, removed: true })?;
        Ok(of)
    }

    pub(super) fn check_label(&self, text: &str) -> Result<()> {
        if text.trim().is_empty() {
            return Err(Error::new(ErrorKind::BadInput, "a label cannot be empty")
                .with_hint("Give it some text."));
        }
        if History::is_point_without_label(text) {
            self.repo.notify(Notice::AmbiguousLabel { label: text.to_owned() });
        }
        Ok(())
    }

    fn checkpoint_at(&self, history: &History, point: &str) -> Result<Id> {
        let session = self.caller.session_in(self.repo, history.ledger())?;
        let (at, _) = history.resolve(&session, point)?;
        Ok(history.checkpoint(at).map_or(Id::NULL, |checkpoint| checkpoint.id))
    }

    /// `own` is the checkpoint that gets the label, unless that is yet to be taken.
    fn check_unused(
        &self,
        history: &History,
        text: &str,
        own: Option<Id>,
        if_taken: IfTaken,
    ) -> Result<()> {
        let holders = history.labels().filter(|&(other, _)| other == text).map(|(_, id)| id);
        let mut holders = holders.filter(|&id| if_taken == IfTaken::Refuse || Some(id) != own);
        let Some(holder) = holders.find_map(|id| history.position_of(id)) else { return Ok(()) };
        let (label, holder) = (headline(text, 60), history.describe(holder));
        if if_taken == IfTaken::Warn {
            self.repo.notify(Notice::LabelTaken { label, holder });
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::BadInput,
            format!("the label \"{label}\" already names {holder}"),
        )
        .with_hint("Choose another text, or remove that label first."))
    }
}

fn append(locked: &mut Locked<'_>, event: Event) -> Result<()> {
    let batch = locked.store.batch();
    let written = locked.append(batch, vec![Record::new(now_ms(), "", event, None)])?;
    let _ = locked.store.compact(written); // The next write tries again.
    Ok(())
}
