//! Tells whether a program's kernels may wait for each other, as RCCL's do.
//!
//! While it counts, rocprofv3 runs one kernel at a time on each GPU, also those that a filter leaves
//! out. Such a program can then hang, and counting cannot be turned off once it has begun.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fmt, fs};

use gable_binary::Binary;
use gable_model::short_name;
use gable_wire::job;
use regex::bytes::Regex;

use super::machine::{Machine, hip_ordinal};
use crate::installations::{children, python_packages};
use crate::launch::{Program, is_executable, on_path};
use crate::linkage;
use crate::profile::run::Run;

const LIBRARY: &str = "librccl";
/// Scripts and wrappers come early in a command, and a list of input files may be long.
const SEARCHED_WORDS: usize = 32;
const LONGEST_SCRIPT_BYTES: u64 = 1 << 20;

/// What the names of kernels that communicate hold.
const KERNELS: [&str; 4] = ["nccl", "rccl", "msccl", "cross_device_reduce"];
/// What the names of the Python packages that bring or load RCCL begin with.
const PACKAGES: [&str; 6] = ["torch", "jax", "tensorflow", "cupy", "rccl", "_rocm_sdk"];

/// What a command or a script has in it if it starts or joins a group of GPUs.
static IN_TEXT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = "(lib)?[nr]ccl|torchrun|deepspeed|horovod(run)?|(torch|jax)\\.distributed|\
                 init_process_group|(Distributed)?DataParallel";
    Regex::new(&format!(r"(?i-u)\b({words})\b")).ok()
});
/// What a program has in it if it opens the library by itself.
static IN_PROGRAM: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(LIBRARY).ok());

/// A reason to expect kernels that communicate. It displays as a clause.
#[derive(Clone, Debug)]
pub(super) enum Sign {
    /// A run has shown this kernel.
    Launched(String),
    /// This program is loaded with RCCL.
    Linked(PathBuf),
    /// The command, or a file that it names, has this word.
    Named(String),
    /// Python could load it at any time, and has more than one GPU to use it with.
    Python,
}

impl fmt::Display for Sign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Launched(kernel) => write!(f, "the kernel {kernel:?} communicates, as RCCL's do"),
            Self::Linked(program) => write!(f, "{} loads RCCL", program.display()),
            Self::Named(word) => {
                write!(f, "the command or a file of it has {word:?}, so it may load RCCL")
            }
            Self::Python => f.write_str(
                "Python may load RCCL here, unless it is alone and HIP_VISIBLE_DEVICES names one GPU",
            ),
        }
    }
}

impl Sign {
    /// What a program's command and files show.
    pub(super) fn before_run(program: &Program, machine: &Machine) -> Option<Self> {
        let words = || program.words().iter().take(SEARCHED_WORDS);
        let files = Vec::from_iter(words().filter_map(|word| file_named(word)));
        let linked = files.iter().find(|file| is_executable(file) && is_linked(file));
        let in_word = |word: &OsStr| {
            // The name of a directory says nothing of the program in it.
            let path = Path::new(word);
            found(&IN_TEXT, path.file_name().filter(|_| path.exists()).unwrap_or(word).as_bytes())
        };
        let named = || {
            let in_command = words().find_map(|word| in_word(word));
            in_command.or_else(|| files.iter().find_map(|file| in_file(file)))
        };
        let python = || has_peers(machine) && files.iter().any(|it| is_python_with_rccl(it));
        (linked.cloned().map(Self::Linked))
            .or_else(|| named().map(Self::Named))
            .or_else(|| python().then_some(Self::Python))
    }

    /// What the kernels of a run show.
    pub(super) fn in_run(run: &Run) -> Option<Self> {
        let mut names = run.launches.iter().map(|launch| &launch.name);
        let name = names.find(|name| KERNELS.iter().any(|part| name.contains(part)))?;
        Some(Self::Launched(short_name(name).to_string()))
    }

    /// Whether a run without counters would tell better.
    pub(super) fn is_guess(&self) -> bool {
        matches!(self, Self::Named(_) | Self::Python)
    }
}

/// The file that a word of a command may stand for: a script, or the program after a wrapper.
fn file_named(word: &OsStr) -> Option<PathBuf> {
    let path = Path::new(word);
    if path.is_file() { Some(path.into()) } else { on_path(word).into_iter().next() }
}

fn is_linked(program: &Path) -> bool {
    linkage::libraries(program).iter().flatten().any(|it| linkage::is_among(it, &[LIBRARY]))
}

fn found(pattern: &Option<Regex>, text: &[u8]) -> Option<String> {
    Some(String::from_utf8_lossy(pattern.as_ref()?.find(text)?.as_bytes()).into_owned())
}

fn script(file: &Path) -> Option<String> {
    (file.metadata().ok()?.len() <= LONGEST_SCRIPT_BYTES).then(|| fs::read_to_string(file).ok())?
}

fn in_file(file: &Path) -> Option<String> {
    match script(file) {
        Some(text) => found(&IN_TEXT, text.as_bytes()),
        None => found(&IN_PROGRAM, is_executable(file).then(|| Binary::open(file).ok())??.bytes()),
    }
}

/// RCCL takes one rank on each GPU, so a lone process with one GPU has nobody to wait for.
fn has_peers(machine: &Machine) -> bool {
    let visible = machine.gpus.iter().filter(|gpu| hip_ordinal(gpu.ordinal).is_some());
    visible.count() > 1
        || job::rank_among_peers().is_some()
        || env::var("WORLD_SIZE").is_ok_and(|size| size.trim() != "1")
}

/// Whether a file is Python or a script that may start it, and that Python can import RCCL.
fn is_python_with_rccl(file: &Path) -> bool {
    let is_python = linkage::is_among(file, &["python"])
        || script(file).is_some_and(|text| text.starts_with("#!") && text.contains("python"));
    if !is_python {
        return false;
    }
    let programs = [file.to_owned()].into_iter().chain(on_path("python3".as_ref()));
    let of_programs = programs.filter_map(|program| Some(program.parent()?.parent()?.to_owned()));
    let chosen = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let usual = [env::home_dir().map(|home| home.join(".local")), Some("/usr/local".into())];
    let prefixes = of_programs.chain(chosen.map(PathBuf::from)).chain(usual.into_iter().flatten());
    let listed = env::var_os("PYTHONPATH");
    let mut directories = (prefixes.flat_map(|prefix| python_packages(&prefix)))
        .chain(listed.iter().flat_map(env::split_paths));
    directories.any(|directory| PACKAGES.iter().any(|it| !children(&directory, it).is_empty()))
}
