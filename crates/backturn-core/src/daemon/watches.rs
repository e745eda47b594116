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

/// Names one version of a folder's record in the stat cache: the cache file's generation,
/// and the record's offset in it.
type CacheRecord = (u64, u64);

/// One folder in the tree of watches.
#[derive(Default)]
struct WatchedFolder {
    watch: Option<i32>,
    /// The cache record that the watches on this folder and all below it agree with.
    follows: Option<CacheRecord>,
    children: BTreeMap<Vec<u8>, WatchedFolder>,
}

/// A change that some scan may not have heard of yet.
#[derive(Default)]
struct Change {
    /// The number of the first answer that has the path's latest change.
    answer: u64,
    /// How much at that path a scan must look at.
    pin: Pin,
}

pub(super) struct Watches<'a> {
    pub watcher: Watcher,
    root: &'a Path,
    store: &'a Store,
    top: WatchedFolder,
    /// Each watch's folder.
    paths: HashMap<i32, RelPath>,
    /// The watch on the store's folder, where the cookies go so that the workspace gets none.
    store_watch: i32,
    changed: HashMap<RelPath, Change>,
    /// A random number that changes whenever events may have been missed. It is the first half
    /// of a [`DaemonCursor`], so a cursor from another epoch or another daemon is never trusted.
    epoch: u64,
    /// The number of the next answer, which is the second half of its cursor.
    next_answer: u64,
    /// Changes up to the answer with this number are forgotten.
    oldest_answer: u64,
    /// The stamp of the cache file when the watches last followed it.
    followed: Option<Stamp>,
    /// The name of the cookie file whose removal has not come through the event queue yet.
    cookie: Option<Vec<u8>>,
    pub cache_was_written: bool,
    /// Why the next answer cannot name the changes, or the last one could not.
    pub doubt: Option<&'static str>,
    /// Why no answer can name the changes, for as long as this daemon runs.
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
        if let Some(parent) = root.parent() {
            // This only wakes the daemon when the workspace goes. Without it, it ends when idle.
            let _ = watcher.add_for_losses(parent);
        }
        let mut watches = Self {
            store_watch: -1,
            watcher,
            root,
            store,
            top: WatchedFolder::default(),
            paths: HashMap::new(),
            changed: HashMap::new(),
            epoch: fastrand::u64(1..),
            next_answer: 1,
            oldest_answer: 0,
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
        self.changed = HashMap::new();
        self.epoch = fastrand::u64(1..);
        self.doubt = Some(doubt);
    }

    fn note(&mut self, path: RelPath, pin: Pin) {
        let change = self.changed.entry(path).or_default();
        change.answer = self.next_answer;
        change.pin = change.pin.max(pin);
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

    fn release(&mut self, node: WatchedFolder) {
        if let Some(watch) = node.watch {
            self.paths.remove(&watch);
            self.watcher.remove(watch);
        }
        for child in node.children.into_values() {
            self.release(child);
        }
    }

    pub(super) fn take_in_events(&mut self) -> io::Result<()> {
        let mut paths = Vec::new();
        let mut overflowed = false;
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
        self.followed = stamp.filter(|_| top.follows.is_some());
        self.top = top;
        if let Some(obstacle) = self.obstacle {
            self.start_over(obstacle);
        }
    }

    /// Makes the watches at and below `path` agree with that folder's `record` in the cache.
    fn follow(
        &mut self,
        node: &mut WatchedFolder,
        path: &RelPath,
        cache: &Cache,
        record: CacheRecord,
    ) {
        if node.follows == Some(record) || self.obstacle.is_some() {
            return;
        }
        node.follows = None;
        if node.watch.is_none() {
            match watch(&self.watcher, &self.absolute(path)) {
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
        let (generation, offset) = record;
        // A folder that cannot be watched is scanned every time.
        let Some(subfolders) = cache.subfolders(offset).filter(|_| node.watch.is_some()) else {
            return self.note(path.clone(), Pin::Whole);
        };
        let is_gone = |name: &Vec<u8>, _: &mut WatchedFolder| {
            subfolders.binary_search_by_key(&&name[..], |(name, _)| name).is_err()
        };
        for (_, gone) in node.children.extract_if(.., is_gone) {
            self.release(gone);
        }
        let mut is_complete = true;
        for (name, child_offset) in subfolders {
            let child_record = (generation, child_offset);
            if node.children.get(name).is_none_or(|child| child.follows != Some(child_record)) {
                let child = node.children.entry(name.to_vec()).or_default();
                self.follow(child, &path.join(name), cache, child_record);
                is_complete &= child.follows.is_some();
            }
        }
        node.follows = is_complete.then_some(record);
    }

    fn absolute(&self, path: &RelPath) -> PathBuf {
        if path.is_root() { self.root.to_owned() } else { self.root.join(path) }
    }

    /// Takes in every change that was made before now. To prove that, it makes and removes a cookie
    /// file: events come in order, so once the cookie's has come, every earlier one has.
    fn pass_barrier(&mut self) -> io::Result<()> {
        let name = format!("cookie-{:016x}", fastrand::u64(..));
        let path = self.store.file(&name);
        self.cookie = Some(name.into_bytes());
        // A cookie that cannot be written counts as missed below.
        let _ = fault::point("read-cookie")
            .and_then(|()| fs::File::create(&path))
            .and_then(|_| fs::remove_file(&path));
        let epoch = self.epoch;
        self.take_in_events()?;
        // An overflow loses the cookie too, and is the better explanation.
        if self.cookie.is_some() && self.epoch == epoch {
            self.start_over("the daemon missed its cookie");
        }
        Ok(())
    }

    /// Answers a scan whose cache has the cursor `since`. The scan's process holds the store's
    /// lock, so the cache does not change before that process reads it.
    pub(super) fn changes(&mut self, since: DaemonCursor) -> io::Result<Changes> {
        if self.obstacle.is_none() {
            self.pass_barrier()?;
            self.follow_cache();
        }
        let [epoch, last_heard] = since;
        let knows_all_since = self.obstacle.is_none()
            && epoch == self.epoch
            && (self.oldest_answer..self.next_answer).contains(&last_heard);
        let mut paths = None;
        if knows_all_since {
            self.oldest_answer = last_heard;
            self.changed.retain(|_, change| change.answer > last_heard);
            let changed = self.changed.iter().map(|(path, change)| (path.clone(), change.pin));
            paths = Some(changed.collect());
        }
        let cursor = [self.epoch, self.next_answer];
        self.next_answer += 1;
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
