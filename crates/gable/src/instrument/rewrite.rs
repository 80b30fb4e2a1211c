//! Writing an instrumented copy of a file.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use gable_collect::instrument::Rules;
use gable_collect::launch::on_path;
use gable_rewrite::Applier;

use super::planner::{Planner, open, refusal};
use super::settings::Settings;
use crate::error::Result;
use crate::files;
use crate::progress::Progress;

/// Where an instrumented copy goes.
#[derive(Clone, Debug, Default)]
pub struct Rewrite {
    /// Its path. Without one it is `NAME.inst`, in the current directory.
    pub target: Option<PathBuf>,
    /// Whether it may replace a file.
    pub overwrite: bool,
    /// Defaults for variables to store in it, each `KEY=VALUE`.
    pub environment: Vec<String>,
    /// Whether only to plan it, and write nothing.
    pub simulate: bool,
}

/// An instrumented copy.
#[derive(Clone, Debug)]
pub struct Rewritten {
    /// Where it is.
    pub path: PathBuf,
    /// Whether it is to be loaded, and not run.
    pub is_library: bool,
}

/// Copies a program or a library with probes in it, which record under [`trace`](crate::trace()).
/// `file` is a path, or a program on the `PATH`.
pub fn rewrite(
    file: &Path,
    copy: &Rewrite,
    settings: &Settings,
    progress: &Progress,
) -> Result<Rewritten> {
    let found = (!file.exists()).then(|| on_path(file.as_os_str()).into_iter().next()).flatten();
    let input = found.unwrap_or_else(|| file.to_owned());
    let binary = open(&input)?;
    let target = copy.target.clone().unwrap_or_else(|| {
        PathBuf::from(input.file_name().unwrap_or_default()).with_added_extension("inst")
    });
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if Rules::is_foundation(&input) {
        bail!("{}: the probes themselves use it; `gable sample` shows its time", refusal(&input));
    } else if identity(&target) == identity(&input) {
        bail!("{} is the file to instrument; choose another name for the copy", target.display());
    } else if target.is_dir() || files::is_stream(&target) {
        bail!("{} is not a regular file; give -o the name of the copy", target.display());
    }
    files::check_free(&target, copy.overwrite || copy.simulate)?;
    let planner = Planner::new(settings, copy.environment.clone(), progress);
    let plan = planner.plan(&binary, Applier::File)?;
    if plan.instrumented().next().is_none() {
        planner.warn(
            "no function is instrumented; lower --min-instructions, or name some with -I".into(),
        )?;
    }
    if !copy.simulate {
        let contents = plan.rewritten_file().with_context(|| refusal(&input))?;
        // The copy is never set-user-id.
        let permissions = Permissions::from_mode(input.metadata()?.mode() & 0o777);
        files::create(&target, copy.overwrite, |mut file| {
            file.write_all(&contents)?;
            Ok(file.as_file().set_permissions(permissions)?)
        })?;
    }
    Ok(Rewritten { path: target, is_library: binary.is_static() })
}
