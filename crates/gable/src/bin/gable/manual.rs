//! `gable completions` and `gable man`, which are made from the definitions of the flags.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Command};
use clap_complete::Shell;
use clap_mangen::Man;
use gable::files;

#[derive(Args)]
#[command(after_help = "Example, for ~/.bashrc:\n  source <(gable completions bash)")]
pub struct CompletionFlags {
    /// The shell that is to read it
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(Args)]
#[command(after_help = "Example:\n  gable man ~/.local/share/man && man gable-profile")]
pub struct ManFlags {
    /// Where to make man1/
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// Replace pages that have these names
    #[arg(long)]
    overwrite: bool,
}

pub fn completions(flags: &CompletionFlags, mut gable: Command) -> anyhow::Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut gable, "gable", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn man(flags: &ManFlags, gable: Command) -> anyhow::Result<ExitCode> {
    let mut gable = gable.disable_help_subcommand(true);
    let section = flags.directory.join("man1");
    gable.build();
    let source = concat!("gable ", env!("CARGO_PKG_VERSION"));
    let commands = [&gable].into_iter().chain(gable.get_subcommands());
    let pages: Vec<_> = commands.map(|command| Man::new(command.clone()).source(source)).collect();
    let path = |page: &Man| section.join(page.get_filename());
    pages.iter().try_for_each(|page| files::check_free(&path(page), flags.overwrite))?;
    for page in &pages {
        files::write_with(&path(page), flags.overwrite, |out| page.render(out))?;
    }
    eprintln!("Wrote {} pages into {}.", pages.len(), section.display());
    Ok(ExitCode::SUCCESS)
}
