//! The watched folders, and the paths that have changed in them.
//!
//! The folders are those of the stat cache, so ignored ones are not watched. A folder counts as
//! changed when its watch begins, since anything may have happened to it before.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::{Path, PathBuf},
};

use backturn_sys::{
    stamp::Stamp,
    watch::{Event, Watcher},
};

use crate::{
    base::{fault, path::RelPath, path_tree::Pin},
    repo::daemon_client::Changes,
    scan::{Cache, DaemonCursor, GIT_IGNORE_FILE, IGNORE_FILE},
    store::{Store, layout},
};

/// With more changes than this, a full scan is as quick and the list only takes memory.
const MOST_CHANGES: usize = 100_000;

#[derive(Default)]
struct Node {
    watch: Option<i32>,
    /// The record that this and all below it follow.
    follows: Option<(u64, u64)>,
    children: BTreeMap<Vec<u8>, Node>,
}

pub(super) struct Watches<'a> {
    pub watcher: Watcher,
    root: &'a Path,
    store: &'a Store,
    top: Node,
    paths: HashMap<i32, RelPath>,
    /// The watch on the store's folder, where the cookies go so that the workspace gets none.
    store_watch: i32,
    /// Each with the number of the first answer that has it.
    changed: HashMap<RelPath, (u64, Pin)>,
    /// The cursor of the next answer.
    next: DaemonCursor,
    /// Changes up to this answer are forgotten.
    oldest: u64,
    /// The cache file, as the watches last followed it.
    followed: Option<Stamp>,
    cookie: Option<Vec<u8>>,
    pub cache_was_written: bool,
    /// Why the next answer cannot name the changes, or the last could not.
    pub doubt: Option<&'static str>,
    /// Why none can.
    pub obstacle: Option<&'static str>,
}

/// [`Watcher::add`], with the two failures that tests cannot cause for real.
fn watch(watcher: &Watcher, dir: &Path) -> io::Result<i32> {
    if fault::point("read-file-system").is_err() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    fault::point("read-watch")?;
    watcher.add(dir)
}

impl<'a> Watches<'a> {
    pub(super) fn new(root: &'a Path, store: &'a Store) -> io::Result<Self> {
        let watcher = Watcher::new()?;
        // These only wake the daemon, to see that it is no longer needed.
        root.parent().map(|parent| watcher.add_for_losses(parent));
        let mut watches = Self {
            store_watch: -1,
            watcher,
            root,
            store,
            top: Node::default(),
            paths: HashMap::new(),
            changed: HashMap::new(),
            next: [fastrand::u64(1..), 1],
            oldest: 0,
            followed: None,
            cookie: None,
            cache_was_written: false,
            doubt: None,
            obstacle: None,
        };
        match watch(&watches.watcher, &store.own_dir()) {
            Ok(watch) => watches.store_watch = watch,
            Err(cause) => watches.obstacle = Some(obstacle(&cause).ok_or(cause)?),
        }
        Ok(watches)
    }

    pub(super) fn folders(&self) -> usize {
        self.paths.len()
    }

    /// Makes every earlier cursor worthless. Folders may have moved unseen, so all watches go.
    fn start_over(&mut self, doubt: &'static str) {
        self.unwatch(&RelPath::default());
        (self.changed, self.next[0], self.doubt) =
            (HashMap::new(), fastrand::u64(1..), Some(doubt));
    }

    fn note(&mut self, path: RelPath, pin: Pin) {
        let change = self.changed.entry(path).or_default();
        *change = (self.next[1], change.1.max(pin));
    }

    /// Ends the watches at and below `path`, since they would follow their folders elsewhere.
    fn unwatch(&mut self, path: &RelPath) {
        self.followed = None;
        let node = path.names().try_fold(&mut self.top, |node, name| {
            node.follows = None;
            node.children.get_mut(name)
        });
        if let Some(node) = node.map(std::mem::take) {
            self.release(node);
        }
    }

    fn release(&mut self, node: Node) {
        if let Some(watch) = node.watch {
            self.paths.remove(&watch);
            self.watcher.remove(watch);
        }
        node.children.into_values().for_each(|child| self.release(child));
    }

    pub(super) fn take_in_events(&mut self) -> io::Result<()> {
        let (mut paths, mut overflowed) = (Vec::new(), false);
        self.watcher.drain(|watch, event| match (event, self.paths.get(&watch)) {
            (Event::Overflow, _) => overflowed = true,
            (Event::File { name, is_gone }, _) if watch == self.store_watch => {
                self.cache_was_written |= name == layout::STAT_CACHE.as_bytes();
                self.cookie.take_if(|cookie| is_gone && cookie == name);
            }
            _ if paths.len() > MOST_CHANGES => overflowed = true,
            (Event::File { name, .. }, Some(folder)) => paths.push((folder.join(name), Pin::Named)),
            (Event::Folder { name }, Some(folder)) => paths.push((folder.join(name), Pin::Whole)),
            (Event::Ended, Some(folder)) => paths.push((folder.clone(), Pin::Whole)),
            (_, None) => {}
        })?;
        for (path, pin) in paths {
            if pin == Pin::Whole {
                self.unwatch(&path);
            } else if [GIT_IGNORE_FILE, IGNORE_FILE].contains(&path.name()) {
                // The scan sees this for itself.
                self.doubt = Some("ignore rules changed, so all below them was scanned");
            }
            self.note(path, pin);
        }
        if overflowed || self.changed.len() > MOST_CHANGES + self.paths.len() {
            self.start_over("changes came faster than the event queue could hold them");
        }
        Ok(())
    }

