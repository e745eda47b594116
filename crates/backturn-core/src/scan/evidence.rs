//! Outside git there may be no ignore rules, so dependency and cache folders are told by evidence.
//! A name alone proves nothing: `target` or `vendor` can hold anyone's work.

use crate::platform::Dir;

const GRADLE: &[&str] =
    &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];

/// Folders that a tool generates beside its manifest.
const GENERATED: [(&[&str], &[&str]); 6] = [
    (
        &["node_modules", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"],
        &["package.json"],
    ),
    (&["target"], &["Cargo.toml", "pom.xml", "build.sbt"]),
    (&["vendor"], &["composer.json"]),
    (&[".gradle"], GRADLE),
    (&["Pods"], &["Podfile"]),
    (&[".dart_tool"], &["pubspec.yaml"]),
];

/// The start of a valid tag, from the Cache Directory Tagging Specification.
const CACHE_TAG: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";

/// Whether a manifest in `parent` accounts for the folder `name`.
pub(super) fn has_manifest_beside(parent: &Dir, name: &[u8]) -> bool {
    GENERATED.iter().any(|(folders, manifests)| {
        folders.iter().any(|folder| folder.as_bytes() == name)
            && manifests.iter().any(|manifest| parent.stat(manifest.as_bytes()).is_ok())
    })
}

/// Whether the `entries` of the folder `name` show it to be a cache or an environment.
pub(super) fn is_marked_inside<'a>(
    dir: &Dir,
    name: &[u8],
    mut entries: impl Iterator<Item = &'a [u8]>,
) -> bool {
    if name == b"__pycache__" {
        return entries.all(|entry| entry.ends_with(b".pyc"));
    }
    entries.any(|entry| match entry {
        b"pyvenv.cfg" => true,
        b"CACHEDIR.TAG" => {
            dir.read(entry, CACHE_TAG.len() as u64).is_ok_and(|tag| tag == CACHE_TAG)
        }
        _ => false,
    })
}
