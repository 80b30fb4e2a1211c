//! Counts against callgrind's, and in other people's libraries.

use std::path::Path;
use std::process::Command;

use gable_testkit::{prerequisite, program};

use super::{COUNTS, Scratch, assert_near, callgrind, compile, profile};
use crate::stderr_of;

#[test]
fn instructions_are_those_that_callgrind_counts() {
    let Some(valgrind) = program("valgrind") else { return };
    // Valgrind has no AVX-512, and reads no newer debug information.
    let program = compile("gcc", "cpu_programs/kernels.c", "callgrind", "-O3 -gdwarf-4");
    let arguments = "marked 100003 201 2";
    let report = profile(COUNTS, &program, arguments);
    for kernel in ["triad", "stencil", "product"] {
        let total = callgrind(&valgrind, kernel, &program, arguments);
        assert_near(2.0 * report.quantity(kernel, "instructions"), total, 0.001);
    }
}

#[test]
fn numpys_matrix_product_is_counted_inside_openblas() {
    let Some(python) = program("python3") else { return };
    let has_numpy =
        Command::new(&python).args(["-c", "import numpy"]).output().unwrap().status.success();
    let Some(()) = prerequisite("numpy", has_numpy.then_some(())) else { return };
    let scratch = Scratch::new();
    let script = "import numpy\na = numpy.ones((1201, 1201))\nfor _ in range(3):\n    a @ a\n";
    std::fs::write(scratch.0.path().join("product.py"), script).unwrap();
    stderr_of(scratch.command(COUNTS, &python, "product.py").env("OPENBLAS_NUM_THREADS", "2"), 0);
    let most = scratch
        .report()
        .kernels()
        .filter_map(|kernel| kernel["flops"].as_f64())
        .fold(0.0, f64::max);
    assert_near(most, 3.0 * 2.0 * 1201_f64.powi(3), 0.01);
}

#[test]
fn kokkos_kernels_have_their_labels() {
    let headers = Path::new("/usr/include/trilinos/Kokkos_Core.hpp");
    let Some(()) = prerequisite("Kokkos", headers.exists().then_some(())) else { return };
    let flags = "-O1 -isystem /usr/include/trilinos -ltrilinos_kokkoscore";
    let report =
        profile(COUNTS, &compile("c++", "region_programs/kokkos.cpp", "kokkos", flags), "");
    assert_eq!(report.calls_and_flops("add"), (15, Some(15_000)));
    assert_eq!(report.calls_and_flops("sum"), (5, Some(5000)));
    assert!(!report.names().contains(&"step"));
}
