//! The `rocpd` name: that tool's flags and defaults, for any trace.

mod summary;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use gable::document::{Document, RowFormat, RowWriter, add_table};
use gable::query::Database;
use gable::timeline::Timeline;
use gable::{OpenOptions, Recording};

use crate::convert::WriteFlags;
use crate::errors::usage_error;
use crate::output;
use crate::query::{self, Format};
use crate::window::WindowFlags;
use summary::SummaryFlags;

/// What rocpd has and gable does not, with what to do instead.
const REFUSED: [(&[&str], &str); 5] = [
    (
        &["html", "pdf", "dashboard", "clipboard", "--template-path"],
        "use csv, json or md, or `gable report --html FILE`",
    ),
    (
        &["package", "--automerge-limit"],
        "gable reads a directory of databases as it is, and `rocpd merge` makes one of them",
    ),
    (
        &[
            "--email-to",
            "--email-from",
            "--email-subject",
            "--smtp-server",
            "--smtp-port",
            "--smtp-user",
            "--smtp-password",
            "--zip-attachments",
            "--inline-preview",
        ],
        "write the result to a file and send that",
    ),
    (
        &[
            "--perfetto-backend",
            "--perfetto-buffer-fill-policy",
            "--perfetto-buffer-size",
            "--perfetto-shmem-size-hint",
        ],
        "leave it out: gable writes the file directly, with no buffer to overflow",
    ),
    (
        &["--annotate-args", "--annotate-pmc", "--no-annotate-kfd"],
        "`rocpd query` shows arguments and counters",
    ),
];

/// gable, with the flags and defaults of rocpd.
#[derive(Parser)]
#[command(name = "rocpd", version, disable_version_flag = true, max_term_width = 100)]
struct Cli {
    /// Print version
    #[arg(short = 'v', long, action = clap::ArgAction::Version)]
    version: (),
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Write the trace in other formats
    Convert {
        #[command(flatten)]
        write: WriteFlags,
        /// Call kernels by the ranges around them, if those were recorded
        #[arg(long)]
        kernel_rename: bool,
        #[command(flatten)]
        files: Files,
    },
    /// Show statistics by name
    Summary {
        #[command(flatten)]
        summary: SummaryFlags,
        /// Where the tables go: text is printed, and the others are written to files
        #[arg(short, long, value_enum, ignore_case = true, num_args = 1.., default_value = "text")]
        format: Vec<Format>,
        /// Replace files that exist
        #[arg(long)]
        overwrite: bool,
        #[command(flatten)]
        files: Files,
    },
    /// Run SQL
    Query {
        /// The query
        #[arg(long, value_name = "SQL")]
        query: String,
        /// Run the statements in this file first
        #[arg(long, value_name = "FILE")]
        script: Option<PathBuf>,
        /// Where the result goes: text is printed, and the others are written to a file
        #[arg(long, value_enum, ignore_case = true, default_value = "text")]
        format: Format,
        /// Replace a file that exists
        #[arg(long)]
        overwrite: bool,
        #[command(flatten)]
        files: Files,
    },
    /// Write one database that holds all the inputs
    Merge {
        /// Replace a file that exists
        #[arg(long)]
        overwrite: bool,
        #[command(flatten)]
        files: Files,
    },
}

#[derive(Args)]
struct Files {
    /// Trace files, or directories to search for them
    #[arg(short, long, value_name = "PATH", required = true, num_args = 1..)]
    input: Vec<PathBuf>,

    /// Where to write
    #[arg(
        short = 'd',
        long,
        value_name = "DIR",
        env = "ROCPD_OUTPUT_PATH",
        default_value = "rocpd-output-data"
    )]
    output_path: PathBuf,

    /// What the names of the files begin with [default: out, or merged]
    #[arg(short = 'o', long, value_name = "NAME", env = "ROCPD_OUTPUT_NAME")]
    output_file: Option<String>,

    #[command(flatten)]
    window: WindowFlags,
}

impl Files {
    fn open(&self) -> anyhow::Result<Timeline> {
        self.window.open(&self.input)
    }

    /// With each kernel under its own name.
    fn open_unlabelled(&self) -> anyhow::Result<Timeline> {
        let options = OpenOptions { drops_labels: true, ..self.window.options() };
        Recording::open_with(&self.input, &options, &output::progress())?.timeline()
    }

    fn path(&self, default_name: &str, ending: &str) -> PathBuf {
        let name = self.output_file.as_deref().unwrap_or(default_name);
        self.output_path.join(format!("{}{ending}", name.strip_suffix(ending).unwrap_or(name)))
    }

    fn save(
        &self,
        name: &str,
        format: RowFormat,
        contents: &[u8],
        overwrite: bool,
    ) -> anyhow::Result<()> {
        let extension = match format {
            RowFormat::Csv => "csv",
            RowFormat::Json => "json",
            RowFormat::Markdown => "md",
        };
        let path = self.path("out", &format!("{name}.{extension}"));
        gable::files::write(&path, contents, overwrite)?;
        eprintln!("Wrote {}", path.display());
        Ok(())
    }
}

pub fn run(words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    match Cli::try_parse_from(words).map_err(refusal)?.verb {
        Verb::Convert { write, kernel_rename, files } => {
            let timeline = if kernel_rename { files.open()? } else { files.open_unlabelled()? };
            return write.convert(&timeline, &files.path("out", ""), false);
        }
        Verb::Summary { summary, format, overwrite, files } => {
            summarise(&summary, &format, &files, overwrite)?
        }
        Verb::Query { query, script, format, overwrite, files } => {
            let database = query::open(&files.open()?, script.as_deref(), false)?;
            match format.streamed() {
                None => output::print(&query::table(&database, &query)?)?,
                Some(format) => {
                    let mut contents = Vec::new();
                    database.write_rows(&query, format, &mut contents)?;
                    files.save("", format, &contents, overwrite)?;
                }
            }
        }
        Verb::Merge { overwrite, files } => {
            let path = files.path("merged", ".db");
            output::warn(&Database::save(&files.open()?, &path, overwrite)?);
            eprintln!("Wrote {}", path.display());
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn summarise(
    flags: &SummaryFlags,
    formats: &[Format],
    files: &Files,
    overwrite: bool,
) -> anyhow::Result<()> {
    let mut document = Document::default();
    for table in flags.tables(&files.open_unlabelled()?)? {
        for format in formats {
            let Some(format) = format.streamed() else {
                document.heading(2, format!("{}:", table.name.to_ascii_uppercase()));
                add_table(&mut document, &table.columns, &table.rows);
                continue;
            };
            let mut contents = Vec::new();
            let mut writer = RowWriter::begin(&mut contents, format, table.columns.clone())?;
            table.rows.iter().try_for_each(|row| writer.row(row))?;
            writer.finish()?;
            files.save(&format!("_{}", table.name), format, &contents, overwrite)?;
        }
    }
    Ok(output::print(&document)?)
}

/// Says what to do instead, if the parser stopped at something that rocpd has.
fn refusal(error: clap::Error) -> anyhow::Error {
    use clap::error::ContextKind::{InvalidArg, InvalidSubcommand, InvalidValue};
    let words = [InvalidValue, InvalidArg, InvalidSubcommand].map(|kind| error.get(kind));
    let refused = words.into_iter().flatten().map(ToString::to_string).find_map(|word| {
        let (_, instead) = REFUSED.iter().find(|(words, _)| words.contains(&word.as_str()))?;
        Some(usage_error(format!("gable's rocpd has no {word}; {instead}")))
    });
    refused.unwrap_or_else(|| error.into())
}
