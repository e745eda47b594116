//! What a scan is asked to look at and to capture.

use crate::{
    base::{
        path::RelPath,
        path_tree::{PathTree, Pin},
    },
    history::Ledger,
    scan::Focus,
};

/// How far a scan goes beyond the rules, and how much of the workspace it looks at.
#[derive(Debug, Clone, Default)]
pub(crate) struct ScanScope {
    pub pins: PathTree,
    pub focus: Focus,
}

impl ScanScope {
    /// All of the workspace, with every file that an edit tool has named.
    pub(crate) fn usual(ledger: &Ledger) -> Self {
        Self { pins: PathTree::of(&ledger.pins, Pin::Named), focus: Focus::All }
    }

    /// Takes the daemon's word for what has changed, if there is a daemon.
    pub(crate) fn watched(self, ends_turn: bool) -> Self {
        Self { focus: Focus::Changed { ends_turn }, ..self }
    }

    /// Looks at nothing but `paths`, the folders on the way to them, and what is new in those.
    pub(crate) fn focused_on<'a>(self, paths: impl IntoIterator<Item = &'a RelPath>) -> Self {
        Self { focus: Focus::Only(PathTree::of(paths, Pin::Named)), ..self }
    }

    /// Adds `pins`, and looks at nothing but them.
    pub(crate) fn focused_on_pins(mut self, pins: &[(RelPath, Pin)]) -> Self {
        let mut focus = PathTree::default();
        for (path, pin) in pins {
            self.pins.insert(path, *pin);
            focus.insert(path, *pin);
        }
        Self { focus: Focus::Only(focus), ..self }
    }
}
