//! What a recording knows of its kernels' instructions and lines: gable's `lines.json`, or the PC
//! samples of rocprofv3.

mod amd;
mod amd_files;
mod sources;

use std::path::Path;
use std::{fs, io};

use gable_model::ScanError;
use gable_model::code::SampledCode;
use serde::{Deserialize, Serialize};

pub use amd::from_rocprofv3;
pub use sources::keep_sources;

use crate::whole_file;
use crate::workload::{OpenOptions, rank_directories};

/// The file's name in a profile.
pub const FILE_NAME: &str = "lines.json";
const FORMAT_VERSION: u64 = 1;
/// Ranks run the same code, so a few have all of it.
const RANKS_READ: usize = 4;

#[derive(Serialize, Deserialize)]
struct File<C> {
    format_version: u64,
    code: C,
}

/// Writes it into a profile.
pub fn write(code: &SampledCode, directory: &Path) -> io::Result<()> {
    let text = serde_json::to_vec(&File { format_version: FORMAT_VERSION, code })?;
    whole_file::write(&directory.join(FILE_NAME), &text)
}

/// That of a profile, a job, or the files of rocprofv3. Each kernel's is of the first process that
/// has any.
pub(crate) fn read(path: &Path, options: &OpenOptions) -> Result<SampledCode, ScanError> {
    let mut ranks = rank_directories(path);
    ranks.retain(|rank| options.takes_rank(Some(rank.record.rank)));
    let mut parts = Vec::from_iter(ranks.into_iter().take(RANKS_READ).map(|rank| rank.path));
    parts.extend(parts.is_empty().then(|| path.to_owned()));
    let mut code = SampledCode::default();
    for part in parts {
        let own = part.join(FILE_NAME);
        if own.is_file() {
            code.extend(read_own(&own)?);
        } else {
            for file in amd_files::find(&part).iter().take(RANKS_READ) {
                code.extend(from_rocprofv3(file, true)?);
            }
        }
    }
    Ok(code)
}

fn read_own(path: &Path) -> Result<SampledCode, String> {
    let text = fs::read_to_string(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    parse(text.trim_start_matches('\u{feff}')).map_err(|why| format!("{} {why}", path.display()))
}

fn parse(text: &str) -> Result<SampledCode, String> {
    let newer = |version| {
        format!(
            "has format version {version}, and this gable reads up to {FORMAT_VERSION}; upgrade gable"
        )
    };
    match serde_json::from_str::<File<SampledCode>>(text) {
        Ok(File { format_version: ..=FORMAT_VERSION, code }) => Ok(code),
        Ok(File { format_version, .. }) => Err(newer(format_version)),
        Err(cause) => match serde_json::from_str::<File<serde::de::IgnoredAny>>(text) {
            Ok(file) if file.format_version > FORMAT_VERSION => Err(newer(file.format_version)),
            _ => Err(format!("is damaged: {cause}; restore it, or profile again")),
        },
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TEXT: &str = r#"{"format_version": 1, "code": {"kernels": {"k": [{
        "sources": [[{"file": "k.cu", "line": 3, "function": null}]],
        "instructions": [{"offset": 16, "source": 0, "stalls": [["wait", 5, null]]}]}]},
        "files": {"k.cu": "changed"}}}"#;

    #[test]
    fn what_is_written_is_read_back_and_a_newer_version_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let code = parse(TEXT).unwrap();
        assert_eq!(code.kernels["k"][0].instructions[0].stalls[0].1, 5);
        write(&code, directory.path()).unwrap();
        assert_eq!(read(directory.path(), &OpenOptions::default()).unwrap(), code);
        assert!(parse(r#"{"format_version": 2, "code": 7}"#).unwrap_err().contains("upgrade"));
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(64))]

        #[test]
        fn a_file_cut_short_is_called_damaged(length in 0..TEXT.len()) {
            prop_assert!(parse(&TEXT[..length]).unwrap_err().starts_with("is damaged"));
        }
    }
}
