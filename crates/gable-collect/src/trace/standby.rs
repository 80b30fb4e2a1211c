//! A recording for a process that is running, and has yet to load the runtime.

use std::ffi::OsString;
use std::path::Path;

use gable_wire::RECORDING_VARIABLE;
use gable_wire::standby::CUPTI_SETTING;

use super::error::RecordError;
use super::run;
use super::settings::Settings;
use crate::launch::Program;
use crate::runtime::Runtime;
use crate::session::{Cuda, RawDirectory, Session, SessionError};

/// What a process needs in order to load the runtime by itself.
pub struct Standby {
    /// The library.
    pub runtime: Runtime,
    /// The variable that it reads as it is loaded, and its value.
    pub variable: (&'static str, OsString),
    /// Whether this machine has a CUDA driver.
    pub has_cuda: bool,
}

impl Standby {
    /// Makes a recording on standby in an empty directory that only its owner can enter.
    pub fn prepare(
        directory: &Path,
        program: &Program,
        settings: &Settings,
    ) -> Result<Self, RecordError> {
        let mut hooks = run::hooks(settings);
        if let Cuda::Followed(Some(cupti)) = run::cuda(program) {
            hooks.more.push((CUPTI_SETTING, cupti.to_string_lossy().into_owned()));
        }
        let session = Session::new(RawDirectory::lasting(directory), hooks)?;
        session.recording().set_suspended(true);
        Ok(Self {
            runtime: Runtime::unpack().map_err(SessionError::Unpack)?,
            variable: (RECORDING_VARIABLE, session.recording().directory().into()),
            has_cuda: gable_cupti::driver::Driver::open().is_ok(),
        })
    }
}
