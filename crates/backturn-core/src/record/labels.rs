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
            let holder = self.repo.with_history(|it| Ok(holder_of(it, text, None)))?;
            self.check_unused(text, holder, if_taken)?;
            return Ok(self.save(Some(text))?.id);
        }
        self.check_label(text)?;
        let mut locked = self.repo.lock()?;
        let (of, holder) = locked.with_history(|_, history| {
            let of = self.checkpoint_at(history, point)?;
            let may_have_it = (if_taken == IfTaken::Warn).then_some(of);
            Ok((of, holder_of(history, text, may_have_it)))
        })?;
        self.check_unused(text, holder, if_taken)?;
        append(&mut locked, Event::Label { text: text.to_owned(), of, removed: false })?;
        Ok(of)
    }

    /// Takes the label `text` from the checkpoint at `point`, and returns its id.
    pub(crate) fn remove_label(&self, point: &str, text: &str) -> Result<Id> {
        let mut locked = self.repo.lock()?;
        let (of, has_label) = locked.with_history(|_, history| {
            let of = self.checkpoint_at(history, point)?;
            Ok((of, history.labels().any(|label| label == (text, of))))
        })?;
        if !has_label {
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

    fn check_unused(&self, text: &str, holder: Option<String>, if_taken: IfTaken) -> Result<()> {
        let Some(holder) = holder else { return Ok(()) };
        let label = headline(text, 60);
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

/// The checkpoint other than `except` that has the label `text`, in words.
fn holder_of(history: &History, text: &str, except: Option<Id>) -> Option<String> {
    let mut holders = history.labels().filter(|&(other, id)| other == text && Some(id) != except);
    holders.find_map(|(_, id)| history.position_of(id)).map(|at| history.describe(at))
}

fn append(locked: &mut Locked<'_>, event: Event) -> Result<()> {
    let batch = locked.store.batch();
    let written = locked.append(batch, vec![Record::new(now_ms(), "", event, None)])?;
    let _ = locked.store.compact(written); // The next write tries again.
    Ok(())
}
