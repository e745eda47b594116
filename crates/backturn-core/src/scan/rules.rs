//! Deciding what is captured: git's ignore rules, `.backturnignore` and `capture.include`.
//!
//! Verdicts are cached, so rule files and the git index are only read when one is needed.

use std::{borrow::Cow, path::Path, sync::OnceLock};

use backturn_sys::{
    dir::Dir,
    spelling,
    stamp::{Clock, Stamp},
};

use super::{fingerprint, stamp_fingerprint};
use crate::{
    base::{
        environment::Environment,
        path::{RelPath, is_reserved},
        patterns::Patterns,
        text,
    },
    git::{self, Config, Index, Repository},
    snapshot::Reason,
};

pub(crate) const IGNORE_FILE: &[u8] = b".backturnignore";
pub(crate) const GIT_IGNORE_FILE: &[u8] = b".gitignore";
/// Git skips larger ignore files too.
const LARGEST_RULE_FILE: u64 = 100 << 20;

/// What the rules say about one entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Visible,
    /// Visible, and a `!` rule in `.backturnignore` overrules any evidence against it.
    Wanted,
    /// Ignored by git, but tracked; for a folder, something in it is tracked or included.
    Tracked,
    /// Ignored by git, but matched by `capture.include`.
    Included,
    /// Ignored by git, but matched by a `!` rule in `.backturnignore`.
    Demanded,
    Out(Reason),
}

impl Verdict {
    const CAPTURED: [Self; 5] =
        [Self::Visible, Self::Wanted, Self::Tracked, Self::Included, Self::Demanded];

    pub(super) fn to_byte(self) -> u8 {
        match self {
            Self::Visible => 0,
            Self::Wanted => 1,
            Self::Tracked => 2,
            Self::Included => 3,
            Self::Demanded => 4,
            Self::Out(reason) => 5 + reason as u8,
        }
    }

    pub(super) fn from_byte(byte: u8) -> Option<Self> {
        let captured = Self::CAPTURED.get(usize::from(byte)).copied();
        captured.or_else(|| Reason::from_number(byte - 5).map(Self::Out))
    }

    /// Whether git ignores the entry, so that tracking it would change the verdict.
    pub(super) fn depends_on_index(self) -> bool {
        !matches!(self, Self::Visible | Self::Out(Reason::Repository | Reason::ReservedName))
    }
}

/// How a folder's entries are treated unless a rule says otherwise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Normal,
    /// An ignored folder that is captured whole, with this verdict.
    Whole(Verdict),
    /// A folder that is left out, and entered only for a few paths.
    Out(Reason),
}

impl Scope {
    pub(super) fn to_byte(self) -> u8 {
        match self {
            Self::Normal => Verdict::Visible,
            Self::Whole(verdict) => verdict,
            Self::Out(reason) => Verdict::Out(reason),
        }
        .to_byte()
    }
}

/// One repository as the scan sees it, or the user's global rules where there is none.
pub(super) struct GitView {
    pub repo: Option<Repository>,
    pub config: Config,
    /// The top of the work tree.
    base: RelPath,
    pub rules_fingerprint: u64,
    pub index_fingerprint: u64,
    excludes: OnceLock<Vec<Patterns>>,
    index: OnceLock<Option<Index>>,
}

impl GitView {
    pub(super) fn of_root(env: &Environment, root: &Path) -> Self {
        Self::new(env, Repository::at(root), RelPath::default())
    }

    pub(super) fn new(env: &Environment, repo: Option<Repository>, base: RelPath) -> Self {
        let clock = Clock::now();
        let config = Config::load(env, repo.as_ref());
        let of_file = |path: &Path| stamp_fingerprint(clock, Stamp::at(path));
        let excludes: Vec<u64> = config.exclude_files.iter().map(|path| of_file(path)).collect();
        Self {
            rules_fingerprint: fingerprint((
                excludes,
                config.ignore_case,
                config.composes_unicode,
                config.sparse,
                repo.is_some(),
            )),
            index_fingerprint: repo.as_ref().map_or(0, |repo| of_file(&repo.git_dir.join("index"))),
            repo,
            config,
            base,
            excludes: OnceLock::new(),
            index: OnceLock::new(),
        }
    }

    pub(super) fn index(&self) -> Option<&Index> {
        self.index.get_or_init(|| Index::load(self.repo.as_ref()?, self.config.hash)).as_ref()
    }

    fn excludes(&self, path: &RelPath, is_dir: bool) -> Option<bool> {
        let read = |file: &Path| Patterns::parse(&git::read_file(file).unwrap_or_default());
        let lists = self
            .excludes
            .get_or_init(|| self.config.exclude_files.iter().map(|file| read(file)).collect());
        lists.iter().rev().find_map(|list| self.decide(list, path.below(&self.base), is_dir))
    }

