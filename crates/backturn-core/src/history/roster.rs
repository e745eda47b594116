//! The ledger's sessions. Most have nothing under way, and stay as text until one is asked for, so
//! that a hook costs about the same with thousands of them as with one.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{
    SessionState,
    cache_file::{CacheReader, CacheWriter},
    liveness::is_recent,
    slots::Slots,
};
use crate::store::Store;

#[derive(Debug, Clone, Default)]
pub(crate) struct Roster {
    /// The sessions that were at work when the ledger was saved, or have changed since. These take
    /// the place of their resting copies.
    awake: BTreeMap<String, SessionState>,
    resting: Arc<Resting>,
    /// How many sessions are in both.
    woken: usize,
}

#[derive(Debug, Default)]
struct Resting {
    /// A random number that tells one saved copy from every other.
    generation: u64,
    /// Sorted by id.
    rows: Vec<Row>,
    /// Each session's id, and then its state as JSON.
    text: Vec<u8>,
    states: Slots<SessionState>,
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Row {
    /// When the session was last used, if its agent may be waiting for a prompt. Otherwise zero.
    waiting_since: i64,
    start: u32,
    id_length: u16,
    /// See [`SessionState::announced`].
    announced: u16,
}

impl Resting {
    fn id(&self, row: &Row) -> &[u8] {
        &self.text[row.start as usize..][..row.id_length.into()]
    }

    fn name(&self, index: usize) -> &str {
        str::from_utf8(self.id(&self.rows[index])).unwrap_or_default()
    }

    fn find(&self, id: &str) -> Option<usize> {
        self.rows.binary_search_by(|row| self.id(row).cmp(id.as_bytes())).ok()
    }

    fn json(&self, index: usize) -> &[u8] {
        let row = &self.rows[index];
        let end = self.rows.get(index + 1).map_or(self.text.len(), |next| next.start as usize);
        &self.text[row.start as usize + usize::from(row.id_length)..end]
    }

    fn state(&self, index: usize) -> &SessionState {
        // The text has passed its checksum, and this version of the file has written it.
        let parse = || serde_json::from_slice(self.json(index)).unwrap_or_default();
        self.states.get_or_make(index, parse)
    }

    fn push(&mut self, row: Row, id: &[u8], json: &[u8]) {
        self.rows.push(Row { start: self.text.len() as u32, ..row });
        self.text.extend_from_slice(id);
        self.text.extend_from_slice(json);
    }
}

impl Roster {
    pub(super) fn read(file: &mut CacheReader) -> Option<Self> {
        // One command loads the ledger several times, and the resting sessions are most of it.
        static LAST_READ: Mutex<Option<Arc<Resting>>> = Mutex::new(None);
        let (awake, generation) = file.json()?;
        let mut last = LAST_READ.lock().unwrap_or_else(PoisonError::into_inner);
        if last.as_ref().is_none_or(|last| last.generation != generation) {
            let (rows, text): (Vec<Row>, _) = (file.table()?, file.table()?);
            let states = Slots::with_room_for(rows.len());
            *last = Some(Arc::new(Resting { generation, rows, text, states }));
        }
        Some(Self { awake, resting: last.clone()?, woken: 0 })
    }

    pub(super) fn write(&self, file: CacheWriter) -> CacheWriter {
        let (staying_awake, idle): (BTreeMap<_, _>, BTreeMap<_, _>) = (self.awake.iter())
            .partition(|(id, state)| state.has_work_under_way() || id.len() > u16::MAX.into());
        let (old, mut new) = (&*self.resting, Resting::default());
        let mut unchanged = self.still_resting().peekable();
        let mut copy_up_to = |new: &mut Resting, end: Option<&str>| {
            let is_before = |&index: &usize| end.is_none_or(|end| old.name(index) < end);
            while let Some(index) = unchanged.next_if(is_before) {
                let row = &old.rows[index];
                new.push(*row, old.id(row), old.json(index));
            }
        };
        for (id, state) in idle {
            copy_up_to(&mut new, Some(id));
            let row = Row {
                waiting_since: if state.may_wait_for_prompt() { state.last_used } else { 0 },
                start: 0,
                id_length: id.len() as u16,
                announced: state.announced.into(),
            };
            new.push(row, id.as_bytes(), &serde_json::to_vec(state).expect("plain data"));
        }
        copy_up_to(&mut new, None);
        let generation = fastrand::u64(..);
        file.json(&(staying_awake, generation)).table(&new.rows).table(&new.text)
    }

