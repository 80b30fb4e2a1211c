//! `--gui`: the page of an analysis, opened in a browser.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A new file for the page. It outlasts gable, since the browser does.
pub fn page_path() -> std::io::Result<PathBuf> {
    Ok(tempfile::Builder::new().prefix("gable-").tempdir()?.keep().join("analysis.html"))
}

pub fn open(page: &Path) {
    let browser = std::env::var_os("BROWSER").unwrap_or("xdg-open".into());
    let started = Command::new(browser)
        .arg(page)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let next = if started.is_ok() {
        "If no browser shows it, copy it to one"
    } else {
        "Open it in a browser"
    };
    eprintln!("The page is {}. {next}: it needs no server.", page.display());
}
