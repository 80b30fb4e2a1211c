//! The PDFs and the page of a profile that has just been recorded.

use std::path::Path;

use super::settings::Settings;
use crate::analysis::write_pdfs;
use crate::error::Result;
use crate::files;
use crate::page::Page;
use crate::progress::Progress;
use crate::recording::{Counters, OpenOptions, Recording};

/// Writes those that are wanted. `gpu` is where the kernels ran, if the program ran to its end;
/// without it there are no PDFs.
pub(super) fn draw(
    settings: &Settings,
    directory: &Path,
    gpu: Option<u32>,
    progress: &Progress,
) -> Result<()> {
    let Settings { drawing, page, device, .. } = settings;
    let pdfs = drawing.as_ref().zip(gpu);
    if pdfs.is_none() && page.is_none() {
        return Ok(());
    }
    let recording = Recording::open_with(&[directory], &OpenOptions::default(), progress)?;
    if let Some((pdfs, gpu)) = pdfs {
        let named = device.gpu().or(pdfs.always_names_gpu.then_some(gpu));
        match recording.counters()? {
            Counters::Present(analyzer) => {
                progress.warn(&write_pdfs(&analyzer, &pdfs.roofline, named, pdfs.name_level)?)
            }
            Counters::Absent { .. } => progress.warn_that("no roofline is drawn without counters"),
        }
    }
    if let Some(path) = page {
        let drawn = drawing.as_ref().map(|it| it.roofline.clone()).unwrap_or_default();
        let text = Page { drawn, ..Page::default() }.render(&recording)?;
        files::write(path, text.as_bytes(), true)?;
    }
    Ok(())
}
