//! `gable.json`: what a workload that gable recorded says about itself.

use std::path::{Path, PathBuf};
use std::{fs, io};

use gable_model::job::RankRecord;
use gable_model::{Device, Places, Warning};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::whole_file;

/// The file's name in a workload directory.
pub const FILE_NAME: &str = "gable.json";

/// The directory beside it that holds the raw recording of the run for times.
pub const TIMELINE_DIRECTORY: &str = "gable-timeline";

/// What the name of that directory begins with until the run has ended.
pub const UNDER_WAY: &str = "gable-raw-profile-";

/// The version that this gable writes, and the newest that it reads. New fields do not raise it.
pub const FORMAT_VERSION: u32 = 1;

/// Why a manifest could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    /// The file could not be reached.
    #[error("{}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    /// It is not a manifest.
    #[error("{} is damaged: {}; restore it, or profile again", .0.display(), .1)]
    Damaged(PathBuf, serde_json::Error),
    /// A later gable wrote it.
    #[error(
        "{} has format version {}, and this gable reads up to {FORMAT_VERSION}; upgrade gable",
        .0.display(), .1
    )]
    TooNew(PathBuf, u64),
}

/// How a workload was recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// [`FORMAT_VERSION`] at the time.
    pub format_version: u32,
    /// The version of gable.
    pub gable_version: String,
    /// What it ran on.
    pub device: Device,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Its place in a job of several ranks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<RankRecord>,
    /// Further facts, such as the driver's version, as names and text.
    #[serde(default)]
    pub details: Vec<(String, String)>,
    /// The blocks that were asked for; empty for all.
    #[serde(default)]
    pub blocks: Vec<String>,
    /// The runs of the program that finished. The first gives the times, and has counters only if
    /// they were multiplexed.
    pub passes: Vec<Pass>,
    /// Whether the run for times was kept, in [`TIMELINE_DIRECTORY`].
    #[serde(default)]
    pub has_timeline: bool,
    /// Its kernels' lines of source.
    #[serde(default, skip_serializing_if = "Places::is_empty")]
    pub places: Places,
    /// What went wrong.
    #[serde(default)]
    pub warnings: Vec<Warning>,
}

/// One run of the program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    /// What it counted.
    pub counters: Vec<String>,
    /// How long the program ran.
    pub seconds: f64,
}

impl Manifest {
    /// Reads the manifest of a workload directory; `None` if it has none.
    pub fn read(directory: &Path) -> Result<Option<Self>, ManifestError> {
        read(directory)
    }

    /// Writes it into a workload directory.
    pub fn write(&self, directory: &Path) -> Result<(), ManifestError> {
        write(self, directory)
    }
}

/// The part of a manifest that a rank has from its start, even if it never gets a workload.
#[derive(Serialize, Deserialize)]
pub struct RankNote {
    format_version: u32,
    /// `None` outside a job.
    pub job: Option<RankRecord>,
}

impl RankNote {
    /// Reads it from a directory's manifest; `None` if there is none.
    pub fn read(directory: &Path) -> Result<Option<Self>, ManifestError> {
        read(directory)
    }

    /// Writes a manifest that holds nothing else.
    pub fn write(record: &RankRecord, directory: &Path) -> Result<(), ManifestError> {
        write(&Self { format_version: FORMAT_VERSION, job: Some(record.clone()) }, directory)
    }
}

fn read<T: DeserializeOwned>(directory: &Path) -> Result<Option<T>, ManifestError> {
    let path = directory.join(FILE_NAME);
    match fs::read_to_string(&path) {
        Ok(text) => parse(&text, &path).map(Some),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(ManifestError::Io(path, error)),
    }
}

fn parse<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T, ManifestError> {
    #[derive(Deserialize)]
    struct Version {
        format_version: u64,
    }
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |error| ManifestError::Damaged(path.into(), error);
    // The version comes first, because a later format may have changed everything else.
    let Version { format_version } = serde_json::from_str(text).map_err(damaged)?;
    if format_version > FORMAT_VERSION.into() {
        return Err(ManifestError::TooNew(path.into(), format_version));
    }
    serde_json::from_str(text).map_err(damaged)
}

fn write(contents: &impl Serialize, directory: &Path) -> Result<(), ManifestError> {
    let path = directory.join(FILE_NAME);
    let text = serde_json::to_string_pretty(contents).map_err(io::Error::from);
    let written = text.and_then(|text| whole_file::write(&path, (text + "\n").as_bytes()));
    written.map_err(|error| ManifestError::Io(path, error))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TEXT: &str = r#"{"format_version": 1, "gable_version": "0.1.0", "added_later": true,
        "device": {"vendor": "nvidia", "arch": "sm_90", "model": "H100", "specs": {"wave_size": 32}},
        "command": ["./app", "a b"], "passes": [{"counters": [], "seconds": 0.5}]}"#;

    fn parse(text: &str) -> Result<Manifest, String> {
        super::parse(text, Path::new("w/gable.json")).map_err(|error| error.to_string())
    }

    #[test]
    fn what_is_written_is_read_back() {
        let directory = tempfile::tempdir().unwrap();
        assert_eq!(Manifest::read(directory.path()).unwrap(), None);
        let manifest = parse(TEXT).unwrap();
        assert_eq!(manifest.device.specs["wave_size"], 32.0);
        manifest.write(directory.path()).unwrap();
        assert_eq!(Manifest::read(directory.path()).unwrap(), Some(manifest));
    }

    #[test]
    fn an_earlier_manifest_stays_whole_until_it_is_replaced() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join(FILE_NAME), TEXT).unwrap();
        let earlier = fs::File::open(directory.path().join(FILE_NAME)).unwrap();
        parse(TEXT).unwrap().write(directory.path()).unwrap();
        assert_eq!(io::read_to_string(earlier).unwrap(), TEXT);
    }

    #[test]
    fn an_editor_may_add_a_byte_order_mark_and_carriage_returns() {
        assert_eq!(parse(&format!("\u{feff}{}", TEXT.replace('\n', "\r\n"))), parse(TEXT));
    }

    #[test]
    fn a_newer_version_is_refused_whatever_else_it_holds() {
        let message = parse(r#"{"format_version": 2, "device": 7}"#).unwrap_err();
        assert!(message.contains("version 2") && message.contains("upgrade"), "{message}");
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(64))]

        #[test]
        fn a_file_cut_short_is_called_damaged(length in 0..TEXT.len()) {
            prop_assert!(parse(&TEXT[..length]).unwrap_err().starts_with("w/gable.json is damaged"));
        }
    }
}
