//! What the tests of every crate share: optional prerequisites and seeded property tests.

mod browser;

use std::io::Write;
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

pub use browser::{Brand, Browser};

/// The root of the checkout.
pub fn project_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Passes on a prerequisite that not every machine has. When it is absent the test is reported
/// as skipped, or fails if `GABLE_TEST_REQUIRE_ALL` is set, as it is in CI.
pub fn prerequisite<T>(what: &str, found: Option<T>) -> Option<T> {
    if found.is_none() {
        assert!(std::env::var_os("GABLE_TEST_REQUIRE_ALL").is_none(), "{what} is missing");
        say_skipped(what);
    }
    found
}

fn say_skipped(what: &str) {
    // Written directly, because the harness hides `eprintln!` for tests that pass.
    let test = std::thread::current().name().unwrap_or("test").to_owned();
    let _ = writeln!(std::io::stderr(), "skipped {test}: {what} is missing");
}

/// A file or directory under `../shared`, which holds other people's recordings and checkers. That
/// folder cannot be installed, so without it the test is skipped even in CI.
pub fn shared(relative: &str) -> Option<PathBuf> {
    file_in(&project_root().join("../shared"), relative)
}

fn file_in(shared: &Path, relative: &str) -> Option<PathBuf> {
    if !shared.is_dir() {
        say_skipped("../shared");
        return None;
    }
    let path = shared.join(relative);
    prerequisite(&format!("../shared/{relative}"), path.exists().then_some(path))
}

/// A program on the `PATH`.
pub fn program(name: &str) -> Option<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&search_path).map(|directory| directory.join(name));
    prerequisite(name, candidates.find(|path| path.is_file()))
}

/// Settings for a property test that tries the same `cases` inputs on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Directories into which pip has installed CUPTI and the CUDA headers, one for each version. They
/// are listed in `GABLE_TEST_NVIDIA_PACKAGES`, as in a `PATH`.
pub fn nvidia_packages() -> Option<Vec<PathBuf>> {
    let list = std::env::var_os("GABLE_TEST_NVIDIA_PACKAGES");
    let directories = list.map(|list| std::env::split_paths(&list).collect());
    prerequisite("GABLE_TEST_NVIDIA_PACKAGES", directories)
}

/// The name by which a link leads to a heading of the manual.
pub fn anchor(heading: &str) -> String {
    let kept = heading.trim().chars().filter(|at| at.is_alphanumeric() || " -_".contains(*at));
    String::from_iter(kept).to_lowercase().replace(' ', "-")
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const FOLDER: &str = "GABLE_TEST_SHARED_FOLDER";

    /// It runs itself again, as CI would, with a folder to look in.
    #[test]
    fn ci_may_lack_the_shared_folder_but_no_file_of_it() {
        if let Some(folder) = std::env::var_os(FOLDER) {
            return assert_eq!(file_in(folder.as_ref(), "absent"), None);
        }
        let run = |folder: PathBuf| {
            let mut again = Command::new(std::env::current_exe().unwrap());
            again.arg("ci_may_lack").env("GABLE_TEST_REQUIRE_ALL", "1").env(FOLDER, folder);
            again.output().unwrap()
        };
        let without = run(project_root().join("absent"));
        assert!(without.status.success());
        assert!(String::from_utf8_lossy(&without.stderr).contains("../shared is missing"));
        assert!(!run(project_root()).status.success());
    }
}
