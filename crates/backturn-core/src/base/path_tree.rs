//! A set of paths, arranged so that a walk can follow it name by name.

use std::collections::BTreeMap;

use crate::base::path::RelPath;

/// How firmly a path is asked for. Each level includes those before it.
///
/// In a scan's focus, `Named` is a file to look at, and `Forced` a folder with all its entries.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub(crate) enum Pin {
    #[default]
    None,
    /// An edit tool named it: captured even though git ignores it.
    Named,
    /// A restore will overwrite it: captured whatever the rules and the size limit say.
    Forced,
    /// The path and everything below it.
    Whole,
}

#[derive(Debug, Clone, Default, Hash)]
pub(crate) struct PathTree {
    here: Pin,
    strongest: Pin,
    children: BTreeMap<Vec<u8>, PathTree>,
}

impl PathTree {
    pub(crate) fn empty() -> &'static Self {
        static EMPTY: PathTree =
            PathTree { here: Pin::None, strongest: Pin::None, children: BTreeMap::new() };
        &EMPTY
    }

    pub(crate) fn of<'a>(paths: impl IntoIterator<Item = &'a RelPath>, pin: Pin) -> Self {
        let mut tree = Self::default();
        paths.into_iter().for_each(|path| tree.insert(path, pin));
        tree
    }

    /// A filter for `paths` and all below them; for everything if there are none.
    pub(crate) fn filter(paths: &[RelPath]) -> Self {
        if paths.is_empty() {
            Self::of([&RelPath::default()], Pin::Whole)
        } else {
            Self::of(paths, Pin::Whole)
        }
    }

    pub(crate) fn insert(&mut self, path: &RelPath, pin: Pin) {
        let mut node = self;
        for name in path.names() {
            node.strongest = node.strongest.max(pin);
            node = node.children.entry(name.to_vec()).or_default();
        }
        node.strongest = node.strongest.max(pin);
        node.here = node.here.max(pin);
    }

    pub(crate) fn child(&self, name: &[u8]) -> Option<&Self> {
        if self.here == Pin::Whole { Some(self) } else { self.children.get(name) }
    }

    /// The pin on this very path.
    pub(crate) fn here(&self) -> Pin {
        self.here
    }

    /// The firmest pin on this path or below it.
    pub(crate) fn strongest(&self) -> Pin {
        self.strongest
    }
}
