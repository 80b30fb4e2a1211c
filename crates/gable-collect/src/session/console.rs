//! What a run reads and where it prints. A rerun gets the same input, and its output is not shown.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, tee};

/// How much of a failed rerun's output is shown.
const OUTPUT_TAIL_BYTES: u64 = 2000;
/// A process that outlives the program may keep its input open.
const PATIENCE: Duration = Duration::from_secs(1);

/// What is known of gable's standard input, of which there is one.
enum Input {
    Untouched,
    /// It can be read again from this place.
    File(File, u64),
    /// What the first run read of it. The channel closes when the copy is whole.
    Pipe(File, Receiver<()>),
    /// A terminal or the like, which only the first run gets.
    Spent,
}

static INPUT: Mutex<Input> = Mutex::new(Input::Untouched);

fn input() -> MutexGuard<'static, Input> {
    INPUT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a run is connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Console {
    /// gable's own input and output, for a program that runs once.
    Inherited,
    /// The same, but what it reads is kept for later runs.
    Shown,
    /// That input again, with the output set aside.
    Hidden,
}

impl Console {
    pub(super) fn connect(self, command: &mut Command) -> io::Result<Option<Output>> {
        match self {
            Self::Inherited => Ok(None),
            Self::Shown => connect(command).map(|()| None),
            Self::Hidden => redirect(command).map(Some),
        }
    }
}

/// What a rerun printed.
pub struct Output(File);

/// Gives a run whose output is shown its input. Drop `command` once it has run.
fn connect(command: &mut Command) -> io::Result<()> {
    let mut input = input();
    let Input::Untouched = *input else {
        command.stdin(input.replay()?);
        return Ok(());
    };
    let mut own = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let kind = own.metadata()?.file_type();
    *input = if kind.is_file() {
        let start = own.stream_position()?;
        Input::File(own, start)
    } else if kind.is_fifo() {
        let (reader, writer) = io::pipe()?;
        let copy = tempfile::tempfile()?;
        let mut kept = copy.try_clone()?;
        let (is_copying, copied) = mpsc::channel();
        command.stdin(reader);
        std::thread::spawn(move || (relay(&own, writer, &mut kept), drop(is_copying)));
        Input::Pipe(copy, copied)
    } else {
        Input::Spent
    };
    Ok(())
}

/// Gives a later run the same input, and sets its output aside.
fn redirect(command: &mut Command) -> io::Result<Output> {
    let output = tempfile::tempfile()?;
    connect(command)?;
    command.stdout(output.try_clone()?).stderr(output.try_clone()?);
    Ok(Output(output))
}

impl Input {
    fn replay(&self) -> io::Result<Stdio> {
        Ok(match self {
            Self::File(file, start) => {
                let mut file = file.try_clone()?;
                file.seek(SeekFrom::Start(*start))?;
                file.into()
            }
            Self::Pipe(copy, copied) => {
                let _ = copied.recv_timeout(PATIENCE);
                File::open(format!("/proc/self/fd/{}", copy.as_raw_fd()))?.into()
            }
            Self::Untouched | Self::Spent => Stdio::null(),
        })
    }
}

/// Shows the program the front of `source`, and takes from it only what the program has read. So
/// the rest stays for whatever reads it next, such as the shell's loop that started gable.
fn relay(source: &File, program: PipeWriter, copy: &mut File) -> io::Result<()> {
    // A pipe of one page is writable only when it is empty.
    let page = fcntl_setpipe_size(&program, 1)?;
    let is_open_after = |awaited: PollFd<'_>| {
        let mut both = [PollFd::new(&program, PollFlags::empty()), awaited];
        retry_on_intr(|| poll(&mut both, None)).map(|_| both[0].revents().is_empty())
    };
    while is_open_after(PollFd::new(source, PollFlags::IN))? {
        let shown = tee(source, &program, page, SpliceFlags::empty())? as u64;
        if shown == 0 {
            break;
        }
        is_open_after(PollFd::new(&program, PollFlags::OUT))?;
        io::copy(&mut source.take(shown - ioctl_fionread(&program)?), copy)?;
    }
    Ok(())
}

impl Output {
    /// Its end, or nothing if that cannot be read.
    pub fn tail(mut self) -> String {
        let mut bytes = Vec::new();
        let _ = self.0.metadata().and_then(|about| {
            self.0.seek(SeekFrom::Start(about.len().saturating_sub(OUTPUT_TAIL_BYTES)))?;
            io::copy(&mut self.0, &mut bytes)
        });
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
