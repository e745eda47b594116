//! Giving a fork a repository of its own. The user's repository is only read.

use super::{GitState, GitWriter, KeptObjects, program::Git, read};
use crate::{
    base::error::{Doing, Result},
    git::Repository,
};

impl GitWriter<'_> {
    /// Makes a repository at this writer's root with the refs, the index and the settings of
    /// `state`. `original` is the repository that the state is of, if that is still there.
    pub(crate) fn create_copy(&self, state: GitState, original: Option<&Repository>) -> Result<()> {
        // A stash or a rebase belongs to the user's own work.
        let state = GitState {
            stash: Vec::new(),
            operation: Default::default(),
            elsewhere: Default::default(),
            link: None,
            ..state
        };
        let build = || {
            let repo = self.init(&state)?;
            if let Some(original) = original {
                KeptObjects::share(original, &repo)?;
            }
            self.write(&repo, self.read(&repo)?, &state)?;
            // The settings may say that the work tree is the user's folder, or that there is none.
            for name in ["config", "config.worktree"] {
                let file = read::path_of_file(&repo, name);
                let set =
                    |line| Git::new(self.env, &repo.git_dir, "config --file").arg(&file).args(line);
                if file.exists() {
                    set(["core.bare", "false"]).run(b"")?;
                    set(["--replace-all", "core.worktree"]).arg(".").run(b"")?;
                    set(["--unset-all", "core.worktree"]).run(b"")?;
                }
            }
            let dot_git = self.root.join(".git");
            std::fs::rename(&repo.git_dir, &dot_git).doing("write", &dot_git)
        };
        build().inspect_err(|_| {
            let _ = self.remove_unfinished_repository(); // The first failure is the one to report.
        })
    }
}
