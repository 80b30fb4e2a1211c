//! The names of probes, and their numbers in a recording.
//!
//! The first process to load a patch appends its table to one file. A probe's number is its place
//! in that file, so it is the same in every process, forked or not.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{DIRECTORY, Kind, MAGIC, TABLE};
use crate::recording::invalid;
use crate::system::check_size_limit;
use crate::{Field, record};

record! {
    /// A function or a loop.
    Name = 0xff11 {
        /// Which of the two.
        is_loop: bool,
        /// In UTF-8.
        text: Vec<u8>,
    }

    /// What a patch of probes says about itself.
    Table = 0xff12 {
        /// Differs between tables that differ.
        hash: u64,
        /// By the number of the probe in the patch.
        names: Vec<Name>,
        /// `KEY=VALUE`: defaults for the environment of a rewritten program.
        environment: Vec<Vec<u8>>,
    }
}

impl Table {
    /// The data of a patch, with no handler yet.
    pub fn to_data(&self) -> Vec<u8> {
        let mut data = MAGIC.to_vec();
        data.resize(TABLE + self.size(), 0);
        self.encode(&mut &mut data[TABLE..]);
        data
    }

    /// The bytes of the table in a patch's data, if the patch is one of probes.
    pub fn bytes_in(data: &[u8]) -> Option<&[u8]> {
        data.get(TABLE..).filter(|_| data.starts_with(&MAGIC))
    }
}

/// The names of a recording's probes.
#[derive(Default)]
pub struct Names(Vec<Name>);

fn path(recording: &Path) -> PathBuf {
    recording.join(DIRECTORY).join("names")
}

/// The hash of an encoded table, and how many names it has.
fn heading(mut table: &[u8]) -> Option<(u64, u32)> {
    u64::decode(&mut table).zip(u32::decode(&mut table))
}

impl Names {
    /// Adds an encoded table unless it is there, and gives the number of its first probe.
    pub fn register(recording: &Path, table: &[u8]) -> io::Result<u32> {
        let (hash, count) = heading(table).ok_or_else(|| invalid("its probes are damaged"))?;
        fs::create_dir_all(recording.join(DIRECTORY))?;
        let mut file =
            File::options().read(true).append(true).create(true).open(path(recording))?;
        if find(&file, hash).is_none() {
            let entry = [&(table.len() as u64).to_le_bytes(), table].concat();
            check_size_limit(file.metadata()?.len() + entry.len() as u64)?;
            file.write_all(&entry)?;
        }
        let first =
            find(&file, hash).filter(|first| first.saturating_add(count) < Kind::MOST_PROBES);
        first.ok_or_else(|| invalid("the recording has no room for the names of its probes"))
    }

    /// Those that can be read.
    pub fn read(recording: &Path) -> Self {
        let bytes = fs::read(path(recording)).unwrap_or_default();
        let mut names = Vec::new();
        let mut rest = &bytes[..];
        while let Some((_, table)) = u64::decode(&mut rest).zip(Table::decode(&mut rest)) {
            names.extend(table.names);
        }
        Self(names)
    }

    /// The probe of this number.
    pub fn get(&self, probe: u32) -> Option<&Name> {
        self.0.get((probe as usize).wrapping_sub(1))
    }
}

fn find(file: &File, hash: u64) -> Option<u32> {
    let mut offset = 0u64;
    let mut first = 1u32;
    let mut start = [0; 20];
    loop {
        file.read_exact_at(&mut start, offset).ok()?;
        let mut fields = &start[..];
        let (length, (found, count)) = u64::decode(&mut fields).zip(heading(fields))?;
        if found == hash {
            return Some(first);
        }
        offset = offset.checked_add(length)?.checked_add(8)?;
        first = first.checked_add(count)?;
    }
}
