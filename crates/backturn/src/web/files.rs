//! Two versions of a file, which the page names by the ids of their content. An id means the same
//! bytes for good, so what the page shows cannot shift between two calls.

use std::{
    collections::VecDeque,
    ops::Range,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use backturn_core::{
    Id, Workspace,
    internal::{self, Hunk, ReviewExt},
};
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use bstr::ByteSlice;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{lines, views};
use crate::failure::{Failure, Result};

/// Comparing takes several times a file's size in memory.
const LARGEST_COMPARED: u64 = 64 << 20;
const LARGEST_IMAGE: usize = 16 << 20;
/// How many comparisons are kept for the calls that ask for their lines.
const KEPT: usize = 4;

const IMAGE_TYPES: [(&str, &str); 9] = [
    ("avif", "image/avif"),
    ("bmp", "image/bmp"),
    ("gif", "image/gif"),
    ("ico", "image/x-icon"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("png", "image/png"),
    ("svg", "image/svg+xml"),
    ("webp", "image/webp"),
];

const GENERATED_ENDINGS: [&str; 14] = [
    ".lock",
    "-lock.json",
    "-lock.yaml",
    ".lock.json",
    ".lock.hcl",
    ".lockfile",
    "npm-shrinkwrap.json",
    "go.sum",
    "Package.resolved",
    ".min.js",
    ".min.css",
    ".js.map",
    ".css.map",
    "_pb2.py",
];
const GENERATED_MARKS: [&str; 3] = ["@generated", "DO NOT EDIT", "auto-generated"];

#[derive(Deserialize)]
pub(super) struct FileRequest {
    #[serde(default)]
    path: String,
    old: Option<Id>,
    new: Option<Id>,
    /// The forks whose stores have the content, if the workspace's own does not.
    #[serde(default)]
    forks: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct LinesRequest {
    #[serde(flatten)]
    file: FileRequest,
    /// The wanted lines of each version, from 0 and in order.
    old_lines: Vec<usize>,
    new_lines: Vec<usize>,
}

/// One version of a file. A file that is not there is empty.
pub(super) struct Version {
    bytes: Vec<u8>,
    /// Where each line starts, and where the last one ends.
    bounds: Vec<usize>,
}

impl Version {
    fn new(bytes: Vec<u8>) -> Self {
        let mut bounds = vec![0];
        bounds.extend(bytes.find_iter("\n").map(|newline| newline + 1));
        if bounds.last() != Some(&bytes.len()) {
            bounds.push(bytes.len());
        }
        Self { bytes, bounds }
    }

    fn line_count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// A line with its ending, if there is one with that index.
    pub(super) fn line(&self, index: usize) -> Option<&[u8]> {
        Some(&self.bytes[*self.bounds.get(index)?..*self.bounds.get(index + 1)?])
    }

    pub(super) fn lines(&self, indexes: Range<usize>) -> Vec<&[u8]> {
        indexes.filter_map(|index| self.line(index)).collect()
    }
}

pub(super) struct Comparison {
    ids: (Option<Id>, Option<Id>),
    pub old: Version,
    pub new: Version,
    /// `None` if a version is binary.
    pub hunks: Option<Vec<Hunk>>,
}

/// The bytes of the old and the new version, where there is one.
type Sizes = [Option<u64>; 2];

#[derive(Default)]
pub(super) struct Files(Mutex<VecDeque<Arc<Comparison>>>);

pub(super) fn read(workspace: &Workspace, id: Id) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let written = workspace.write_content(id, &mut bytes)?;
    written.map_err(|cause| Failure::io("read a stored file", cause, "Try again."))?;
    Ok(bytes)
}

/// The stores that a request may read: the workspace's own, and those of the forks that it names.
struct Stores<'a> {
    own: &'a Workspace,
    forks: Vec<Workspace>,
}

impl<'a> Stores<'a> {
    fn open(own: &'a Workspace, request: &FileRequest) -> Result<Self> {
        let open = |name: &String| -> Result<Workspace> {
            Ok(Workspace::open(own.environment(), views::fork_folder(own, name)?)?)
        };
        Ok(Self { own, forks: request.forks.iter().map(open).collect::<Result<_>>()? })
    }

    fn holder_of(&self, id: Id) -> &Workspace {
        self.forks.iter().find(|fork| fork.content_size(id).is_ok()).unwrap_or(self.own)
    }

    fn size(&self, id: Option<Id>) -> Result<Option<u64>> {
        Ok(id.map(|id| self.holder_of(id).content_size(id)).transpose()?)
    }

    fn version(&self, id: Option<Id>) -> Result<Version> {
        let bytes = id.map(|id| read(self.holder_of(id), id)).transpose()?;
        Ok(Version::new(bytes.unwrap_or_default()))
    }
}

impl Files {
    /// The sizes of both versions, and their comparison unless one is too large.
    pub(super) fn compare(
        &self,
        workspace: &Workspace,
        request: &FileRequest,
    ) -> Result<(Sizes, Option<Arc<Comparison>>)> {
        // Asking for the sizes first also keeps what `forget` has removed from being shown.
        let stores = Stores::open(workspace, request)?;
        let sizes = [stores.size(request.old)?, stores.size(request.new)?];
        if sizes.iter().flatten().any(|&size| size > LARGEST_COMPARED) {
            return Ok((sizes, None));
        }
        let ids = (request.old, request.new);
        let kept = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = kept().iter().find(|known| known.ids == ids) {
            return Ok((sizes, Some(Arc::clone(known))));
        }
        let (old, new) = (stores.version(request.old)?, stores.version(request.new)?);
        let is_text = !internal::is_binary(&old.bytes) && !internal::is_binary(&new.bytes);
        let hunks = is_text.then(|| {
            internal::hunks(&old.lines(0..old.line_count()), &new.lines(0..new.line_count()))
        });
        let comparison = Arc::new(Comparison { ids, old, new, hunks });
        let mut kept = kept();
        kept.push_front(Arc::clone(&comparison));
        kept.truncate(KEPT);
        Ok((sizes, Some(comparison)))
    }

    /// What kind of file it is, and where its versions differ.
    pub(super) fn describe(&self, workspace: &Workspace, request: &FileRequest) -> Result<Value> {
        let (sizes, comparison) = self.compare(workspace, request)?;
        let Some(comparison) = comparison else {
            return Ok(json!({"kind": "huge", "sizes": sizes}));
        };
        let Comparison { old, new, hunks, .. } = &*comparison;
        let mut answer = json!({
            "kind": if hunks.is_some() { "text" } else { "binary" },
            "sizes": sizes,
            "generated": is_generated(&request.path, &new.bytes),
        });
        if let Some(hunks) = hunks {
            let bounds =
                |hunk: &Hunk| json!([hunk.old.start, hunk.old.end, hunk.new.start, hunk.new.end]);
            answer["hunks"] = hunks.iter().map(bounds).collect();
            answer["old_line_count"] = old.line_count().into();
        }
        if let Some(media_type) = image_type(&request.path) {
            // An image from a `data:` address has no origin, so a script in an SVG reaches nothing
            // even if the image is opened on its own.
            let address = |version: &Version| {
                let is_shown = (1..=LARGEST_IMAGE).contains(&version.bytes.len());
                is_shown
                    .then(|| format!("data:{media_type};base64,{}", BASE64.encode(&version.bytes)))
            };
            answer["images"] = json!([address(old), address(new)]);
        }
        Ok(answer)
    }

    /// Some lines of both versions, with their syntax and their changed words marked.
    pub(super) fn lines(&self, workspace: &Workspace, request: &LinesRequest) -> Result<Value> {
        let (_, comparison) = self.compare(workspace, &request.file)?;
        let Some(comparison) = comparison else {
            return Err(Failure::refused("the file is too large to show", "Open it in an editor."));
        };
        let path = Path::new(&request.file.path);
        Ok(json!({
            "old": lines::of_side(&comparison, lines::Side::Old, path, &request.old_lines),
            "new": lines::of_side(&comparison, lines::Side::New, path, &request.new_lines),
        }))
    }
}

fn image_type(path: &str) -> Option<&'static str> {
    let extension = Path::new(path).extension()?;
    let known = IMAGE_TYPES.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known));
    known.map(|&(_, media_type)| media_type)
}

fn is_generated(path: &str, content: &[u8]) -> bool {
    let mut first_lines = content[..content.len().min(1000)].lines().take(5);
    GENERATED_ENDINGS.iter().any(|ending| path.ends_with(ending))
        || first_lines.any(|line| GENERATED_MARKS.iter().any(|mark| line.contains_str(mark)))
}
