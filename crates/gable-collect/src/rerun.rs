//! Running a program again: with the same input, and without showing its output twice.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

/// How much of a failed rerun's output is shown.
const OUTPUT_TAIL_BYTES: u64 = 2000;

/// Standard input as it was before the first run.
pub struct Reruns {
    /// The file and where it began, if it is one that each run can read again.
    input: Option<(File, u64)>,
}

/// What a rerun printed.
pub struct Output(File);

impl Reruns {
    /// Call it before the first run.
    pub fn prepare() -> Self {
        let input = io::stdin().as_fd().try_clone_to_owned().ok().map(File::from);
        let input = input.filter(|file| file.metadata().is_ok_and(|about| about.is_file()));
        Self { input: input.and_then(|mut file| file.stream_position().ok().map(|at| (file, at))) }
    }

    /// Gives `command` the input from its beginning, and sets its output aside.
    pub fn redirect(&self, command: &mut Command) -> io::Result<Output> {
        let output = tempfile::tempfile()?;
        let rewound = self.input.as_ref().and_then(|(file, start)| {
            let mut file = file.try_clone().ok()?;
            file.seek(SeekFrom::Start(*start)).ok().map(|_| file)
        });
        command.stdin(rewound.map_or(Stdio::null(), Stdio::from));
        command.stdout(output.try_clone()?).stderr(output.try_clone()?);
        Ok(Output(output))
    }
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
