//! Lists the `.gable` files under `catalogue/`, so that a new device is a new file and no code.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=catalogue");
    let mut files = Vec::new();
    find_files(Path::new("catalogue"), &mut files)?;
    let mut list = String::from("&[\n");
    for file in files {
        let contents =
            format!("include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?}))");
        writeln!(list, "({file:?}, {contents}),")?;
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("catalogue.rs"), list + "]")?;
    Ok(())
}

/// A directory's own files come before its subdirectories, whose definitions override them.
fn find_files(directory: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut paths =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort_by_key(|path| (path.is_dir(), path.clone()));
    for path in paths {
        if path.is_dir() {
            find_files(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "gable") {
            files.push(path);
        }
    }
    Ok(())
}
