//! Answers the runtime's questions about kernels. Only the launcher can demangle and match names.

use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::run::shown_name;
use crate::profile::backend::NameTest;

/// A process that is stopped while it asks about a kernel holds up the others no longer.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Answers while `work` runs, which is given the socket's path.
pub(super) fn answering<T>(names: NameTest<'_>, work: impl FnOnce(&Path) -> T) -> io::Result<T> {
    // A socket's path must be short, and the profile's directory may be deep.
    let directory = tempfile::TempDir::with_prefix("gable-")?;
    let path = directory.path().join("names");
    let listener = UnixListener::bind(&path)?;
    let done = AtomicBool::new(false);
    Ok(std::thread::scope(|scope| {
        scope.spawn(|| {
            for socket in listener.incoming().take_while(|_| !done.load(SeqCst)) {
                // A process that died while asking needs no answer.
                let _ = socket.and_then(|socket| answer(socket, names));
            }
        });
        let result = work(&path);
        done.store(true, SeqCst);
        // On Linux this ends the wait for a connection.
        let _ = rustix::net::shutdown(&listener, rustix::net::Shutdown::Both);
        result
    }))
}

fn answer(mut socket: UnixStream, names: NameTest<'_>) -> io::Result<()> {
    let mut question = Vec::new();
    socket.set_read_timeout(Some(QUESTION_TIMEOUT))?;
    socket.read_to_end(&mut question)?;
    let question = String::from_utf8_lossy(&question);
    let (label, symbol) = question.split_once('\0').unwrap_or_default();
    socket.write_all(&[names(&shown_name(label, symbol)).into()])
}
