//! Libraries that are known by their names.

use std::path::Path;

const OPENMP: [&str; 4] = ["libgomp", "libomp", "libiomp", "libnvomp"];
/// With their plug-ins, and the transports beneath them.
const MPI: [&str; 16] = [
    "libmpi",
    "libopen-pal",
    "libopen-rte",
    "mca_",
    "libmca_",
    "libpmi",
    "libucp.",
    "libuct",
    "libucs",
    "libucm",
    "libucc",
    "libfabric",
    "libpsm",
    "libibverbs",
    "libhcoll",
    "libcxi",
];

/// What gable's runtime is called, and the names under which Kokkos loads it.
const RUNTIME: [&str; 2] = ["libgable_runtime.", "librocprof-sys"];

/// A line in these is seldom one that the user can change.
const OTHERS_SOURCE: [&str; 12] = [
    "/usr/",
    "/rustc/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/opt/rocm",
    "/targets/x86_64-linux/",
    "/targets/sbsa-linux/",
    "/nvidia/cu",
    "/cupy/_core/include/",
    "/triton/language/",
    "/torch/_inductor/runtime/",
];

/// Whether a source file is of a compiler, a toolkit or the system.
pub fn is_others_source(file: &str) -> bool {
    OTHERS_SOURCE.iter().any(|others| file.contains(others))
}

/// Whether it is a shared library.
pub fn is_library(path: &Path) -> bool {
    path.file_name().unwrap_or_default().to_string_lossy().contains(".so")
}

fn is_among(path: &Path, libraries: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_library(path) && libraries.iter().any(|library| name.starts_with(library))
}

/// Whether it is gable's runtime.
pub fn is_runtime(path: &Path) -> bool {
    is_among(path, &RUNTIME)
}

/// Whether it is an OpenMP runtime.
pub fn is_openmp(path: &Path) -> bool {
    is_among(path, &OPENMP)
}

/// Whether it is part of an MPI implementation.
pub fn is_mpi(path: &Path) -> bool {
    is_among(path, &MPI)
}

/// Whether it is that of C or of C++, which are large and do next to no arithmetic. `libm` is apart.
pub fn is_standard(path: &Path) -> bool {
    is_among(path, &["libc.so", "libc-", "libstdc++", "libc++", "libgcc_s"])
}

/// Whether this is the C library or its add-on, whose name begins with a number.
pub fn is_libc(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
    name.starts_with("libc.so") || name.starts_with("libc-")
}
