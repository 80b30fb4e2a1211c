//! Asks the launcher of a profile, which knows names and samples the counters.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use gable_wire::ProcessImage;
use gable_wire::records::{ProfileOrder, Question, Wish};

use crate::recorder::process_image;

/// A launcher that is stopped holds up the program no longer.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// The counters of a GPU, which the launcher leaves alone until this is dropped.
pub(super) struct Loan(UnixStream);

impl Drop for Loan {
    fn drop(&mut self) {
        // Closing would not do, as a forked child may have the socket too.
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

fn send(order: &ProfileOrder, question: Question) -> io::Result<UnixStream> {
    let path = order.socket.as_ref().ok_or(io::ErrorKind::NotFound)?;
    let socket = UnixStream::connect(OsStr::from_bytes(path))?;
    let ProcessImage { pid, start_ns } = process_image();
    Question { pid, start_ns, ..question }.send(&socket).map(|()| socket)
}

fn is_granted(mut socket: &UnixStream, wait: Duration) -> bool {
    let mut answer = [0];
    let read = socket.set_read_timeout(Some(wait)).and_then(|()| socket.read_exact(&mut answer));
    read.is_ok() && answer == [1]
}

/// Whether the kernel is selected, and may be counted.
pub(super) fn allows_counting(order: &ProfileOrder, label: &[u8], symbol: &[u8]) -> bool {
    let question = Question { label: label.into(), symbol: symbol.into(), ..Question::default() };
    send(order, question).is_ok_and(|socket| is_granted(&socket, LONGEST_WAIT))
}

/// Has the GPU sampled from now on, and waits up to `wait` for that to begin.
pub(super) fn sample(order: &ProfileOrder, wish: Wish, gpu: [u8; 16], wait: Duration) {
    if let Ok(socket) = send(order, Question { wish, gpu, ..Question::default() })
        && !wait.is_zero()
    {
        is_granted(&socket, wait.min(LONGEST_WAIT));
    }
}

/// If the launcher keeps the counters all the same, CUPTI says that they are busy.
pub(super) fn borrow_counters(order: &ProfileOrder, gpu: [u8; 16]) -> Option<Loan> {
    let socket = send(order, Question { wish: Wish::Borrow, gpu, ..Question::default() }).ok()?;
    is_granted(&socket, LONGEST_WAIT);
    Some(Loan(socket))
}
