//! The names that a compiler in the program gives its generated code, in `/tmp/perf-PID.map`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

/// Far more than a large JVM writes. Later names are not read.
const MAX_BYTES: u64 = 1 << 30;

pub struct PerfMap {
    path: PathBuf,
    /// An older file is that of another process with the same id.
    since: SystemTime,
    read_bytes: u64,
    /// By its start: the end and the name of each function.
    functions: BTreeMap<u64, (u64, String)>,
}

impl PerfMap {
    pub fn of(pid: u32, since: SystemTime) -> Self {
        let path = format!("/tmp/perf-{pid}.map").into();
        Self { path, since, read_bytes: 0, functions: BTreeMap::new() }
    }

    /// The function at an address, after reading what the program has added to the file.
    pub fn name(&mut self, address: u64) -> Option<&str> {
        // Most programs write no such file.
        let _ = self.read_more();
        let (_, (end, name)) = self.functions.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }

    fn read_more(&mut self) -> io::Result<()> {
        let facts = self.path.symlink_metadata()?;
        // Anyone can write to that directory.
        let is_ours = facts.is_file() && facts.uid() == rustix::process::getuid().as_raw();
        if !is_ours || facts.len() <= self.read_bytes || facts.modified()? < self.since {
            return Ok(());
        }
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.read_bytes))?;
        let mut lines = BufReader::new(file.take(MAX_BYTES.saturating_sub(self.read_bytes)));
        let mut line = Vec::new();
        while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            self.read_bytes += line.len() as u64;
            self.functions.extend(function(&String::from_utf8_lossy(&line)));
            line.clear();
        }
        Ok(())
    }
}

/// A line has the start and the size in hexadecimal, and then the name.
fn function(line: &str) -> Option<(u64, (u64, String))> {
    let mut words = line.trim().splitn(3, ' ');
    let mut number = || u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok();
    let start = number()?;
    let end = start.checked_add(number()?)?;
    Some((start, (end, words.next()?.into())))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_are_read_as_they_come_and_a_line_only_when_it_is_whole() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut map =
            PerfMap { path: file.path().into(), ..PerfMap::of(0, SystemTime::UNIX_EPOCH) };
        write!(file, "0x100 0x10 int add(int)\nnonsense\n200 8 py::sca").unwrap();
        assert_eq!(map.name(0x10f), Some("int add(int)"));
        assert_eq!([0x110, 0x200].map(|address| map.name(address).is_some()), [false; 2]);
        writeln!(file, "le").unwrap();
        assert_eq!(map.name(0x200), Some("py::scale"));
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn any_line_gives_a_function_that_ends_after_its_start_or_none(line in "[0-9a-fx]{0,17} [0-9a-f]{0,17}( .{0,9})?") {
            prop_assert!(function(&line).is_none_or(|(start, (end, name))| start <= end && !name.is_empty()));
        }
    }
}
