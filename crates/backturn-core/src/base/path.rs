//! Paths inside a workspace, as bytes.

use std::{fmt, io, path::Path};

use backturn_sys::{self as sys, dir::Dir};
use bstr::ByteSlice;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::text;

/// A path from the workspace's root, with `/` between names. The root itself is empty. The path
/// of a file [outside the workspace](Self::is_outside) is absolute instead.
///
/// It displays as it is when that is harmless, and in C-style quotes otherwise.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelPath(Vec<u8>);

impl RelPath {
    pub(crate) fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    /// Holds any path as it is. This type also serves for absolute paths that must survive JSON.
    pub(crate) fn from_path(path: &Path) -> Self {
        Self::from_bytes(sys::path::to_bytes(path))
    }

    /// The path's exact bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether it lies outside the workspace, and so is absolute.
    pub fn is_outside(&self) -> bool {
        !self.top().is_empty()
    }

    /// The topmost folder of an outside path, such as `/` or `C:/`. Any other path has none.
    fn top(&self) -> &[u8] {
        &self.0[..sys::path::top_length(&self.0)]
    }

    fn below_top(&self) -> &[u8] {
        &self.0[self.top().len()..]
    }

    /// This path as the disk spells it, as far as it exists. `root` is the workspace's.
    pub(crate) fn as_on_disk(&self, root: &Path) -> Self {
        let mut spelled = Self::from_bytes(self.top());
        for name in self.below_top().split_str("/").filter(|name| !name.is_empty()) {
            let typed = sys::path::from_bytes(name).as_os_str();
            let listed = sys::spelling::listed_name(&root.join(&spelled), typed);
            spelled = spelled.join(listed.as_ref().map_or(name, |it| it.as_encoded_bytes()));
        }
        spelled
    }

    /// Opens the folder at this path without following any symlink. `root` is the workspace's.
    pub(crate) fn open_folder(&self, root: &Dir) -> io::Result<Dir> {
        if self.is_outside() {
            let [top, rest] = [self.top(), self.below_top()].map(sys::path::from_bytes);
            Dir::open(top)?.descend(&rest)
        } else {
            root.descend(self)
        }
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn join(&self, name: &[u8]) -> Self {
        let mut bytes = Vec::with_capacity(self.0.len() + 1 + name.len());
        bytes.extend_from_slice(&self.0);
        if !self.below_top().is_empty() {
            bytes.push(b'/');
        }
        bytes.extend_from_slice(name);
        Self(bytes)
    }

    pub(crate) fn name(&self) -> &[u8] {
        self.0.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub(crate) fn parent(&self) -> Self {
        if self.below_top().is_empty() {
            return Self::default();
        }
        let slash = self.below_top().rfind_byte(b'/').unwrap_or(0);
        Self(self.0[..self.top().len() + slash].to_vec())
    }

    /// The folders above this path, nearest first, without the root.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self.parent()), |path| Some(path.parent()))
            .take_while(|path| !path.is_root())
    }

    /// An outside path begins with a name such as `/`, so that it matches nothing in the workspace.
    pub(crate) fn names(&self) -> impl Iterator<Item = &[u8]> {
        let below = self.below_top().split(|&byte| byte == b'/');
        std::iter::once(self.top()).chain(below).filter(|name| !name.is_empty())
    }

    /// Whether this is `other`, or lies below it.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        match &other.0[..] {
            b"" => !self.is_outside(),
            folder if folder == other.top() => self.top() == folder,
            folder => {
                self.0.strip_prefix(folder).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
            }
        }
    }

    /// The rest of this path after `folder`, which it lies within.
    pub(crate) fn below(&self, folder: &Self) -> &[u8] {
        let skipped = if folder.is_root() { 0 } else { folder.0.len() + 1 };
        self.0.get(skipped..).unwrap_or_default()
    }

    /// What this path has in common with its spellings in another letter case or Unicode form.
    pub(crate) fn folded(&self) -> Self {
        Self(sys::spelling::fold(&self.0))
    }

    /// Whether any of `filter` covers this path. An empty filter covers everything.
    pub(crate) fn passes(&self, filter: &[Self]) -> bool {
        filter.is_empty() || filter.iter().any(|wanted| self.is_within(wanted))
    }
}

impl AsRef<Path> for RelPath {
    fn as_ref(&self) -> &Path {
        sys::path::from_bytes(&self.0)
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_root() { f.pad(".") } else { f.pad(&text::quote_if_needed(&self.0)) }
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.0.as_bstr(), f)
    }
}

/// JSON has no byte strings, so a path that is not UTF-8 is an array of numbers.
impl Serialize for RelPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => self.0.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for RelPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Text(String),
            Bytes(Vec<u8>),
        }
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Text(text) => Self(text.into_bytes()),
            Stored::Bytes(bytes) => Self(bytes),
        })
    }
}

/// Whether some file system would take `name` for `.git`, or it is no plain name at all.
/// `git fsck` rejects such names, and writing one could reach into a repository.
pub(crate) fn is_reserved(name: &[u8]) -> bool {
    use gix_validate::path::component::{Error, Options};
    let options = Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    let check = |part: &[u8]| gix_validate::path::component(part.as_bstr(), None, options).err();
    check(name).is_some()
        || (name.contains(&b'\\')
            && name.split_str("\\").any(|part| matches!(check(part), Some(Error::DotGitDir))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn within_respects_name_boundaries() {
        let path = |text: &str| RelPath::from_bytes(text);
        assert!(path("a/b").is_within(&path("a")));
        assert!(path("a").is_within(&path("a")));
        assert!(path("a").is_within(&path("")));
        assert!(!path("ab").is_within(&path("a")));
    }

    #[test]
    fn an_outside_path_never_leads_into_the_workspace() {
        let path = |text: &str| RelPath::from_bytes(text);
        assert!(!path("/a/b").is_within(&path("")));
        assert!(!path("/a/b").is_within(&path("a")));
        assert!(path("/a/b").is_within(&path("/")));
        assert_eq!(path("/a/b").ancestors().collect::<Vec<_>>(), [path("/a"), path("/")]);
        assert_eq!(path("/a").parent().join(b"b"), path("/b"));
    }

    #[test]
    fn any_bytes_survive_json() {
        for bytes in [&b"plain"[..], b"new\nline", b"\xff\xfe"] {
            let path = RelPath::from_bytes(bytes);
            let json = serde_json::to_string(&path).unwrap();
            assert_eq!(serde_json::from_str::<RelPath>(&json).unwrap(), path);
        }
    }

    #[test]
    fn spellings_of_dot_git_are_reserved() {
        for name in [".GIT", "git~1", ".git ", ".g\u{200c}it", "a\\.git", "..", "a/b", ""] {
            assert!(is_reserved(name.as_bytes()), "{name:?}");
        }
        for name in [".gitignore", "git", "a\\b", "aux", "a:b"] {
            assert!(!is_reserved(name.as_bytes()), "{name:?}");
        }
    }
}