    fn decide(&self, list: &Patterns, path: &[u8], is_dir: bool) -> Option<bool> {
        list.decide(&self.as_git_spells(path), is_dir, self.config.ignore_case)
    }

    fn as_git_spells<'a>(&self, path: &'a [u8]) -> Cow<'a, [u8]> {
        if self.config.composes_unicode { spelling::composed(path) } else { path.into() }
    }

    /// The names in `folder` that a sparse checkout keeps off the disk, and whether each is a folder.
    pub(super) fn sparse_names(&self, folder: &RelPath) -> Vec<(&[u8], bool)> {
        let index = self.config.sparse.then(|| self.index()).flatten();
        index.map_or_else(Vec::new, |index| index.sparse_names(folder.below(&self.base)))
    }
}

/// The rules in force in one folder: its own files, and those of the folders above.
pub(super) struct Rules<'a> {
    pub parent: Option<&'a Rules<'a>>,
    pub dir: &'a Dir,
    pub path: &'a RelPath,
    pub git: &'a GitView,
    pub scope: Scope,
    pub git_file: RuleFile,
    pub own_file: RuleFile,
}

/// `None` if the folder has no such file.
pub(super) type RuleFile = Option<OnceLock<Patterns>>;

impl Rules<'_> {
    fn chain(&self) -> impl Iterator<Item = &Rules<'_>> {
        std::iter::successors(Some(self), |rules| rules.parent)
    }

    fn read(&self, name: &[u8]) -> Vec<u8> {
        // Like git, carry on without rules that cannot be read. More is captured, never less.
        let fits = self.dir.stat(name).is_ok_and(|stamp| stamp.size <= LARGEST_RULE_FILE);
        fits.then(|| self.dir.read(name, LARGEST_RULE_FILE).ok()).flatten().unwrap_or_default()
    }

    fn git_ignores(&self, path: &RelPath, is_dir: bool) -> bool {
        let same_repository = self.chain().take_while(|rules| std::ptr::eq(rules.git, self.git));
        let decided = same_repository.filter_map(|rules| {
            let list = rules
                .git_file
                .as_ref()?
                .get_or_init(|| Patterns::parse(&rules.read(GIT_IGNORE_FILE)));
            self.git.decide(list, path.below(rules.path), is_dir)
        });
        { decided }.next().or_else(|| self.git.excludes(path, is_dir)) == Some(true)
    }

    fn own_rule(&self, path: &RelPath, is_dir: bool) -> Option<bool> {
        self.chain().find_map(|rules| {
            let parse = || Patterns::parse(&text::without_bom(&rules.read(IGNORE_FILE)));
            let list = rules.own_file.as_ref()?.get_or_init(parse);
            self.git.decide(list, path.below(rules.path), is_dir)
        })
    }

    pub(super) fn verdict(&self, name: &[u8], is_dir: bool, include: &Patterns) -> Verdict {
        if matches!(name, b".git" | b".jj" | b".hg") {
            return Verdict::Out(Reason::Repository);
        }
        if is_reserved(name) {
            return Verdict::Out(Reason::ReservedName);
        }
        let path = self.path.join(name);
        let own_rule = self.own_rule(&path, is_dir);
        let reason = match self.scope {
            _ if own_rule == Some(true) => return Verdict::Out(Reason::Excluded),
            Scope::Out(Reason::Excluded) => return Verdict::Out(Reason::Excluded),
            Scope::Out(reason) => reason,
            Scope::Whole(_) => Reason::Ignored,
            Scope::Normal if self.git_ignores(&path, is_dir) => Reason::Ignored,
            Scope::Normal if own_rule.is_some() => return Verdict::Wanted,
            Scope::Normal => return Verdict::Visible,
        };

        let (index, ignore_case) = (self.git.index(), self.git.config.ignore_case);
        let in_repository = &*self.git.as_git_spells(path.below(&self.git.base));
        let in_ignored_folder = self.scope != Scope::Normal;
        if is_dir && index.is_some_and(|index| index.has_submodule_at(in_repository)) {
            Verdict::Wanted
        } else if !is_dir && index.is_some_and(|index| index.tracks(in_repository, ignore_case)) {
            Verdict::Tracked
        } else if own_rule.is_some() {
            Verdict::Demanded
        } else if let Scope::Whole(verdict) = self.scope {
            verdict
        } else if include.includes(path.as_bytes(), is_dir, in_ignored_folder) {
            Verdict::Included
        } else if is_dir
            && (index.is_some_and(|index| index.tracks_below(in_repository, ignore_case))
                || include.lead_into(path.as_bytes()))
        {
            Verdict::Tracked
        } else {
            Verdict::Out(reason)
        }
    }
}