    /// Watches the folders that the cache has, and no others.
    pub(super) fn follow_cache(&mut self) {
        let stamp = Stamp::at(&self.store.file(layout::STAT_CACHE));
        if self.obstacle.is_some() || (stamp.is_some() && stamp == self.followed) {
            return;
        }
        let cache = Cache::outline(self.store);
        let Some(record) = cache.top() else { return };
        let mut top = std::mem::take(&mut self.top);
        self.follow(&mut top, &RelPath::default(), &cache, record);
        (self.followed, self.top) = (stamp.filter(|_| top.follows.is_some()), top);
        if let Some(obstacle) = self.obstacle {
            self.start_over(obstacle);
        }
    }

    fn follow(&mut self, node: &mut Node, path: &RelPath, cache: &Cache, record: (u64, u64)) {
        if node.follows == Some(record) || self.obstacle.is_some() {
            return;
        }
        node.follows = None;
        if node.watch.is_none() {
            match watch(&self.watcher, &self.whole(path)) {
                // One folder at two paths would have its events under only one.
                Ok(watch) if !self.paths.contains_key(&watch) && watch != self.store_watch => {
                    node.watch = Some(watch);
                    self.paths.insert(watch, path.clone());
                    self.note(path.clone(), Pin::Forced);
                }
                Err(cause) if cause.kind() == io::ErrorKind::StorageFull || path.is_root() => {
                    self.obstacle = obstacle(&cause)
                }
                _ => {}
            }
        }
        // A folder that cannot be watched is scanned every time.
        let Some(subfolders) = cache.subfolders(record.1).filter(|_| node.watch.is_some()) else {
            return self.note(path.clone(), Pin::Whole);
        };
        let is_gone = |name: &Vec<u8>, _: &mut Node| {
            subfolders.binary_search_by_key(&&name[..], |(name, _)| name).is_err()
        };
        node.children.extract_if(.., is_gone).for_each(|(_, gone)| self.release(gone));
        let mut is_complete = true;
        for (name, offset) in subfolders {
            if node.children.get(name).is_none_or(|child| child.follows != Some((record.0, offset)))
            {
                let child = node.children.entry(name.to_vec()).or_default();
                self.follow(child, &path.join(name), cache, (record.0, offset));
                is_complete &= child.follows.is_some();
            }
        }
        node.follows = is_complete.then_some(record);
    }

    fn whole(&self, path: &RelPath) -> PathBuf {
        if path.is_root() { self.root.to_owned() } else { self.root.join(path) }
    }

    /// Takes in every change that was made before now, and proves it by a cookie.
    fn pass_barrier(&mut self) -> io::Result<()> {
        let name = format!("cookie-{:016x}", fastrand::u64(..));
        let path = self.store.file(&name);
        self.cookie = Some(name.into_bytes());
        let _ = fault::point("read-cookie")
            .and_then(|()| fs::File::create(&path))
            .and_then(|_| fs::remove_file(&path)); // It is then missed.
        let era = self.next[0];
        self.take_in_events()?;
        // An overflow loses the cookie too, and is the better explanation.
        if self.cookie.is_some() && self.next[0] == era {
            self.start_over("the daemon missed its cookie");
        }
        Ok(())
    }

    /// The asker holds the store's lock, so the cache is as it will read it.
    pub(super) fn changes(&mut self, since: DaemonCursor) -> io::Result<Changes> {
        if self.obstacle.is_none() {
            self.pass_barrier()?;
            self.follow_cache();
        }
        let knows = self.obstacle.is_none()
            && since[0] == self.next[0]
            && (self.oldest..self.next[1]).contains(&since[1]);
        if knows {
            self.oldest = since[1];
            self.changed.retain(|_, (first, _)| *first > since[1]);
        }
        let paths = knows
            .then(|| self.changed.iter().map(|(path, (_, pin))| (path.clone(), *pin)).collect());
        let cursor = self.next;
        self.next[1] += 1;
        Ok(Changes { cursor, paths })
    }
}

fn obstacle(cause: &io::Error) -> Option<&'static str> {
    match cause.kind() {
        io::ErrorKind::StorageFull => Some(
            "the limit on watches is reached; raise fs.inotify.max_user_watches, then run `backturn daemon stop`",
        ),
        io::ErrorKind::Unsupported => {
            Some("the file system may change without an event, as a network one can")
        }
        _ => None,
    }
}
