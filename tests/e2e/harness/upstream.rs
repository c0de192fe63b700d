//! The files of the projects that the examples replace.

use std::path::PathBuf;

/// `UPSTREAM_FIXTURES`, if it is set.
pub fn upstream_dir() -> Option<PathBuf> {
    std::env::var_os("UPSTREAM_FIXTURES").filter(|root| !root.is_empty()).map(PathBuf::from)
}

/// The text of the file at `path` in there.
pub fn upstream_fixture(path: &str) -> String {
    let path = upstream_dir().expect("UPSTREAM_FIXTURES is not set").join(path);
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
