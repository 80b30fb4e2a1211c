//! What an NVIDIA machine can lack, and the fix for it.

use std::path::Path;

use gable_cupti::{Error, layout};

/// Why nothing could be collected.
#[derive(Debug, thiserror::Error)]
pub enum NvidiaError {
    /// `libcuda.so.1` does not load.
    #[error(
        "no NVIDIA GPU: the driver cannot be loaded ({0}); install it, or start the container \
         with `--gpus all`"
    )]
    NoDriver(String),
    /// The driver offers no device.
    #[error("no NVIDIA GPU: {0}; check `nvidia-smi` and CUDA_VISIBLE_DEVICES")]
    NoDevice(String),
    /// No CUPTI that suits the driver was found.
    #[error(
        "no usable CUPTI: {reason}; run `pip install {}`, or set GABLE_CUPTI to the \
         libcupti.so of CUDA {driver_major}",
        if *driver_major < 13 { "nvidia-cuda-cupti-cu12" } else { "nvidia-cuda-cupti" }
    )]
    NoCupti {
        /// What the search found.
        reason: String,
        /// The CUDA that the driver belongs to.
        driver_major: u32,
    },
    /// A plan was asked for without a GPU.
    #[error("cannot plan for {arch}: {reason}")]
    CannotPlan {
        /// Such as `sm_90`.
        arch: String,
        /// The cause and the fix.
        reason: String,
    },
    /// CUPTI or the driver refused.
    #[error("{}", explain(.0))]
    Cupti(gable_cupti::Error),
}

impl From<gable_cupti::Error> for NvidiaError {
    fn from(error: gable_cupti::Error) -> Self {
        Self::Cupti(error)
    }
}

/// How to get the right to read counters here.
fn permission_advice() -> &'static str {
    if ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists()) {
        "start the container with `--cap-add SYS_ADMIN`, or on its host put `options nvidia \
         NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d/nvidia-profiling.conf and reboot"
    } else {
        "run gable as root, or put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in \
         /etc/modprobe.d/nvidia-profiling.conf and reboot"
    }
}

/// CUPTI's error as a cause and, where one is known, a fix.
pub(super) fn explain(error: &Error) -> String {
    match error.code {
        layout::CUPTI_ERROR_INSUFFICIENT_PRIVILEGES => {
            format!("this user may not read the GPU's counters; {}", permission_advice())
        }
        layout::CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => {
            "this virtual GPU may not be profiled; ask for `enable_profiling=1` on it".into()
        }
        layout::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => {
            "another profiler, such as torch.profiler or Nsight, holds CUPTI; turn it off".into()
        }
        layout::CUPTI_ERROR_HARDWARE_BUSY => format!(
            "{error}, as a GPU's counters serve one process at a time; pause other profilers and \
             monitors (`dcgmi profile --pause`)"
        ),
        _ => error.message.clone(),
    }
}
