//! What a program's files tell of it before it runs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gable_binary::Binary;

use crate::launch::Program;

/// What the names of the libraries that drive a GPU begin with.
const GPU_RUNTIMES: [&str; 5] = ["libcuda", "libamdhip", "libhsa-", "libOpenCL", "libomptarget"];

/// What the names of the functions that load or start other code begin with.
const WAYS_TO_OTHER_CODE: [&str; 13] = [
    "dlopen",
    "dlmopen",
    "execl",
    "execv",
    "fexecve",
    "posix_spawn",
    "pidfd_spawn",
    "popen",
    "system",
    "wordexp",
    "GOMP_offload_register",
    "_gfortran_execute_command_line",
    "_gfortran_system_sub",
];

/// These load or start code only for a program that names one of the above. Without this list no
/// program in Fortran or with OpenMP would be known to stay on the CPU.
const LANGUAGE_RUNTIMES: [&str; 4] = ["libgomp.", "libomp.", "libiomp5.", "libgfortran."];

/// Whether the program has no GPU runtime, and no means to load one or to start another program.
/// It is false for all that cannot be seen through, such as scripts and static programs.
pub fn stays_on_cpu(program: &Program) -> bool {
    let is_closed = |path: &Path| {
        !is_among(path, &GPU_RUNTIMES)
            && (is_among(path, &LANGUAGE_RUNTIMES)
                || Binary::open(path).is_ok_and(|file| !reaches_other_code(&file)))
    };
    is_closed(program.path())
        && libraries(program.path()).is_some_and(|all| all.iter().all(|path| is_closed(path)))
}

fn reaches_other_code(file: &Binary) -> bool {
    let is_way = |name: &str| WAYS_TO_OTHER_CODE.iter().any(|way| name.starts_with(way));
    // Go makes its own system calls.
    file.has_section(".go.buildinfo") || file.imports().into_iter().any(is_way)
}

/// Whether a file's name has one of these beginnings.
pub(crate) fn is_among(path: &Path, beginnings: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    beginnings.iter().any(|beginning| name.starts_with(beginning.as_bytes()))
}

/// The libraries that are loaded with an ELF program, as glibc's loader lists them without running
/// any of their code. `None` for any other file, and if one of them is missing.
pub(crate) fn libraries(program: &Path) -> Option<Vec<PathBuf>> {
    // Another loader might take no notice of the flag, and run the program.
    let is_glibcs = |loader: &PathBuf| loader.is_absolute() && is_among(loader, &["ld-linux"]);
    let loader = Binary::open(program).ok()?.loader().filter(is_glibcs)?;
    // `$ORIGIN` is the directory of the file itself, and not that of a link to it.
    let program = program.canonicalize().ok()?;
    let listing = Command::new(loader).arg("--list").arg(program).stdin(Stdio::null()).output();
    let listing = listing.ok().filter(|listing| listing.status.success())?.stdout;
    let file = |line: &[u8]| {
        let after_name = line.windows(4).position(|it| it == b" => ").map_or(0, |at| at + 4);
        let address = line.windows(4).rposition(|it| it == b" (0x")?;
        let path = line.get(after_name..address)?.trim_ascii_start();
        // The kernel's own library is no file.
        path.contains(&b'/').then(|| PathBuf::from(OsStr::from_bytes(path)))
    };
    Some(listing.split(|&byte| byte == b'\n').filter_map(file).collect())
}
