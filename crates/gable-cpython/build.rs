//! Tells gable-collect's build script where this crate's source is.

fn main() {
    let directory = std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets CARGO_MANIFEST_DIR");
    println!("cargo::metadata=source={directory}/src");
    println!("cargo::rerun-if-changed=build.rs");
}
