//! Forks: independent workspaces that begin at one of this one's checkpoints.

mod adopt;
mod attempt;
mod links;
mod worktree;

use std::{
    fs,
    path::{Path, PathBuf},
};

use backturn_sys::{fs::remove_all, path::RealPath};

use crate::{
    base::error::{Doing, Error, ErrorKind, Result},
    borrowed,
    copy::Checkout,
    diff::{self, Diff},
    git::Repository,
    git_state::{GitState, GitWriter},
    history::{Checkpoint, History, Origin, Position},
    record::Recorder,
    repo::{Caller, Notice, Repo, ScanScope},
    snapshot::{Snapshot, compare},
};

pub(crate) use adopt::plan_adoption;
pub use attempt::{Attempt, KnownFork};
pub(crate) use attempt::{attempt, forks_of, remove, write_difference};

/// Makes each of `dirs` a workspace that holds the checkpoint at `point`. They must be absent
/// or empty. With `dependencies`, ignored files such as `node_modules` are copied there too.
pub(crate) fn create(
    recorder: Recorder<'_>,
    point: &str,
    dirs: &[PathBuf],
    dependencies: bool,
) -> Result<Vec<Repo>> {
    let repo = recorder.repo;
    let mut places: Vec<PathBuf> = Vec::new();
    for dir in dirs {
        let place = place_for_fork(repo, dir, &places)?;
        places.push(place);
    }
    borrowed::verify_all(repo)?;
    // The origin must be a recorded checkpoint, so that an adoption can follow renames from it.
    let saved = (point == "now")
        .then(|| recorder.save(None))
        .transpose()?
        .map(|saved| saved.id.to_string());
    let checkpoint = &repo.with_history(|history| {
        let session = recorder.caller.session_in(repo, history.ledger())?;
        let (at, _) = history.resolve(&session, saved.as_deref().unwrap_or(point))?;
        Ok(history.checkpoint(at).expect("a resolved point has a checkpoint").clone())
    })?;
    let origin = Origin {
        workspace: repo.root().display().to_string(),
        store: store_name(repo)?,
        checkpoint: checkpoint.id,
        pins: Vec::new(),
    };
    let make = |place: &PathBuf| {
        let existed = place.exists();
        make_fork(repo, place, checkpoint, origin.clone(), dependencies).inspect_err(|_| {
            // Half a fork is of no use, and the first failure is the one to report.
            let _ = remove_all(place)
                .and_then(|()| if existed { fs::create_dir(place) } else { Ok(()) });
        })
    };
    places.iter().map(make).collect()
}

fn place_for_fork(repo: &Repo, dir: &Path, others: &[PathBuf]) -> Result<PathBuf> {
    let whole = repo.start.join(dir);
    let real = whole
        .ancestors()
        .find_map(|above| Some(above.real_path().ok()?.join(whole.strip_prefix(above).ok()?)));
    let place: PathBuf = real.unwrap_or(whole).components().collect();
    let (trouble, hint) = if place.components().any(|part| part == std::path::Component::ParentDir)
    {
        ("leads through a folder that does not exist", "Name it without that folder.")
    } else if place.starts_with(repo.root()) {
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
    repo: &Repo,
    place: &Path,
    checkpoint: &Checkpoint,
    mut origin: Origin,
    dependencies: bool,
) -> Result<Repo> {
    fs::create_dir_all(place).doing("create", place)?;
    repo.store()?.add_fork(origin.checkpoint, place)?;
    let mut checkout = Checkout::new(repo, place.to_owned())?;
    checkout.takes_data = dependencies;
    let snapshot = checkpoint.snapshot;
    checkout.update(snapshot)?;
    if let Err(cause) = copy_git(repo, place, checkpoint) {
        repo.notify(Notice::ForkHasNoGit { fork: place.to_owned(), cause });
    }
    let fork = Repo::at_new_folder(&repo.env, place)?;
    // If the fork has no git, tracked files that match an ignore rule would drop out.
    let survey = fork.survey(&ScanScope::default())?;
    let left_out = survey.left_out.into_iter().map(|entry| entry.path);
    let dropped: Vec<_> = left_out.chain(survey.data_roots).collect();
    if !dropped.is_empty() {
        let held =
            compare(&repo.store()?.objects, Snapshot::EMPTY, snapshot, &dropped)?.into_iter();
        origin.pins = held
            .filter(|held| !held.data && held.new.is_some_and(|node| node.blob().is_some()))
            .map(|held| held.path)
            .collect();
    }
    if dependencies {
        checkout.bring_missing_data()?;
        checkout.bring_dependencies()?;
    }
    Recorder { repo: &fork, caller: &Caller::default() }.record_origin(origin)?;
    Ok(fork)
}

/// Gives the fork at `place` a repository as the workspace had it at `checkpoint`, if it had one.
fn copy_git(repo: &Repo, place: &Path, checkpoint: &Checkpoint) -> Result<()> {
    let locked = repo.lock()?;
    let original = Repository::at(repo.root());
    let state = match (checkpoint.git, &original) {
        (Some(id), _) => GitState::load(&locked.store.objects, id)?,
        // An older checkpoint does not know git's state.
        (None, Some(original)) => crate::git_state::read_now(&repo.env, original, &locked.store)?,
        (None, None) => GitState::default(),
    };
    if !state.exists {
        return Ok(());
    }
    let writer = GitWriter {
        env: &repo.env,
        root: place,
        store: &locked.store,
        reason: "backturn: fork".to_owned(),
        safety: checkpoint.id,
    };
    writer.create_copy(state, original.as_ref())
}

/// What has changed in this fork since it was made, with lines counted.
pub(crate) fn changes(repo: &Repo) -> Result<Diff> {
    let (history, start, _) = since_fork(repo)?;
    let mut diff = diff::between(
        &history,
        &repo.store()?.objects,
        (start, history.last_position()),
        &[],
        None,
    )?;
    diff::count_lines(&repo.store()?.objects, &mut diff.files)?;
    Ok(diff)
}

/// What `repo` was made from, if it is a fork whose history can be read.
fn origin_of(repo: &Repo) -> Option<Origin> {
    repo.with_history(|history| Ok(history.origin().map(|(_, origin)| origin.clone()))).ok()?
}

/// The history until now, where in it the fork was made, and from what.
fn since_fork(repo: &Repo) -> Result<(History, Position, Origin)> {
    let history = if repo.store_path().is_some() {
        repo.whole_history_until_now()?
    } else {
        History::default()
    };
    let Some((start, origin)) = history.origin().map(|(start, origin)| (start, origin.clone()))
    else {
        return Err(Error::new(
            ErrorKind::BadInput,
            format!("{} is not a fork, nor a git worktree of this project", repo.root().display()),
        )
        .with_hint("Make one with `backturn fork POINT DIR`."));
    };
    Ok((history, start, origin))
}

fn store_name(repo: &Repo) -> Result<String> {
    Ok(repo.store()?.dir().file_name().unwrap_or_default().to_string_lossy().into_owned())
}
