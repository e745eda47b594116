//! The files of the commit from which two work trees of one repository have grown apart.

use bstr::ByteSlice;

use super::program::Git;
use crate::{
    base::{environment::Environment, error::Result, path::RelPath},
    git::Repository,
};

/// One entry of a commit's tree.
pub(crate) struct CommittedFile {
    pub path: RelPath,
    /// As git writes it, such as `100644`.
    pub mode: String,
    /// In hex, and in the project's own hash.
    pub id: String,
}

/// The newest commit that the `HEAD`s of two work trees share.
pub(crate) struct CommonBase<'a> {
    env: &'a Environment,
    repo: &'a Repository,
    commit: String,
}

impl<'a> CommonBase<'a> {
    pub(crate) fn of(
        env: &'a Environment,
        repo: &'a Repository,
        other: &Repository,
    ) -> Result<Self> {
        let text = |output: Vec<u8>| output.trim_ascii().to_str_lossy().into_owned();
        let head = text(Git::new(env, &other.git_dir, "rev-parse --verify HEAD").run(b"")?);
        let commit = text(Git::new(env, &repo.git_dir, "merge-base HEAD").arg(head).run(b"")?);
        Ok(Self { env, repo, commit })
    }

    pub(crate) fn files(&self) -> Result<Vec<CommittedFile>> {
        let list = Git::new(self.env, &self.repo.git_dir, "ls-tree -r -z --full-tree");
        let listed = list.arg(&self.commit).run(b"")?;
        let parse = |entry: &[u8]| {
            let (fields, path) = entry.split_once_str("\t")?;
            let mut fields = fields.to_str().ok()?.split(' ');
            let (mode, id) = (fields.next()?.to_owned(), fields.nth(1)?.to_owned());
            Some(CommittedFile { path: RelPath::from_bytes(path), mode, id })
        };
        Ok(listed.split_str("\0").filter_map(parse).collect())
    }

    pub(crate) fn content(&self, file: &CommittedFile) -> Result<Vec<u8>> {
        Git::new(self.env, &self.repo.git_dir, "cat-file blob").arg(&file.id).run(b"")
    }
}
