//! Looking through the directories that software is installed in.

use std::path::{Path, PathBuf};

/// The entries of `directory` whose names begin with `start`, last name first.
pub(crate) fn children(directory: &Path, start: &str) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

/// Where the Pythons under `prefix` keep their packages.
pub(crate) fn python_packages(prefix: &Path) -> Vec<PathBuf> {
    let pythons = children(&prefix.join("lib"), "python3").into_iter();
    pythons
        .flat_map(|python| ["site-packages", "dist-packages"].map(|it| python.join(it)))
        .collect()
}
