//! `gable shims`: installs gable under the old tools' names.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use gable::files;
use gable::runtime::{LIBRARY, LIBRARY_NAMES, PYTHON_PACKAGE, ROCTX_HEADER, USER_HEADERS};

use super::rocprof_sys::omnitrace::as_omnitrace;
use super::tools::TOOLS;

#[derive(Args)]
pub struct Flags {
    /// Where to make bin/, lib/ and include/
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// Replace files that have these names
    #[arg(long)]
    overwrite: bool,
}

/// The runtime library's names.
const LIBRARIES: &[&str] = &["librocprofiler-sdk-roctx.so", LIBRARY_NAMES[0], LIBRARY_NAMES[1]];

/// More names of it, as links.
const LINKS: [&str; 4] =
    ["librocprof-sys-user.so", "libomnitrace.so", "libomnitrace-dl.so", "libomnitrace-user.so"];
const PACKAGES: &str = "lib/python/site-packages";

/// What is installed at a path.
enum Shim<'a> {
    Link(&'a Path),
    File(&'a [u8]),
}

impl Shim<'_> {
    fn is_at(&self, path: &Path) -> bool {
        match self {
            Self::Link(target) => fs::read_link(path).is_ok_and(|found| found == *target),
            Self::File(contents) => fs::read(path).is_ok_and(|found| found == *contents),
        }
    }

    fn install(&self, path: &Path) -> anyhow::Result<()> {
        let cannot_create = || format!("cannot create {}", path.display());
        // A link would lead the new file to where the old one points.
        if path.is_symlink() || matches!(self, Self::Link(_)) && path.exists() {
            fs::remove_file(path).with_context(cannot_create)?;
        }
        match self {
            Self::Link(target) => {
                let made = path.parent().map_or(Ok(()), fs::create_dir_all);
                made.and_then(|()| symlink(target, path)).with_context(cannot_create)
            }
            Self::File(contents) => files::write(path, contents, true),
        }
    }
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let binary = std::env::current_exe().context("cannot find gable's own file")?;
    let root = std::path::absolute(&flags.directory)?;
    let bin = root.join("bin");
    let lib = root.join("lib");
    let names = TOOLS.iter().flat_map(|(names, _)| *names);
    let mut shims = Vec::from_iter(names.map(|name| (bin.join(name), Shim::Link(&binary))));
    shims.extend(LINKS.map(|name| (lib.join(name), Shim::Link(LIBRARY_NAMES[0].as_ref()))));
    let own =
        |files: &[(&'static str, &str)]| files.iter().map(|it| (it.0, it.1.to_owned())).collect();
    let texts: [(_, Vec<_>); _] = [
        (root.join("include/rocprofiler-systems"), own(&USER_HEADERS)),
        (root.join("include/omnitrace"), as_omnitrace(&USER_HEADERS)),
        (root.join(PACKAGES).join("rocprofsys"), own(&PYTHON_PACKAGE)),
        (root.join(PACKAGES).join("omnitrace"), as_omnitrace(&PYTHON_PACKAGE)),
    ];
    for (directory, files) in &texts {
        shims.extend(
            files.iter().map(|(name, text)| (directory.join(name), Shim::File(text.as_bytes()))),
        );
    }
    shims.extend(LIBRARIES.iter().map(|name| (lib.join(name), Shim::File(LIBRARY))));
    shims.push((
        root.join("include/rocprofiler-sdk-roctx/roctx.h"),
        Shim::File(ROCTX_HEADER.as_bytes()),
    ));
    shims.retain(|(path, shim)| !shim.is_at(path));
    let in_the_way = shims.iter().find(|(path, _)| path.symlink_metadata().is_ok());
    if let (Some((path, _)), false) = (in_the_way, flags.overwrite) {
        return Err(files::already_exists(path));
    }
    for (path, shim) in &shims {
        shim.install(path)?;
    }
    eprintln!(
        "{} has rocprofv3, rocprof-compute, rocprof-sys-run and the rest. Put it first in your PATH.",
        bin.display()
    );
    eprintln!(
        "lib/ and include/ beside it have ROCTx and rocprof-sys's interface, and {PACKAGES} has rocprofsys."
    );
    Ok(ExitCode::SUCCESS)
}
