//! Tracing on AMD GPUs, by running the `rocprofv3` that ROCm installed.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gable_formats::trace::raw::{TOOL_DIRECTORY, WRAPPER_WORD};

use super::{Domain, RecordError, Regions, Settings};
use crate::launch::{Program, is_executable, on_path};
use crate::runtime::Runtime;

const NAME: &str = "rocprofv3";
/// Set for the tool, so that a wrapper script that leads back to gable cannot do so for ever.
const DRIVEN_VARIABLE: &str = "GABLE_DRIVES_ROCPROFV3";
/// Adds the runtime after the tool's libraries, so that ROCTx's calls still reach the tool, and the
/// tool's own script is not recorded.
const PRELOAD_SCRIPT: &str =
    r#"export LD_PRELOAD="${LD_PRELOAD:+$LD_PRELOAD:}$1"; shift; exec "$@""#;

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

    /// The command that has the tool run `program`, with gable's runtime too if one is given.
    pub(super) fn tracing(
        &self,
        program: &Program,
        settings: &Settings,
        raw: &Path,
        runtime: Option<&Runtime>,
    ) -> Result<Command, RecordError> {
        let mut command = self.command();
        let broken = |reason| RecordError::BrokenTool { tool: self.0.clone(), reason };
        command.args(self.flags(settings, &self.vocabulary().map_err(broken)?)?);
        let mut directory = std::path::absolute(raw).unwrap_or_else(|_| raw.to_owned());
        directory.extend(runtime.map(|_| TOOL_DIRECTORY));
        // Without the process id in the name, children would write over each other.
        command.arg("-d").arg(directory).args(["-o", "%pid%", "--"]);
        command.args(runtime.into_iter().flat_map(Self::preloading));
        command.args(program.words()).envs(program.environment().to_vec());
        Ok(command)
    }

    /// The words to put before a program, so that it has gable's runtime beside the tool.
    pub(crate) fn preloading(runtime: &Runtime) -> impl Iterator<Item = OsString> {
        let words = ["/bin/sh", "-c", PRELOAD_SCRIPT, WRAPPER_WORD].map(OsString::from);
        words.into_iter().chain([runtime.path().into()])
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.0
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

    fn flags(
        &self,
        settings: &Settings,
        known: &BTreeSet<String>,
    ) -> Result<Vec<OsString>, RecordError> {
        let flag = |domain: &Domain| format!("--{}", domain.flag());
        let selection = &settings.selection;
        let mut domains = selection.domains.clone();
        if settings.uses_runtime() {
            domains.retain(|domain| !Domain::HOST.contains(domain));
        }
        if !known.contains(&flag(&Domain::Graph)) && domains.remove(&Domain::Graph) {
            // Launches are then recovered from the calls and their kernels.
            domains.extend([Domain::Runtime, Domain::Kernel]);
        }
        if settings.rename_kernels || settings.regions != Regions::All {
            domains.insert(Domain::Marker);
        }
        domains
            .retain(|domain| known.contains(&flag(domain)) || selection.required.contains(domain));

        let mut flags: Vec<String> = domains.iter().map(flag).collect();
        flags.extend(settings.rename_kernels.then(|| "--kernel-rename".into()));
        flags.extend((settings.regions != Regions::All).then(|| "--selected-regions".into()));
        flags.extend(
            (settings.regions == Regions::SelectedAndCounted)
                .then(|| "--selected-regions-ref-count".into()),
        );
        if !settings.periods.is_empty() {
            flags.extend(
                ["--collection-period-unit", "nsec", "--collection-period"].map(String::from),
            );
            flags.extend(settings.periods.iter().map(|period| {
                format!(
                    "{}:{}:{}",
                    period.delay.as_nanos(),
                    period.length.as_nanos(),
                    period.repeat
                )
            }));
        }
        // CSV lacks the sizes of copies and the ids of graphs.
        let format = if known.contains("rocpd") { "rocpd" } else { "json" };
        flags.extend(["--output-format", format].map(String::from));
        flags.extend((!settings.preload.is_empty()).then(|| "--preload".into()));

        if let Some(flag) =
            flags.iter().find(|word| word.starts_with("--") && !known.contains(*word))
        {
            return Err(RecordError::Unsupported { tool: self.0.clone(), flag: flag.clone() });
        }
        Ok(flags
            .into_iter()
            .map(OsString::from)
            .chain(settings.preload.iter().map(OsString::from))
            .collect())
    }
}

fn is_gable(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|target| {
        target.ends_with("gable") || env::current_exe().is_ok_and(|ours| ours == target)
    })
}
