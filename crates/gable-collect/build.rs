//! Builds the runtime as a shared library, for `runtime.rs` to embed.
//!
//! It calls rustc directly: a nested Cargo would miss the outer one's configuration.

use std::env;
use std::process::Command;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}

fn compile(name: &str, crate_type: &str, extra: &[&str]) {
    let source = variable(&format!("DEP_{}_SOURCE", name.to_uppercase()));
    println!("cargo::rerun-if-changed={source}");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(format!("{source}/lib.rs")).arg(format!("--remap-path-prefix={source}={name}"));
    rustc.args(["--crate-name", name, "--crate-type", crate_type, "--edition=2024"]);
    rustc.args(["--target", &variable("TARGET"), "--out-dir", &variable("OUT_DIR")]);
    rustc.args(["--cap-lints=allow", "-Cstrip=symbols"]).args(extra);
    if variable("PROFILE") == "release" {
        rustc.args(["-Copt-level=3", "-Clto=fat", "-Ccodegen-units=1"]);
    }
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(rustc.status().is_ok_and(|status| status.success()), "{rustc:?} failed");
}

fn main() {
    let [wire, cupti, cpython] = ["gable_wire", "gable_cupti", "gable_cpython"].map(|name| {
        compile(name, "rlib", &[]);
        format!("--extern={name}={}/lib{name}.rlib", variable("OUT_DIR"))
    });
    // Its handlers stay registered, so it must stay loaded.
    let stay_loaded = "-Clink-arg=-Wl,-z,nodelete";
    // Once preloaded, it then answers a program that links to ROCTx or opens it by name.
    let soname = "-Clink-arg=-Wl,-soname,librocprofiler-sdk-roctx.so";
    compile("gable_runtime", "cdylib", &[&wire, &cupti, &cpython, stay_loaded, soname]);
}
