//! What gable starts a copy of itself for: to compile where a crash does no harm, and to be a
//! program with one known kernel.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::Command;

use super::api::{Api, LaunchArguments};
use super::benchmark::THREADS;
use super::error::GpuError;
use super::known::{KNOWN_KERNEL, KnownKernel};
use super::{amd, hiprtc, nvidia};

/// The first argument of such a copy.
const JOB_FLAG: &str = "--gpu-job";

impl KnownKernel {
    /// A program and its arguments that launch it once, on device `ordinal`, which is an `arch`.
    pub fn command(&self, arch: &str, ordinal: u32) -> io::Result<Vec<OsString>> {
        let words = [JOB_FLAG, "launch", arch, &ordinal.to_string()].map(OsString::from);
        Ok([std::env::current_exe()?.into()].into_iter().chain(words).collect())
    }
}

/// Does the job that a command line asks for. Gives `None` if it is not that of such a copy.
pub fn run_job(command_line: &[OsString]) -> Option<Result<(), GpuError>> {
    let words: Vec<_> = command_line.iter().map(|word| word.to_str()).collect::<Option<_>>()?;
    match words[..] {
        [_, JOB_FLAG, "compile", arch] => Some(compile(arch).and_then(|code| {
            let mut output = io::stdout();
            output.write_all(&code).and(output.flush()).map_err(|error| GpuError(error.to_string()))
        })),
        [_, JOB_FLAG, "launch", arch, ordinal] => Some(launch_known(arch, ordinal.parse().ok()?)),
        _ => None,
    }
}

fn compile(arch: &str) -> Result<Vec<u8>, GpuError> {
    hiprtc::compile(&amd::source(arch), arch)
}

pub(super) fn compile_in_child(arch: &str) -> Result<Vec<u8>, GpuError> {
    let output = std::env::current_exe()
        .and_then(|gable| Command::new(gable).args([JOB_FLAG, "compile", arch]).output())
        .map_err(|error| GpuError(format!("cannot start the compiler: {error}")))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(GpuError(match said.lines().last().filter(|_| output.status.code().is_some()) {
        Some(cause) => {
            format!("cannot compile for {arch}: {}", cause.trim_start_matches("error: "))
        }
        None => format!("hipRTC crashed ({}); this ROCm may be too old for {arch}", output.status),
    }))
}

fn launch_known(arch: &str, ordinal: u32) -> Result<(), GpuError> {
    let is_hip = arch.starts_with("gfx");
    let code = if is_hip { compile(arch)? } else { nvidia::known_kernel().into_bytes() };
    let api = Api::open(is_hip, ordinal)?;
    let mut context = api.context()?;
    context.allocate(KNOWN_KERNEL.bytes)?;
    let module = context.load(&code)?;
    let launch = LaunchArguments {
        kernel: KNOWN_KERNEL.name,
        blocks: (KNOWN_KERNEL.work_items / u64::from(THREADS)) as u32,
        threads: THREADS,
        extent: KNOWN_KERNEL.bytes / 2,
        repeats: 1,
    };
    context.time(module, &launch, 1).map(drop)
}
