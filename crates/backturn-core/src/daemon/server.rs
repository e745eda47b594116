//! The daemon's life: one thread that answers, and one for the chores that must not hold it up.

use std::{
    fs, io,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    time::{Duration, Instant},
};

use backturn_sys::{
    dir::Dir,
    ipc::{Connection, Listener},
    stamp::Stamp,
};

use super::{Daemon, DaemonStatus, PATIENCE, Question, watches::Watches};
use crate::{
    apply,
    base::{
        environment::Environment,
        error::Result,
        path_tree::{PathTree, Pin},
    },
    history::Ledger,
    repo::{
        Repo, ScanScope,
        daemon_client::{Message, VERSION, receive, send},
    },
    scan::{self, Cache, Focus},
    store::{Lock, layout},
};

/// Events gather for this long, so that a flood of them costs few wakings.
const GATHER: Duration = Duration::from_millis(20);
/// How long after a turn's end the audit comes.
const AFTER_TURN: Duration = Duration::from_millis(250);
/// How long after any other checkpoint the audit comes.
const AFTER_CHECKPOINT: Duration = Duration::from_secs(30);

enum Chore {
    /// Scan once, so that the cache has a cursor of this daemon's.
    Warm,
    /// Merge the packs and the cache records that checkpoints have left.
    Compact,
    /// At that time, do a full scan, which finds the changes that cause no event.
    Audit(Instant),
}

struct Server<'a> {
    watches: Watches<'a>,
    /// The inode of the watched folder. A question about another folder at its path ends the daemon.
    root: u64,
    chores: Sender<Chore>,
    quick_scans: u64,
    last_question: Instant,
}

pub(super) fn run(repo: &Repo, idle: Duration) -> io::Result<()> {
    let store = repo.store_or_create().map_err(io::Error::other)?;
    // Others take the lock for a moment, to see whether a daemon has it.
    let try_lock = |attempt| {
        std::thread::sleep(Duration::from_millis(attempt));
        Lock::try_acquire(&store.file(layout::DAEMON_LOCK)).ok().flatten()
    };
    let Some(_only_one) = (0..10).find_map(try_lock) else { return Ok(()) };
    fs::write(store.file(layout::DAEMON_LOCK), std::process::id().to_string())?;
    let root = Dir::open(repo.root())?.stamp()?.inode;
    let mut watches = Watches::new(repo.root(), store)?;
    watches.follow_cache();

    let socket = store.file(layout::DAEMON_SOCKET);
    let _ = fs::remove_file(&socket); // A dead daemon may have left one.
    let listener = Listener::bind(&socket)?;
    let (chores, queue) = mpsc::channel();
    let env = repo.env.clone();
    let dir = repo.root().to_owned();
    // The daemon ends without waiting for this thread, since the store survives a write cut short.
    std::thread::Builder::new().spawn(move || do_chores(&env, &dir, &queue))?;
    let _ = chores.send(Chore::Warm);

    let is_needed =
        || socket.exists() && Stamp::at(repo.root()).is_some_and(|now| now.inode == root);
    let served = Server { watches, root, chores, quick_scans: 0, last_question: Instant::now() }
        .serve(&listener, idle, is_needed);
    let _ = fs::remove_file(&socket); // One that stays only makes `status` say that it died.
    served
}

