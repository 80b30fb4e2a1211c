//! Takes the runtime's questions while the program runs.

use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use gable_wire::records::Question;

/// A process that is stopped while it asks holds up the others no longer.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(10);

/// A question whose process may be waiting. Dropping it answers no.
pub(super) struct Asked {
    pub question: Question,
    pub socket: UnixStream,
}

impl Asked {
    pub fn answer(&self, is_granted: bool) {
        // A process that did not wait needs no answer.
        let _ = (&self.socket).write_all(&[is_granted.into()]);
    }
}

/// Gives each question to `take` while `work` runs, which is given the socket's path.
pub(super) fn taking<T>(
    take: impl Fn(Asked) + Send,
    work: impl FnOnce(&Path) -> T,
) -> io::Result<T> {
    // A socket's path must be short, and the profile's directory may be deep.
    let directory = tempfile::TempDir::with_prefix("gable-")?;
    let path = directory.path().join("questions");
    let listener = &UnixListener::bind(&path)?;
    let done = &AtomicBool::new(false);
    Ok(std::thread::scope(|scope| {
        scope.spawn(move || {
            let sockets = listener.incoming().take_while(|_| !done.load(SeqCst));
            sockets.flatten().flat_map(receive).for_each(take);
        });
        let result = work(&path);
        done.store(true, SeqCst);
        // On Linux this ends the wait for a connection.
        let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
        result
    }))
}

fn receive(socket: UnixStream) -> io::Result<Asked> {
    socket.set_read_timeout(Some(QUESTION_TIMEOUT))?;
    Ok(Asked { question: Question::receive(&socket)?, socket })
}
