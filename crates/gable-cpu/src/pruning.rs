//! Turns the recording of a run with probes into the timeline of the program alone.
//!
//! The harvests go, which are most of it. The frames of probed copies go to the files that they
//! were copied from.

use std::ffi::OsStr;
use std::path::Path;
use std::{fs, io};

use gable_collect::runtime::FILE_NAME as RUNTIME;
use gable_wire::records::markers::{Control, Mark, Pop, Push, Start, Stop, ThreadName};
use gable_wire::records::operators::{OperatorBegin, OperatorEnd};
use gable_wire::records::regions::{Enter, Leave, Metadata};
use gable_wire::records::sampling::{PythonFrame, StackFrame, StackSample};
use gable_wire::records::{JobSize, Notice, Process, Rank, Thread};
use gable_wire::{Frame, Record, Recording, StreamReader, StreamWriter};

use crate::slots::ProbedFile;

/// The add-ons of a run.
pub struct AddOns<'a> {
    pub directory: &'a Path,
    /// The files that they were made from.
    pub originals: &'a [ProbedFile],
}

impl AddOns<'_> {
    /// An add-on is called by a number, a hyphen and its original's name.
    fn original<'a>(&'a self, module: &'a str) -> Option<&'a str> {
        let add_on = Path::new(module).strip_prefix(self.directory).ok()?.to_str()?;
        let (_, name) = add_on.split_once('-')?;
        let mut namesakes = self
            .originals
            .iter()
            .map(|file| &file.path)
            .filter(|file| file.file_name() == Some(OsStr::new(name)));
        let first = namesakes.next();
        let only = first.filter(|first| namesakes.all(|other| other == *first));
        Some(only.and_then(|file| file.to_str()).unwrap_or(name))
    }
}

/// Replaces each stream. After an error the recording is of no use.
pub fn prune(recording: &Recording, add_ons: &AddOns<'_>) -> io::Result<()> {
    let paths = recording.stream_paths()?;
    let set_aside = |path: &Path| path.with_extension("counted");
    paths.iter().try_for_each(|path| fs::rename(path, set_aside(path)))?;
    for (number, path) in (0..).zip(&paths) {
        let mut old = StreamReader::open(&set_aside(path))?;
        let mut new = StreamWriter::create(recording, old.image(), number)?;
        new.count_lost(old.lost());
        while let Some(frame) = old.next_frame()? {
            new.bound_strings();
            copy(&frame, &mut new, add_ons)?;
        }
        fs::remove_file(set_aside(path))?;
    }
    Ok(())
}

/// Copies a record, if it is of a kind that a timeline on the CPU is made of.
fn copy(frame: &Frame<'_>, stream: &mut StreamWriter<'_>, add_ons: &AddOns<'_>) -> io::Result<()> {
    // Each stream numbers its own strings.
    macro_rules! copy_with_strings {
        ($($kind:ident { $($string:ident),* }),+) => {
            match frame.kind {
                $($kind::KIND => {
                    let old: $kind = frame.decode()?;
                    $(let $string = stream.intern(frame.string(old.$string)?.as_bytes());)*
                    #[allow(clippy::needless_update)]
                    stream.write(&$kind { $($string,)* ..old });
                })+
                _ => {}
            }
        };
    }
    match frame.kind {
        Process::KIND => {
            let mut process: Process = frame.decode()?;
            for word in &mut process.command {
                *word = stream.intern(frame.string(*word)?.as_bytes());
            }
            stream.write(&process);
        }
        StackFrame::KIND => copy_stack_frame(frame, stream, add_ons)?,
        _ => copy_with_strings!(
            Thread { name },
            ThreadName { name },
            Rank {},
            JobSize {},
            Notice { message },
            Metadata { key, value },
            Mark { name },
            Push { name },
            Pop {},
            Start { name },
            Stop {},
            Control { function },
            Enter { name },
            Leave {},
            OperatorBegin { name, dims, types, module, file, function },
            OperatorEnd {},
            PythonFrame { function, file },
            StackSample {}
        ),
    }
    Ok(())
}

fn copy_stack_frame(
    frame: &Frame<'_>,
    stream: &mut StreamWriter<'_>,
    add_ons: &AddOns<'_>,
) -> io::Result<()> {
    let old: StackFrame = frame.decode()?;
    let module = frame.string(old.module)?;
    let function = frame.string(old.function)?;
    // What the runtime exports, such as `MPI_Send`, is the program's own call.
    let is_own = Path::new(&**module).ends_with(RUNTIME) && function.starts_with(RUNTIME);
    let function = if is_own { gable_model::timeline::OWN_NAME } else { function };
    let new = StackFrame {
        function: stream.intern(function.as_bytes()),
        module: stream.intern(add_ons.original(module).unwrap_or(module).as_bytes()),
        file: stream.intern(frame.string(old.file)?.as_bytes()),
        ..old
    };
    stream.write(&new);
    Ok(())
}
