//! Flags of the old tools' `profile` that ask for what gable does anyway, or does not do.

use clap::Args;

use crate::usage_error;

#[derive(Args)]
#[group(id = "old")]
pub struct OldFlags {
    #[arg(long, hide = true)]
    experimental: bool,
    #[arg(long, hide = true)]
    no_native_tool: bool,
    #[arg(long, hide = true)]
    format_rocprof_output: Option<String>,

    #[arg(long, hide = true)]
    retain_rocpd_output: bool,
    #[arg(long, hide = true)]
    subpath: Option<String>,
    #[arg(short, long, hide = true)]
    specs: bool,
    #[arg(long, hide = true)]
    attach_pid: Option<String>,
    #[arg(long, hide = true)]
    attach_duration_msec: Option<String>,
    #[arg(long, hide = true, num_args = 1..)]
    spatial_multiplexing: Vec<String>,
    #[arg(long, hide = true)]
    hip_trace: bool,
    #[arg(long, hide = true)]
    kokkos_trace: bool,
    #[arg(long, hide = true)]
    torch_trace: bool,
    #[arg(long, hide = true)]
    triton_trace: bool,
    #[arg(long, hide = true)]
    ml_api_trace: bool,
    #[arg(long, hide = true)]
    pc_sampling: bool,
    #[arg(long, hide = true)]
    pc_sampling_method: Option<String>,
    #[arg(long, hide = true)]
    pc_sampling_interval: Option<String>,
    #[arg(long, hide = true)]
    rocprofiler_sdk_tool_path: Option<String>,
    #[arg(long, hide = true)]
    rocprofiler_sdk_library_path: Option<String>,
    #[arg(long, hide = true)]
    use_rocscope: Option<Option<String>>,
    #[arg(long, hide = true)]
    i_feel_lucky: Option<Option<String>>,
}

impl OldFlags {
    /// Names the first flag that gable cannot honour, and what to use in its place.
    pub fn check(&self) -> anyhow::Result<()> {
        const CSV: &str = "workloads are CSV, and `gable analyze --output-format db` exports one";
        const LAUNCH: &str = "name the program after `--`";
        const TRACE: &str = "`gable trace` records a timeline";
        const SAMPLES: &str =
            "record PC samples with rocprofv3, and read them with `gable analyze`";
        const TOOL: &str = "it runs the rocprofv3 on the PATH or under ROCM_PATH";
        const TOP: &str = "--top N counts the costliest kernels";
        let other_format =
            self.format_rocprof_output.as_ref().is_some_and(|format| format != "csv");
        let flags = [
            (other_format, "--format-rocprof-output but csv", CSV),
            (self.retain_rocpd_output, "--retain-rocpd-output", CSV),
            (self.subpath.is_some(), "--subpath", "write %hostname% or %gpumodel% in -p"),
            (self.specs, "--specs", "`gable doctor` lists the devices"),
            (self.attach_pid.is_some(), "--attach-pid", LAUNCH),
            (self.attach_duration_msec.is_some(), "--attach-duration-msec", LAUNCH),
            (
                !self.spatial_multiplexing.is_empty(),
                "--spatial-multiplexing",
                "--iteration-multiplexing takes one run",
            ),
            (self.hip_trace, "--hip-trace", TRACE),
            (self.kokkos_trace, "--kokkos-trace", TRACE),
            (self.torch_trace, "--torch-trace", TRACE),
            (self.triton_trace, "--triton-trace", TRACE),
            (self.ml_api_trace, "--ml-api-trace", TRACE),
            (self.pc_sampling, "--pc-sampling", SAMPLES),
            (self.pc_sampling_method.is_some(), "--pc-sampling-method", SAMPLES),
            (self.pc_sampling_interval.is_some(), "--pc-sampling-interval", SAMPLES),
            (self.rocprofiler_sdk_tool_path.is_some(), "--rocprofiler-sdk-tool-path", TOOL),
            (self.rocprofiler_sdk_library_path.is_some(), "--rocprofiler-sdk-library-path", TOOL),
            (self.use_rocscope.is_some(), "--use-rocscope", TOP),
            (self.i_feel_lucky.is_some(), "--i-feel-lucky", TOP),
        ];
        match flags.into_iter().find(|(given, ..)| *given) {
            Some((_, flag, instead)) => {
                Err(usage_error(format!("gable profile has no {flag}; {instead}")))
            }
            None => Ok(()),
        }
    }
}
