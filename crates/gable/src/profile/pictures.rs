//! The PDFs and the page of a profile that has just been recorded.

use std::path::Path;

use super::settings::Settings;
use crate::analysis::{self, RooflineSettings};
use crate::error::Result;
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
    let Counters::Present(analyzer) = recording.counters()? else {
        progress.warn_that(
            "nothing is drawn without counters; `gable report --html` draws the timeline",
        );
        return Ok(());
    };
    if let Some((pdfs, gpu)) = pdfs {
        let named = device.gpu().or(pdfs.always_names_gpu.then_some(gpu));
        progress.warn(&analysis::write_pdfs(&analyzer, &pdfs.roofline, named, pdfs.name_level)?);
    }
    if let Some(page) = page {
        let usual = RooflineSettings::default();
        analysis::write_page(&analyzer, drawing.as_ref().map_or(&usual, |it| &it.roofline), page)?;
    }
    Ok(())
}
