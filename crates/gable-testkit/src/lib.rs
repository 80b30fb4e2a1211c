//! What the tests of every crate share: optional prerequisites and seeded property tests.

mod browser;

use std::io::Write;
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

pub use browser::Browser;

/// The root of the checkout.
pub fn project_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Passes on a prerequisite that not every machine has. When it is absent the test is reported
/// as skipped, or fails if `GABLE_TEST_REQUIRE_ALL` is set, as it is in CI.
pub fn prerequisite<T>(what: &str, found: Option<T>) -> Option<T> {
    if found.is_none() {
        assert!(std::env::var_os("GABLE_TEST_REQUIRE_ALL").is_none(), "{what} is missing");
        // Written directly, because the harness hides `eprintln!` for tests that pass.
        let test = std::thread::current().name().unwrap_or("test").to_owned();
        let _ = writeln!(std::io::stderr(), "skipped {test}: {what} is missing");
    }
    found
}

/// A file or directory under `../shared`, which holds other people's recordings and checkers.
pub fn shared(relative: &str) -> Option<PathBuf> {
    let path = project_root().join("../shared").join(relative);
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
