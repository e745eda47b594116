//! Paths as UTF-8, with `/` in place of `\`: `src/main.rs`, `C:/Users` or `//server/share/notes`.

use std::{
    borrow::Cow,
    io,
    path::{Component, Path, PathBuf, Prefix},
};

/// The usual folder for a program's data, from the home folder.
pub const DATA_DIR: &str = r"AppData\Local";

/// The path that these bytes spell. If they are not UTF-8, it is a path that nothing can have.
pub fn from_bytes(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or("?"))
}

/// The inverse of [`from_bytes`].
pub fn to_bytes(path: &Path) -> Cow<'_, [u8]> {
    let bytes = path.as_os_str().as_encoded_bytes();
    if !bytes.contains(&b'\\') {
        return bytes.into();
    }
    bytes.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect()
}

/// How many bytes of an absolute path name its topmost folder. It is 0 for a relative path.
pub fn top_length(path: &[u8]) -> usize {
    match path {
        [drive, b':', b'/', ..] if drive.is_ascii_alphabetic() => 3,
        // Two slashes, the server and the share.
        [b'/', b'/', ..] => {
            path.split_inclusive(|&byte| byte == b'/').take(4).map(<[u8]>::len).sum()
        }
        // A store from another system has such paths.
        [b'/', ..] => 1,
        _ => 0,
    }
}

/// Whether a file can have this name. `aux` and `a.` can, though few programs can open them. A
/// backslash would lead into a folder, and a colon to a hidden stream of another file.
pub fn is_possible_name(name: &[u8]) -> bool {
    str::from_utf8(name).is_ok()
        && !matches!(name, b"" | b"." | b"..")
        && !name.iter().any(|byte| *byte < b' ' || br#"/\:*?"<>|"#.contains(byte))
}

/// The result has no `\\?\`, which other programs do not take, and which the standard library adds
/// by itself to a long path.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let verbatim = path.canonicalize()?;
    let mut components = verbatim.components();
    let Some(Component::Prefix(prefix)) = components.next() else { return Ok(verbatim) };
    let top = match prefix.kind() {
        Prefix::VerbatimDisk(drive) => PathBuf::from(format!(r"{}:\", char::from(drive))),
        Prefix::VerbatimUNC(server, share) => {
            PathBuf::from(format!(r"\\{}\{}\", server.display(), share.display()))
        }
        _ => return Ok(verbatim),
    };
    Ok(top.join(components.as_path()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_is_a_drive_or_a_share() {
        let top = |path: &'static str| &path[..top_length(path.as_bytes())];
        assert_eq!(top("C:/Users/me"), "C:/");
        assert_eq!(top("//server/share/notes/a"), "//server/share/");
        assert_eq!(top("src/main.rs"), "");
    }
}