    fn still_resting(&self) -> impl Iterator<Item = usize> {
        (0..self.resting.rows.len()).filter(|&index| !self.is_woken(index))
    }

    fn is_woken(&self, index: usize) -> bool {
        self.woken > 0 && self.awake.contains_key(self.resting.name(index))
    }

    pub(crate) fn len(&self) -> usize {
        self.awake.len() + self.resting.rows.len() - self.woken
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The roster's own copy of `id`, if it has that session.
    pub(super) fn known_id(&self, id: &str) -> Option<&str> {
        let awake = self.awake.get_key_value(id).map(|(id, _)| id.as_str());
        awake.or_else(|| Some(self.resting.name(self.resting.find(id)?)))
    }

    pub(crate) fn contains(&self, id: &str) -> bool {
        self.known_id(id).is_some()
    }

    pub(crate) fn get(&self, id: &str) -> Option<&SessionState> {
        self.awake.get(id).or_else(|| Some(self.resting.state(self.resting.find(id)?)))
    }

    pub(super) fn get_mut(&mut self, id: &str) -> Option<&mut SessionState> {
        self.contains(id).then(|| self.get_or_add(id))
    }

    pub(super) fn get_or_add(&mut self, id: &str) -> &mut SessionState {
        self.awake.entry(id.to_owned()).or_insert_with(|| match self.resting.find(id) {
            Some(index) => {
                self.woken += 1;
                self.resting.state(index).clone()
            }
            None => SessionState::default(),
        })
    }

    /// Every id, in order.
    pub(crate) fn ids(&self) -> Vec<&str> {
        let mut ids: Vec<&str> = self.still_resting().map(|it| self.resting.name(it)).collect();
        ids.extend(self.awake.keys().map(String::as_str));
        ids.sort();
        ids
    }

    /// Every session, in the order of their ids. This parses them all.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &SessionState)> {
        self.ids().into_iter().filter_map(|id| Some((id, self.get(id)?)))
    }

    /// Whether `is_wanted` accepts any session whose agent has reported its start.
    pub(crate) fn any_announced(&self, is_wanted: impl Fn(&SessionState) -> bool) -> bool {
        let announced = self.still_resting().filter(|&it| self.resting.rows[it].announced != 0);
        let resting = announced.map(|index| self.resting.state(index));
        self.awake.values().filter(|state| state.announced).chain(resting).any(is_wanted)
    }

    /// The sessions with an open turn or an open step.
    pub(crate) fn at_work(&self) -> impl Iterator<Item = (&String, &SessionState)> {
        self.awake.iter().filter(|(_, state)| state.has_work_under_way())
    }

    pub(super) fn at_work_mut(&mut self) -> impl Iterator<Item = &mut SessionState> {
        self.awake.values_mut().filter(|state| state.has_work_under_way())
    }

    /// The ids of the sessions whose agent is at work, or is waiting for a prompt.
    pub(crate) fn live(&self, store: &Store) -> impl Iterator<Item = &str> {
        let rows = self.resting.rows.iter().enumerate();
        let waiting = rows
            .filter(|(_, row)| row.waiting_since != 0 && is_recent(row.waiting_since))
            .filter(|&(index, _)| !self.is_woken(index))
            .map(|(index, _)| (self.resting.name(index), self.resting.state(index)));
        let candidates = self.awake.iter().map(|(id, state)| (id.as_str(), state)).chain(waiting);
        candidates.filter(|(_, state)| state.is_live(store)).map(|(id, _)| id)
    }
}
