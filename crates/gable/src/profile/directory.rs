//! Where a profile is saved.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gable_collect::trace::Keys;
use gable_model::Device;
use gable_model::timeline::Identity;

/// The directory of a profile. Each rank of a job gets one of its own.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    /// The directory, which may hold keys such as `%rank%`, `%hostname%` and `%gpumodel%`. Without
    /// one it is `workloads/NAME`.
    pub directory: Option<PathBuf>,
    /// That `NAME`, if not the program's.
    pub name: Option<String>,
    /// Whether `workloads/NAME` has a directory in it that is named after the device.
    pub by_device: bool,
    /// What the device is called there, and by `%gpumodel%`.
    pub device_naming: DeviceNaming,
}

/// What a device is called in a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceNaming {
    /// `MI210`
    #[default]
    Model,
    /// `mi200`, or the model where the series has no name.
    Series,
}

impl DeviceNaming {
    fn of(self, device: &Device) -> String {
        match (self, device.arch.as_str()) {
            (Self::Series, "gfx908") => "mi100".into(),
            (Self::Series, "gfx90a") => "mi200".into(),
            _ => device.model.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
        }
    }
}

impl Destination {
    /// This directory.
    pub fn at(directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..Self::default() }
    }

    /// `device` is the one that the program is likely to use. `None` if nothing names a directory.
    pub(super) fn of_rank(
        &self,
        command: &[OsString],
        device: Option<&Device>,
        rank: Option<u32>,
    ) -> Option<PathBuf> {
        let model = device.map(|device| self.device_naming.of(device));
        let number = rank.map(|rank| rank.to_string());
        let Some(template) = &self.directory else {
            let program = || Path::new(command.first()?).file_name().map(OsString::from);
            let name = self.name.clone().map(OsString::from).or_else(program)?;
            let mut directory = Path::new("workloads").join(name);
            directory.extend(number.or(model.filter(|_| self.by_device)));
            return Some(directory);
        };
        let template = match (template.to_str(), model) {
            (Some(text), Some(model)) => text.replace("%gpumodel%", &model).into(),
            _ => template.clone(),
        };
        let keys = Keys::new(command);
        let expand = |rank| {
            keys.expand(
                &template,
                &Identity { pid: std::process::id(), rank, ..Identity::default() },
            )
        };
        let mut directory = expand(rank);
        // Ranks never share a directory.
        directory.extend(number.filter(|_| expand(Some(0)) == expand(Some(1))));
        Some(directory)
    }
}
