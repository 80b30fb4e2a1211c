//! Where results and messages go: results to stdout, everything else to stderr.

use std::io::{self, BufWriter, Write};
use std::sync::{Mutex, PoisonError};

use gable::document::{Block, Document, Style, printable, to_text};
use gable::{Progress, Update, Warning, WarningKind};
use indicatif::{ProgressBar, ProgressStyle};

/// Longer lines are hard to read, however wide the terminal.
const MAX_WIDTH: usize = 120;
/// Of a progress bar.
const STEPS: u64 = 1000;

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

/// `mpirun` gives each rank a terminal of its own, wherever the output goes in the end.
pub fn choose_colour() {
    if gable::job::rank().is_some() && std::env::var_os("CLICOLOR_FORCE").is_none() {
        anstream::ColorChoice::Never.write_global();
    }
}

/// Prints a document, in colour only on a terminal.
pub fn print(document: &Document) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let text = to_text(document, width());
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
        to_text(&Document { blocks: vec![Block::Paragraph(spans)] }, usize::MAX)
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

/// Prints the library's news on stderr, with a bar on a terminal for work that is long.
pub fn progress() -> Progress {
    Progress::new(show)
}

/// Prints one piece of news.
pub fn show(update: Update<'_>) {
    static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
    let bar = || BAR.lock().unwrap_or_else(PoisonError::into_inner);
    match update {
        Update::Status(line) => tell(line),
        Update::Warning(warning) => warn(std::slice::from_ref(warning)),
        Update::FailedOutput(output) => eprint!("{output}"),
        // The files are still wanted when nobody reads the output.
        Update::Table(table) => drop(to_stdout(|out| write!(out, "\n{table}"))),
        Update::Working { task, fraction } => {
            let mut bar = bar();
            let bar = bar.get_or_insert_with(|| new_bar(task, fraction.is_some()));
            bar.set_position(fraction.map_or(0, |fraction| (fraction * STEPS as f64) as u64));
            bar.tick();
        }
        Update::Finished => bar().take().iter().for_each(ProgressBar::finish_and_clear),
        _ => {}
    }
}

fn new_bar(task: &str, has_fraction: bool) -> ProgressBar {
    let template =
        if has_fraction { "{msg} {bar:30} {percent}%" } else { "{spinner} {msg} ({elapsed})" };
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(STEPS).with_style(style).with_message(task.to_owned())
}
