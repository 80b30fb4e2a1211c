//! Writing an instrumented copy of a file.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use gable_collect::instrument::Rules;
use gable_collect::launch::on_path;
use gable_rewrite::Applier;
use tempfile::NamedTempFile;

use super::flags::Flags;
use super::{Planner, open, refusal};
use crate::{output, usage_error};

/// `recorder` is the command that the copy records under.
pub fn run(flags: &Flags, planner: &Planner, recorder: &str) -> anyhow::Result<ExitCode> {
    let [name] = &flags.command[..] else {
        return Err(usage_error(
            "-o takes one file and no arguments; give those when you run the copy",
        ));
    };
    let found = (!Path::new(name).exists()).then(|| on_path(name).into_iter().next()).flatten();
    let input = found.unwrap_or_else(|| name.into());
    let binary = open(&input)?;
    let target = flags.output.clone().flatten().unwrap_or_else(|| {
        PathBuf::from(input.file_name().unwrap_or_default()).with_added_extension("inst")
    });
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if Rules::is_foundation(&input) {
        bail!("{}: the probes themselves use it; `gable sample` shows its time", refusal(&input));
    } else if identity(&target) == identity(&input) {
        bail!("{} is the file to instrument; choose another name for the copy", target.display());
    } else if target.exists() && !target.is_file() {
        bail!("{} is not a regular file; give -o the name of the copy", target.display());
    } else if target.exists() && !flags.overwrite && !flags.simulate {
        return Err(output::already_exists(&target));
    }
    let plan = planner.plan(&binary, Applier::File, 0)?;
    if plan.instrumented().next().is_none() {
        planner.warn(
            "no function is instrumented; lower --min-instructions, or name some with -I".into(),
        )?;
    }
    if flags.simulate {
        return Ok(ExitCode::SUCCESS);
    }
    let contents = plan.rewritten_file().with_context(|| refusal(&input))?;
    match write_whole(&target, &contents, input.metadata()?.mode(), flags.overwrite) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && target.exists() => {
            return Err(output::already_exists(&target));
        }
        written => written.with_context(|| format!("cannot write {}", target.display()))?,
    }
    let shown = if target.is_absolute() { target.clone() } else { Path::new(".").join(&target) };
    match binary.is_static() {
        _ if flags.verbose < 0 => {}
        true => eprintln!(
            "Wrote {}. Load it in place of the original, under `{recorder}`.",
            target.display()
        ),
        false => {
            eprintln!("Wrote {}. To record it: {recorder} -- {}", target.display(), shown.display())
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The file appears whole or not at all, and is never set-user-id.
fn write_whole(path: &Path, contents: &[u8], mode: u32, overwrite: bool) -> io::Result<()> {
    let directory = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    fs::create_dir_all(&directory)?;
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(contents)?;
    file.as_file().set_permissions(Permissions::from_mode(mode & 0o777))?;
    if overwrite {
        file.persist(path)?
    } else {
        file.persist_noclobber(path)?
    };
    Ok(())
}
