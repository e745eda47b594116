//! Git object ids.

use std::{fmt, io};

use gix_object::Kind;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::base::error::{Error, ErrorKind, Result};

/// The store's hash, whatever the project's own git uses.
pub(crate) const HASH: gix_hash::Kind = gix_hash::Kind::Sha1;

/// The id of an object in the store. It displays as hex; `{:.10}` shortens it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub(crate) [u8; 20]);

impl Id {
    pub(crate) const NULL: Self = Self([0; 20]);
    pub(crate) const EMPTY_TREE: Self =
        Self(*b"\x4b\x82\x5d\xc6\x42\xcb\x6e\xb9\xa0\x60\xe5\x4b\xf8\xd6\x92\x88\xfb\xee\x49\x04");
    pub(crate) const EMPTY_BLOB: Self =
        Self(*b"\xe6\x9d\xe2\x9b\xb2\xd1\xd6\x43\x4b\x8b\x29\xae\x77\x5a\xd8\xc2\xe4\x8c\x53\x91");

    pub(crate) fn of(kind: Kind, data: &[u8]) -> Result<Self> {
        let mut hasher = Hasher::for_object(kind, data.len() as u64);
        hasher.update(data);
        hasher.finish()
    }

    /// A plain digest, as pack files end with.
    pub(crate) fn digest(data: &[u8]) -> Result<Self> {
        let mut hasher = Hasher::new();
        hasher.update(data);
        hasher.finish()
    }

    pub(crate) fn from_hex(hex: &[u8]) -> Option<Self> {
        Self::from_oid(&gix_hash::ObjectId::from_hex(hex).ok()?)
    }

    pub(crate) fn from_oid(oid: &gix_hash::oid) -> Option<Self> {
        oid.as_bytes().try_into().ok().map(Self)
    }

    pub(crate) fn oid(&self) -> &gix_hash::oid {
        gix_hash::oid::from_bytes_unchecked(&self.0)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.oid().hex_to_buf(&mut [0; 40]))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let hex = <&str>::deserialize(deserializer)?;
        Self::from_hex(hex.as_bytes()).ok_or_else(|| de::Error::custom("not an object id"))
    }
}

/// Hashes data that arrives in pieces.
pub(crate) struct Hasher(gix_hash::Hasher);

impl Hasher {
    pub(crate) fn new() -> Self {
        Self(gix_hash::hasher(HASH))
    }

    pub(crate) fn for_object(kind: Kind, size: u64) -> Self {
        let mut hasher = Self::new();
        hasher.update(&gix_object::encode::loose_header(kind, size));
        hasher
    }

    pub(crate) fn update(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    pub(crate) fn finish(self) -> Result<Id> {
        self.0.try_finalize().ok().and_then(|oid| Id::from_oid(&oid)).ok_or_else(|| {
            Error::new(ErrorKind::BadInput, "a file is built to cause a SHA-1 collision")
                .with_hint("Git cannot store it safely. List it in .backturnignore.")
        })
    }
}

impl io::Write for Hasher {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.update(data);
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
