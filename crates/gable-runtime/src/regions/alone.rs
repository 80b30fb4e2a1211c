//! Working with no launcher, when Kokkos or Python has loaded the runtime by name.
//!
//! The runtime then starts gable as a companion, which is no child of the program. Over a socket
//! the companion names a new recording. It writes the output when the program says that it is done
//! or the socket closes, so also after a crash.

use std::ffi::{OsStr, OsString, c_int, c_void};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use gable_wire::Recording;
use gable_wire::records::regions::{COMPANION_FLAG, Subject};

use super::{enter, leave, loader};
use crate::recorder::{adopt, recording};

const LAUNCHER: &str = "rocprof-sys-run";

/// The socket, and the process that it belongs to.
static COMPANION: OnceLock<(UnixStream, u32)> = OnceLock::new();

unsafe extern "C" {
    static stdout: *mut c_void;
    fn fflush(file: *mut c_void) -> c_int;
}

pub(super) fn begin(root: &[u8]) {
    if recording().is_some() {
        return;
    }
    match start_companion() {
        Ok(()) => enter(Subject::Program, root, 0),
        Err(error) => {
            let _ = writeln!(io::stderr(), "warning: gable records nothing: {error}");
        }
    }
}

/// The one that `gable shims` put beside this library, or else gable on the `PATH`.
fn launcher() -> PathBuf {
    let beside = || {
        let library =
            Path::new(OsStr::from_bytes(loader::own_object()?.path.as_bytes())).canonicalize();
        Some(library.ok()?.parent()?.with_file_name("bin").join(LAUNCHER))
    };
    beside().filter(|path| path.exists()).unwrap_or_else(|| "gable".into())
}

fn start_companion() -> io::Result<()> {
    let (socket, theirs) = UnixStream::pair()?;
    let launcher = launcher();
    let pid = std::process::id();
    let mut starter = Command::new(&launcher)
        .arg0(LAUNCHER)
        .args([COMPANION_FLAG, &pid.to_string()])
        .env_remove("LD_PRELOAD")
        .stdin(OwnedFd::from(theirs))
        // Ctrl-C is not to reach it.
        .process_group(0)
        .spawn()
        .map_err(|error| {
            let launcher = launcher.display();
            io::Error::other(format!("cannot run {launcher} ({error}); run `gable shims` again"))
        })?;
    // This fails if the program ignores SIGCHLD, and the starter is then gone all the same.
    let _ = starter.wait();
    let mut directory = Vec::new();
    BufReader::new(&socket).read_until(0, &mut directory)?;
    if directory.pop() != Some(0) {
        return Err(io::Error::other(format!("{} did not begin a recording", launcher.display())));
    }
    adopt(Recording::join(Path::new(&OsString::from_vec(directory)))?);
    let _ = COMPANION.set((socket, pid));
    Ok(())
}

/// Returns when the output has been written.
pub(super) fn finish() {
    let Some((socket, _)) = COMPANION.get().filter(|found| found.1 == std::process::id()) else {
        return;
    };
    leave(Subject::Program);
    recording().inspect(|recording| recording.set_suspended(true));
    // SAFETY: the C library's own stream. Tables then follow what the program has printed.
    unsafe { fflush(stdout) };
    let _ = socket.shutdown(Shutdown::Write).and_then(|()| (&*socket).read_to_end(&mut Vec::new()));
}
