//! A process of another profiler's file, as a source of events.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gable_model::ScanError;
use gable_model::timeline::{EventVisitor, Identity, Process, Source};

use super::builder::{Builder, Halt};
use crate::trace::TraceError;
use crate::trace::error::cut_short;

/// Each process of a file is read by itself, so their number multiplies the time.
pub const MOST_PROCESSES: usize = 1024;

/// A file that has been recognised.
pub trait Reader: Send + Sync {
    /// Gives `builder` the events of one of its processes, by its place among them.
    fn read(&self, process: usize, builder: &mut Builder<'_>) -> Result<(), Halt>;
}

/// One process of such a file.
pub struct Foreign {
    path: PathBuf,
    identity: Identity,
    place: usize,
    reader: Arc<dyn Reader>,
}

impl Foreign {
    pub(super) fn all(
        path: &Path,
        identities: Vec<Identity>,
        reader: impl Reader + 'static,
    ) -> Result<Vec<Self>, TraceError> {
        if identities.is_empty() {
            return Err(TraceError::not_a_trace(path, "holds no events; record it again"));
        } else if identities.len() > MOST_PROCESSES {
            let reason = format!("has over {MOST_PROCESSES} processes; give each rank a file");
            return Err(TraceError::not_a_trace(path, reason));
        }
        let reader: Arc<dyn Reader> = Arc::new(reader);
        let source = |(place, identity)| Self {
            path: path.to_owned(),
            identity,
            place,
            reader: Arc::clone(&reader),
        };
        Ok(identities.into_iter().enumerate().map(source).collect())
    }
}

impl Source for Foreign {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        let mut builder = Builder::new(self.identity.clone(), visit);
        let outcome = self.reader.read(self.place, &mut builder);
        let mut process = builder.finish(&self.path);
        match outcome {
            Ok(()) => {}
            Err(Halt::Damage(cause)) => process.warnings.push(cut_short(&self.path, cause)),
            Err(Halt::Visitor(error)) => return Err(error),
        }
        Ok(process)
    }
}
