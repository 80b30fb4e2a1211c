//! The `rocprofv3` that ROCm installed, which traces and counts on AMD GPUs.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use crate::launch::{is_executable, on_path};

const NAME: &str = "rocprofv3";
/// Set for the tool, so that a wrapper script that leads back to gable cannot do so for ever.
const DRIVEN_VARIABLE: &str = "GABLE_DRIVES_ROCPROFV3";
/// An installed `rocprofv3`.
#[derive(Clone, Debug)]
pub struct Rocprofv3(PathBuf);

impl Rocprofv3 {
    /// The one under `rocm_root`, or else the first on the `PATH`, under `ROCM_PATH` or in
    /// `/opt/rocm`. It is never gable under that name.
    pub fn find(rocm_root: Option<&Path>) -> Option<Self> {
        let under = |root: &Path| root.join("bin").join(NAME);
        let candidates = match rocm_root {
            Some(root) => vec![under(root)],
            None => {
                let roots = env::var_os("ROCM_PATH").into_iter().chain(["/opt/rocm".into()]);
                on_path(NAME.as_ref())
                    .into_iter()
                    .chain(roots.map(|root| under(root.as_ref())))
                    .collect()
            }
        };
        let usable = |path: &PathBuf| is_executable(path) && !is_gable(path);
        candidates
            .into_iter()
            .find(usable)
            .filter(|_| env::var_os(DRIVEN_VARIABLE).is_none())
            .map(Self)
    }

    /// Whether this machine has an AMD GPU that ROCm can use.
    pub fn has_gpu() -> bool {
        Path::new("/dev/kfd").exists()
    }

    /// The one to use when the user has not chosen: any on a machine with an AMD GPU and no NVIDIA
    /// driver, and on a machine with neither, one that the user has put on the `PATH`.
    pub fn for_this_machine() -> Option<Self> {
        let tool = Self::find(None).filter(|_| !Path::new("/dev/nvidiactl").exists())?;
        (Self::has_gpu() || on_path(NAME.as_ref()).contains(&tool.0)).then_some(tool)
    }

    /// Ends the flags of `command` with the directory for its files.
    pub(crate) fn write_into(command: &mut Command, directory: &Path) {
        let directory = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
        // Without the process id in the name, children would write over each other.
        command.arg("-d").arg(directory).args(["-o", "%pid%", "--"]);
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Replaces this process with the tool of this name in its directory, and so returns only an error.
    pub fn exec_beside(&self, name: &str, words: &[OsString]) -> io::Error {
        let path = self.0.with_file_name(name);
        let cause = Self(path.clone()).command().args(words).exec();
        io::Error::new(cause.kind(), format!("cannot run ROCm's {}: {cause}", path.display()))
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.0);
        command.env(DRIVEN_VARIABLE, "1");
        command
    }

    /// The words of its help. Release numbers do not say which features a build has.
    pub(crate) fn vocabulary(&self) -> Result<BTreeSet<String>, String> {
        let output = self.command().arg("--help").stdin(Stdio::null()).output();
        let output = output.map_err(|error| error.to_string())?;
        let help = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if !help.contains("--output-format") {
            return Err(format!(
                "its --help printed {:?}",
                help.lines().last().unwrap_or_default()
            ));
        }
        Ok(help
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
            .map(str::to_owned)
            .collect())
    }
}

fn is_gable(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|target| {
        target.ends_with("gable") || env::current_exe().is_ok_and(|ours| ours == target)
    })
}
