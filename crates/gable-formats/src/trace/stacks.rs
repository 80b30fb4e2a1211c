//! The formats that hold only sampled call stacks.

mod firefox;
mod folded;
mod pprof;

use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use gable_model::ScanError;

pub(super) use self::firefox::FirefoxWriter;
pub(super) use self::folded::FoldedWriter;
pub(super) use self::pprof::PprofWriter;
use super::TraceError;
use crate::whole_file::Staged;

fn no_samples(path: &Path) -> ScanError {
    TraceError::write(path, "the trace has no call stacks; record one with `gable sample`").into()
}

/// Writes a file packed with gzip.
fn write_packed(
    path: PathBuf,
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<Vec<PathBuf>, ScanError> {
    let mut packed = std::io::BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    write(&mut packed)?;
    let mut file = Staged::create(path)?;
    file.write(&packed.into_inner().map_err(|error| error.into_error())?.finish()?)?;
    Ok(vec![file.finish()?])
}
