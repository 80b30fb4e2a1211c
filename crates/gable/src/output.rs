//! Where results and messages go: results to stdout or a new file, everything else to stderr.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, anyhow};
use gable_model::{Warning, WarningKind};
use gable_report::names::printable;
use gable_report::{Block, Document, Style, text};

/// Longer lines are hard to read, however wide the terminal.
const MAX_WIDTH: usize = 120;

/// The columns that text may fill: `COLUMNS` if it is set, else the terminal's.
pub fn width() -> usize {
    let from_environment = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let from_terminal =
        || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0));
    from_environment
        .or_else(from_terminal)
        .filter(|width| *width > 0)
        .map_or(MAX_WIDTH, |width| width.min(MAX_WIDTH))
}

/// Prints a document, in colour only on a terminal.
pub fn print(document: &Document) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let text = text::render(document, width());
    match anstream::AutoStream::choice(&stdout) {
        anstream::ColorChoice::Never => stdout.write_all(without_colour(&text).as_bytes()),
        _ => stdout.write_all(text.as_bytes()),
    }
}

/// Rendered text without its styles.
pub fn without_colour(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// Writes to stdout through a buffer.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    write(&mut stdout)?;
    stdout.flush()
}

/// The warnings as they are printed.
pub fn warning_text(warnings: &[Warning]) -> String {
    let line = |warning: &Warning| {
        let spans = vec![Style::Warning.span("warning: "), Style::Plain.span(&warning.message)];
        text::render(&Document { blocks: vec![Block::Paragraph(spans)] }, usize::MAX)
    };
    warnings.iter().map(line).collect()
}

/// Prints warnings, one to a line so that they can be searched.
pub fn warn(warnings: &[Warning]) {
    // There is nowhere to report that stderr is closed.
    let _ = anstream::stderr().write_all(warning_text(warnings).as_bytes());
}

/// Prints a warning that no file keeps.
pub fn warn_that(message: &str) {
    warn(&[Warning::new(WarningKind::MissingData, message)]);
}

/// Prints a message on stderr, if that is open.
pub fn tell(message: &str) {
    let _ = io::stderr().write_all(printable_lines(message).as_bytes());
}

/// Whole lines with no other control character. A tab becomes the one column that a mark under a
/// quoted line counts it as.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(|line| format!("{}\n", printable(&line.replace('\t', " ")))).collect()
}

/// Writes a file and its directories. It must be new unless `overwrite` is set.
pub fn write_file(path: &Path, contents: &[u8], overwrite: bool) -> anyhow::Result<()> {
    // Reports are written after long work, which a missing directory must not waste.
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot create {}", directory.display()))?;
    let opened = if overwrite { File::create(path) } else { File::create_new(path) };
    match opened.and_then(|mut file| file.write_all(contents)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(already_exists(path)),
        result => result.with_context(|| format!("cannot write {}", path.display())),
    }
}

/// The refusal to replace a file.
pub fn already_exists(path: &Path) -> anyhow::Error {
    anyhow!("{} exists; choose another name, or pass --overwrite", path.display())
}
