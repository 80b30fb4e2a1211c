//! What tells one profile from another, so that only the same one is resumed.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::SystemTime;

use gable_formats::manifest::{self, Manifest};
use gable_formats::workload::JoinType;
use gable_model::Device;
use serde::{Deserialize, Serialize};

use super::request::{Feature, Multiplexing, Request};
use super::selection::Selection;
use crate::launch::Program;

/// The detail of a manifest that holds [`Identity::launches`], unless that is empty.
const LAUNCHES_DETAIL: &str = "launches";

pub(crate) fn modified(program: &Path) -> Option<SystemTime> {
    program.metadata().and_then(|about| about.modified()).ok()
}

/// What a profile was asked for, as far as that is known before its first run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub gable_version: String,
    pub command: Vec<String>,
    pub blocks: Vec<String>,
    /// The flags that choose and pair launches.
    pub launches: String,
}

impl Identity {
    pub(crate) fn new(program: &Program, request: &Request) -> Self {
        Self {
            gable_version: env!("CARGO_PKG_VERSION").into(),
            command: program.words().iter().map(|word| word.to_string_lossy().into()).collect(),
            blocks: request.blocks.clone(),
            launches: launch_flags(request),
        }
    }

    /// The manifest of the workload in `directory` if it is of this profile, or else why it is not.
    pub(crate) fn recognise(&self, directory: &Path) -> Result<Manifest, String> {
        let manifest = Manifest::read(directory).map_err(|error| error.to_string())?;
        let manifest = manifest.ok_or("it holds no profile that gable began")?;
        let Manifest { gable_version, command, blocks, details, .. } = manifest.clone();
        let launches = details.into_iter().find(|(name, _)| name == LAUNCHES_DETAIL);
        let launches = launches.map(|(_, flags)| flags).unwrap_or_default();
        let found = Self { gable_version, command, blocks, launches };
        found.difference(self).map_or(Ok(manifest), Err)
    }

    /// What a manifest's details say of its launches.
    pub(crate) fn launches_detail(&self) -> Option<(String, String)> {
        (!self.launches.is_empty()).then(|| (LAUNCHES_DETAIL.into(), self.launches.clone()))
    }

    /// The manifest of this profile before its first pass.
    pub(crate) fn manifest(self, device: &Device, mut details: Vec<(String, String)>) -> Manifest {
        details.extend(self.launches_detail());
        let Self { gable_version, command, blocks, .. } = self;
        Manifest {
            format_version: manifest::FORMAT_VERSION,
            gable_version,
            device: device.clone(),
            command,
            job: None,
            details,
            blocks,
            has_timeline: false,
            places: Default::default(),
            passes: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// How `self`, which is that of a saved profile, is not what is `asked` now.
    pub(crate) fn difference(&self, asked: &Self) -> Option<String> {
        let or =
            |text: &str, nothing: &str| if text.is_empty() { nothing } else { text }.to_owned();
        if self.command != asked.command {
            Some(format!("it is of another command, {:?}", self.command))
        } else if self.launches != asked.launches {
            Some(format!("it has other launches, {}", or(&self.launches, "all of them")))
        } else if self.blocks != asked.blocks {
            Some(format!("it has another plan, for {}", or(&self.blocks.join(" "), "all blocks")))
        } else if self.gable_version != asked.gable_version {
            Some(format!("gable {:?} began it", self.gable_version))
        } else {
            None
        }
    }
}

/// How gable's own flags would ask for the request's launches. Empty for the default.
fn launch_flags(request: &Request) -> String {
    let Selection { filter, marker, top } = &request.selection;
    let mut words = Vec::new();
    let mut add = |feature: Feature, values: Vec<String>| {
        words.extend(
            (!values.is_empty()).then(|| [feature.flag().into(), values.join(" ")].join(" ")),
        );
    };
    let patterns = filter.kernels.iter().map(|pattern| format!("{:?}", pattern.to_string()));
    add(Feature::Kernels, BTreeSet::from_iter(patterns).into_iter().collect());
    let without_end =
        |it: &RangeInclusive<u64>| format!("{}:{}", it.start(), it.end().saturating_add(1));
    add(Feature::Dispatches, filter.dispatches.0.iter().map(without_end).collect());
    let with_end = |it: &RangeInclusive<u64>| format!("{}-{}", it.start(), it.end());
    add(Feature::Iterations, filter.iterations.0.iter().map(with_end).collect());
    add(Feature::Marker, marker.iter().map(|name| format!("{name:?}")).collect());
    add(Feature::Gpu, request.selection.gpu().iter().map(u32::to_string).collect());
    let top = top.iter().map(|top| match top.launches {
        Some(launches) => format!("{} --top-launches {launches}", top.kernels),
        None => top.kernels.to_string(),
    });
    add(Feature::Top, top.collect());
    let by_kernel = request.multiplexing.filter(|&policy| policy == Multiplexing::Kernel);
    add(Feature::Multiplexing, Vec::from_iter(by_kernel.map(|_| "kernel".into())));
    words.extend((request.join == JoinType::Kernel).then(|| Feature::JoinByKernel.flag().into()));
    words.join(" ")
}
