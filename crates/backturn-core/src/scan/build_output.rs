//! Folders with a common name, such as `build` or `out`, which are build output only if a manifest
//! lies beside them and they hold what that manifest's tools write.

use std::collections::VecDeque;

use backturn_sys::{
    dir::{Dir, NamedEntry},
    stamp::FileKind,
};
use bstr::ByteSlice;

use super::evidence::{has_entry, is_generated_file};
use crate::base::path::RelPath;

/// A folder is judged by its own files and by those of the first few folders in it.
const SAMPLED_FOLDERS: usize = 12;
const SAMPLED_ENTRIES: usize = 500;

/// Where one toolchain puts its output. Each field is a list of words.
struct Toolchain {
    folders: &'static str,
    /// If there are none, the folder needs no manifest.
    manifests: &'static str,
    /// The extensions of its output, besides those that are output wherever they are.
    extensions: &'static str,
}

const TOOLCHAINS: [Toolchain; 10] = [
    Toolchain {
        folders: "dist build out lib coverage storybook-static test-results",
        manifests: "package.json",
        extensions: "js mjs cjs ts mts cts map css html wasm woff woff2 svg ico node",
    },
    Toolchain {
        folders: "dist build site",
        manifests: "pyproject.toml setup.py setup.cfg mkdocs.yml",
        extensions: "py pyi whl gz egg html js css map",
    },
    Toolchain {
        folders: "build out",
        manifests: "build.gradle build.gradle.kts settings.gradle settings.gradle.kts",
        extensions: "jar war aar apk dex bin MF tar html xml css js idx",
    },
    Toolchain { folders: "vendor", manifests: "go.mod", extensions: "go s md mod" },
    Toolchain {
        folders: "build obj _build",
        manifests: "CMakeLists.txt Makefile meson.build conf.py",
        extensions: "d obj elf hex map html doctree js css",
    },
    Toolchain {
        folders: "_build deps",
        manifests: "mix.exs rebar.config dune-project",
        extensions: "beam app ex exs erl hrl md ml mli cmi cmo cmx",
    },
    Toolchain { folders: "build", manifests: "pubspec.yaml", extensions: "dill stamp d js apk" },
    Toolchain { folders: "vendor _site", manifests: "Gemfile", extensions: "rb gem gemspec html" },
    Toolchain { folders: "bin obj", manifests: "", extensions: "pdb" },
    Toolchain {
        folders: "generated",
        manifests: "",
        extensions: "h c cc cpp ts js java kt go py rs cs",
    },
];

/// No build writes these, so one of them makes the folder someone's data.
const DATA_EXTENSIONS: &str = "csv tsv jsonl ndjson parquet arrow db sqlite sqlite3 duckdb sql \
    xls xlsx doc docx ipynb npy npz pkl pt pth ckpt safetensors h5";

fn has_word(words: &str, word: &[u8]) -> bool {
    words.split_ascii_whitespace().any(|other| other.as_bytes() == word)
}

fn toolchains_of(
    name: &[u8],
    has_sibling: impl Fn(&[u8]) -> bool,
) -> impl Iterator<Item = &'static Toolchain> {
    TOOLCHAINS.iter().filter(move |toolchain| {
        let mut manifests = toolchain.manifests.split_ascii_whitespace();
        has_word(toolchain.folders, name)
            && (toolchain.manifests.is_empty()
                || manifests.any(|manifest| has_sibling(manifest.as_bytes())))
    })
}

/// Whether a manifest beside the folder `name` shows that a tool would put its output there.
pub(super) fn is_expected(name: &[u8], has_sibling: impl Fn(&[u8]) -> bool) -> bool {
    toolchains_of(name, has_sibling).any(|toolchain| !toolchain.manifests.is_empty())
}

/// Whether the folder `name`, which is open as `dir` and has `entries`, is build output: at least
/// half of a sample of its files are what the toolchain writes, and none is plainly data.
pub(super) fn is_build_output(
    dir: &Dir,
    name: &[u8],
    entries: &[NamedEntry],
    has_sibling: impl Fn(&[u8]) -> bool,
) -> bool {
    let toolchains: Vec<&Toolchain> = toolchains_of(name, has_sibling).collect();
    if toolchains.is_empty() {
        return false;
    }
    let mut sample = Sample { toolchains, ..Sample::default() };
    sample.add(&RelPath::default(), entries);
    for _ in 0..SAMPLED_FOLDERS {
        let Some(folder) = sample.folders.pop_front() else { break };
        let listed = dir.descend(&folder).and_then(|below| below.list_up_to(SAMPLED_ENTRIES));
        if let Ok(Some(entries)) = listed {
            sample.add(&folder, &entries);
        }
    }
    !sample.has_data && sample.output_files > 0 && sample.output_files >= sample.other_files
}

#[derive(Default)]
struct Sample {
    toolchains: Vec<&'static Toolchain>,
    /// The folders that are still to be looked at.
    folders: VecDeque<RelPath>,
    output_files: usize,
    other_files: usize,
    has_data: bool,
}

impl Sample {
    fn add(&mut self, folder: &RelPath, entries: &[NamedEntry]) {
        for (name, kind) in entries {
            if *kind == FileKind::Dir {
                self.folders.push_back(folder.join(name));
                continue;
            }
            let extension = name.rsplit_once_str(".").map_or(&[][..], |(_, extension)| extension);
            let is_typical = |toolchain: &&Toolchain| has_word(toolchain.extensions, extension);
            if has_word(DATA_EXTENSIONS, extension) {
                self.has_data = true;
            } else if self.toolchains.iter().any(is_typical)
                || is_generated_file(name, |other| has_entry(entries, other))
            {
                self.output_files += 1;
            } else {
                self.other_files += 1;
            }
        }
    }
}
