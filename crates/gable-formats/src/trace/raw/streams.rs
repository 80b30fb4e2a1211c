//! The files that hold the records of one process image.

use std::io;
use std::path::PathBuf;

use gable_model::{ScanError, Warning};
use gable_wire::{Frame, StreamReader};

use crate::trace::error::cut_short;

pub(super) struct StreamFile {
    pub path: PathBuf,
    /// When the recording was opened. Every scan stops there, so that all see the same.
    pub length: u64,
}

#[derive(Default)]
pub(super) struct Streams(pub Vec<StreamFile>);

/// Why the reading of a stream stopped early.
pub(super) enum Halt {
    /// The rest of the stream is unreadable.
    Damage(io::Error),
    /// The visitor failed.
    Visitor(ScanError),
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Damage(error)
    }
}

impl Streams {
    /// Passes every record to `read`, stream by stream, and gives a warning for each damaged one.
    pub fn read(
        &self,
        mut read: impl FnMut(&Frame<'_>) -> Result<(), Halt>,
    ) -> Result<Vec<Warning>, ScanError> {
        let mut warnings = Vec::new();
        for StreamFile { path, length } in &self.0 {
            let mut read_stream = || {
                let mut stream = StreamReader::open(path)?;
                stream.stop_at(*length);
                while let Some(frame) = stream.next_frame()? {
                    read(&frame)?;
                }
                Ok(())
            };
            match read_stream() {
                Ok(()) => {}
                Err(Halt::Damage(cause)) => warnings.push(cut_short(path, cause)),
                Err(Halt::Visitor(error)) => return Err(error),
            }
        }
        Ok(warnings)
    }
}