impl Server<'_> {
    fn serve(
        &mut self,
        listener: &Listener,
        idle: Duration,
        is_needed: impl Fn() -> bool,
    ) -> io::Result<()> {
        while let Some(left) =
            idle.checked_sub(self.last_question.elapsed()).filter(|_| is_needed())
        {
            let ready = listener.wait(Some(&self.watches.watcher), left)?;
            // While events gather, a caller is still answered at once.
            let has_caller =
                ready.has_caller || (ready.has_events && listener.wait(None, GATHER)?.has_caller);
            if has_caller {
                if !self.answer(listener.accept(PATIENCE)?)? {
                    break;
                }
                continue;
            }
            self.watches.take_in_events()?;
            if std::mem::take(&mut self.watches.cache_was_written) {
                self.watches.follow_cache();
                let _ = self.chores.send(Chore::Compact);
            }
        }
        Ok(())
    }

    /// Returns whether the daemon should go on. It ends when it is asked to, and when the caller
    /// is another version of backturn. A reply that the caller no longer waits for is no failure.
    fn answer(&mut self, mut stream: Connection) -> io::Result<bool> {
        let line = receive(&mut stream).unwrap_or_default();
        let Ok(message) = serde_json::from_str::<serde_json::Value>(&line) else { return Ok(true) };
        if message["version"] != VERSION {
            return Ok(false);
        }
        let _ = match serde_json::from_value::<Message>(message).map(|message| message.question) {
            Ok(Question::Changes { since, root, ends_turn }) if root == self.root => {
                self.last_question = Instant::now();
                let changes = self.watches.changes(since)?;
                self.quick_scans += u64::from(changes.paths.is_some());
                let sent = send(&mut stream, &changes);
                if changes.paths.is_some() {
                    let delay = if ends_turn { AFTER_TURN } else { AFTER_CHECKPOINT };
                    let _ = self.chores.send(Chore::Audit(Instant::now() + delay));
                }
                sent
            }
            Ok(Question::Status) => {
                self.watches.take_in_events()?;
                let status = DaemonStatus {
                    pid: Some(std::process::id()),
                    folders: self.watches.folders(),
                    quick_scans: self.quick_scans,
                    obstacle: self.watches.obstacle.map(String::from),
                    last_full_scan: self.watches.doubt.map(String::from),
                };
                send(&mut stream, &status)
            }
            _ => return Ok(false),
        };
        Ok(true)
    }
}

/// Does the chores in order. A failure is passed over: the next checkpoint or chore does that work.
fn do_chores(env: &Environment, root: &std::path::Path, queue: &Receiver<Chore>) {
    let mut audit: Option<Instant> = None;
    loop {
        let chore = match audit {
            Some(due) => queue.recv_timeout(due.saturating_duration_since(Instant::now())),
            None => queue.recv().map_err(RecvTimeoutError::from),
        };
        // Opened anew each time, for the settings of that moment.
        let open = || Repo::open(env, root).map(|repo| repo.recovering_with(apply::recover));
        let _ = match chore {
            Ok(Chore::Audit(due)) => {
                audit = Some(audit.map_or(due, |earlier| earlier.min(due)));
                continue;
            }
            Ok(Chore::Warm) => open().and_then(|repo| Daemon { repo: &repo }.warm()),
            Ok(Chore::Compact) => open().and_then(|repo| Daemon { repo: &repo }.compact()),
            Err(RecvTimeoutError::Timeout) => {
                audit = None;
                open().and_then(|repo| Daemon { repo: &repo }.audit())
            }
            Err(RecvTimeoutError::Disconnected) => return,
        };
    }
}

impl Daemon<'_> {
    /// A first checkpoint is left to its own process, which may borrow from git.
    fn warm(&self) -> Result<()> {
        let locked = self.repo.lock()?;
        if locked.ledger.last_checkpoint.is_some() {
            locked.capture_unrecorded(&locked.usual_scope().watched(false))?;
        }
        Ok(())
    }

    fn compact(&self) -> Result<()> {
        let locked = self.repo.lock()?;
        locked.store.compact_early()?;
        Cache::compact(&locked.store)
    }

    /// Looks at everything without the lock, and stores what has changed with no event.
    fn audit(&self) -> Result<()> {
        let store = self.repo.store()?;
        let scope = ScanScope {
            pins: PathTree::of(&Ledger::load(store)?.pins, Pin::Named),
            focus: Focus::All,
        };
        if let Some(changed) = scan::changed_folders(&self.repo.request(&scope), store)? {
            let locked = self.repo.lock()?;
            locked.capture_unrecorded(&ScanScope {
                focus: Focus::Only(changed),
                ..locked.usual_scope()
            })?;
        }
        Ok(())
    }
}
