use crate::{gable, stderr_of, stdout_of};

#[test]
fn version_is_the_package_version() {
    assert_eq!(
        stdout_of(gable().arg("--version")),
        format!("gable {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn unknown_verb_is_a_usage_error() {
    assert!(stderr_of(gable().arg("frobnicate"), 2).contains("frobnicate"));
}
