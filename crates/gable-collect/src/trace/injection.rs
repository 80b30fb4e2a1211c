//! Loading the runtime into a process that is running, where that is safe.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use gable_binary::{Binary, Mapping};
use gable_wire::standby::{INJECTED_RUNTIME, READY_FILE};
use rustix::process::geteuid;
use tempfile::TempDir;

use super::detour::{self, Libc};
use super::error::RecordError;
use super::lease;
use super::settings::Settings;
use super::standby::Standby;
use crate::launch::Program;
use crate::sampling::{thread_name, threads};

pub(super) const CUDA: &str = "/libcuda.so";
const PYTORCH: &str = "/torch/_C.cpython-";

/// How long a thread that waits is looked for.
const LONGEST_SEARCH: Duration = Duration::from_secs(2);
/// CUPTI takes a second or two to start.
const LONGEST_START: Duration = Duration::from_secs(20);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// Why a process does not get the runtime.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("that works on x86-64 only")]
    Processor,
    #[error("it belongs to another user")]
    OtherUser,
    #[error("it is in another container, where gable must run too")]
    Container,
    #[error("a seccomp filter or a shadow stack might end it")]
    Hardened,
    #[error("another gable is recording it")]
    Recorded,
    #[error("it has no glibc, or one that has since been replaced")]
    Libc,
    #[error("none of its threads was waiting where a library can be loaded")]
    Busy,
    #[error("it has not loaded the library in time")]
    Late,
    #[error(transparent)]
    System(#[from] io::Error),
    #[error(transparent)]
    Recording(#[from] RecordError),
}

/// Whether the runtime would have anything to record in a process. A worker that was forked has the
/// libraries of its parent, but none of CUDA's threads.
pub(super) fn is_worthwhile(pid: u32, is_named: bool) -> bool {
    let is_of_cuda = |tid| thread_name(pid, tid).is_some_and(|name| name.starts_with("cuda"));
    match is_named {
        true => has_loaded(pid, CUDA) || has_loaded(pid, PYTORCH),
        false => has_loaded(pid, CUDA) && threads(pid).into_iter().any(is_of_cuda),
    }
}

pub(super) fn has_loaded(pid: u32, file: &str) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).contains(file)
}

/// Has a process join a new recording on standby, for as long as it runs.
pub(super) fn inject(pid: u32, program: &Program, settings: &Settings) -> Result<(), Refusal> {
    check_is_safe(pid)?;
    let libc = find_libc(pid).ok_or(Refusal::Libc)?;
    let directory = TempDir::with_prefix("gable-")?;
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o700))?;
    let standby = Standby::prepare(directory.path(), program, settings)?;
    let library = std::path::absolute(directory.path().join(INJECTED_RUNTIME))?;
    symlink(standby.runtime.path(), &library)?;

    let try_each = || {
        // The first thread comes last, since signals go to it.
        for tid in threads(pid).into_iter().rev() {
            if detour::open_library(tid, &libc, &library)? {
                return Ok(true);
            }
        }
        Ok(false)
    };
    repeat(LONGEST_SEARCH, try_each)?.then_some(()).ok_or(Refusal::Busy)?;
    let has_ended = || gable_wire::process_birth(pid).is_none();
    let is_ready = || directory.path().join(READY_FILE).exists();
    repeat(LONGEST_START, || Ok(is_ready() || has_ended()))?;
    if !lease::joined_by(pid).is_empty() {
        // The process removes it as it ends.
        drop(directory.keep());
        return Ok(());
    }
    Err(Refusal::Late)
}

fn repeat(limit: Duration, mut succeeds: impl FnMut() -> io::Result<bool>) -> io::Result<bool> {
    let start = Instant::now();
    while !succeeds()? {
        if start.elapsed() > limit {
            return Ok(false);
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
    Ok(true)
}

fn check_is_safe(pid: u32) -> Result<(), Refusal> {
    let theirs = Path::new("/proc").join(pid.to_string());
    let ours = Path::new("/proc/self");
    let differs =
        |link| fs::read_link(theirs.join(link)).ok() != fs::read_link(ours.join(link)).ok();
    let field = |directory: &Path, name| {
        let status = fs::read_to_string(directory.join("status")).unwrap_or_default();
        status.lines().find_map(|line| line.strip_prefix(name).map(|it| it.trim().to_owned()))
    };
    // The filter of a container is on gable too, and lets it start threads and open files.
    let has_own_filter =
        ["Seccomp:", "Seccomp_filters:"].into_iter().any(|it| field(&theirs, it) > field(ours, it));
    let has_shadow_stack =
        field(&theirs, "x86_Thread_features:").is_some_and(|it| it.contains("shstk"));
    let refusals = [
        (!cfg!(target_arch = "x86_64"), Refusal::Processor),
        (theirs.metadata()?.uid() != geteuid().as_raw(), Refusal::OtherUser),
        (["root", "ns/mnt", "ns/pid"].into_iter().any(differs), Refusal::Container),
        (has_own_filter || has_shadow_stack, Refusal::Hardened),
        (!lease::joined_by(pid).is_empty(), Refusal::Recorded),
    ];
    refusals.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, refusal)| Err(refusal))
}

fn find_libc(pid: u32) -> Option<Libc> {
    let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
    let is_libc = |mapping: &Mapping<'_>| {
        let name = mapping.path.file_name().unwrap_or_default().to_string_lossy();
        name == "libc.so.6" || name.starts_with("libc-2.") && name.ends_with(".so")
    };
    let code = Mapping::parse_all(&maps).find(is_libc)?;
    (code.path.metadata().ok()?.ino() == code.inode).then_some(())?;
    Libc::of(&Binary::open(code.path).ok()?, &code)
}
