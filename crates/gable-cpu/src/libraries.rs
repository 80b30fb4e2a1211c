//! Libraries that are known by their names. OpenMP's and MPI's get no probes: their threads spin while
//! they wait, and how long they wait is no fact about a kernel.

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

/// MPI learns of memory that is freed by overwriting the start of these, in the C library. A copy
/// would be called without its knowing, and the network would go on using the old pages.
pub const WATCHED_BY_MPI: [&str; 8] =
    ["mmap", "munmap", "mremap", "madvise", "brk", "sbrk", "shmat", "shmdt"];

pub fn is_library(path: &Path) -> bool {
    path.file_name().unwrap_or_default().to_string_lossy().contains(".so")
}

fn is_among(path: &Path, libraries: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_library(path) && libraries.iter().any(|library| name.starts_with(library))
}

pub fn is_openmp(path: &Path) -> bool {
    is_among(path, &OPENMP)
}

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
