//! What `/proc` and `/sys` say about processes and threads. Any of them may end at any moment, so
//! most answers are optional.

use std::fs;
use std::io::{self, Read};

use gable_binary::Registers;

/// A file of a few hundred bytes, in one read: these are read thousands of times a second.
fn short_text(path: &str) -> io::Result<String> {
    let mut bytes = [0; 1024];
    let length = fs::File::open(path)?.read(&mut bytes)?;
    Ok(String::from_utf8_lossy(bytes[..length].trim_ascii_end()).into_owned())
}

fn numbered_entries(directory: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn online_processors() -> io::Result<Vec<usize>> {
    let totals = fs::read_to_string("/proc/stat")?;
    // Containers may renumber the processors in /proc/stat, or have no /sys.
    let listed = short_text("/sys/devices/system/cpu/online").unwrap_or_else(|_| {
        let names = totals.lines().filter_map(|line| line.split(' ').next()?.strip_prefix("cpu"));
        names.collect::<Vec<_>>().join(",")
    });
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    Ok(listed.split(',').filter_map(range).flatten().collect())
}

pub fn processes() -> Vec<u32> {
    numbered_entries("/proc")
}

/// A process, and all that are below it now.
pub fn descendants(root: u32) -> Vec<u32> {
    let with_parent = |pid| Some((pid, Status::of(pid)?.parent_pid));
    let mut others = Vec::from_iter(processes().into_iter().filter_map(with_parent));
    let mut found = vec![root];
    while let Some(at) = others.iter().position(|(_, parent)| found.contains(parent)) {
        found.push(others.swap_remove(at).0);
    }
    found
}

pub fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

/// Changes whenever a process or a thread starts.
pub fn newest_id() -> Option<u32> {
    short_text("/proc/loadavg").ok()?.rsplit(' ').next()?.parse().ok()
}

/// What the kernel told its program as that began. It holds addresses, so unlike the program's path it
/// changes even with an `exec` of the same file.
pub fn auxiliary_vector(pid: u32) -> Option<Vec<u8>> {
    // In the midst of an `exec` it is still blank.
    fs::read(format!("/proc/{pid}/auxv")).ok().filter(|bytes| bytes.iter().any(|&byte| byte != 0))
}

/// The program and its arguments.
pub fn command(pid: u32) -> Option<Vec<Vec<u8>>> {
    // The first thread may have ended, and then has none.
    let of_thread = |tid| fs::read(format!("/proc/{pid}/task/{tid}/cmdline")).ok();
    let text = threads(pid).into_iter().filter_map(of_thread).find(|text| !text.is_empty())?;
    Some(text.strip_suffix(b"\0")?.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect())
}

pub fn maps(pid: u32, tid: u32) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok().filter(|maps| !maps.is_empty())
}

pub fn thread_name(pid: u32, tid: u32) -> Option<String> {
    short_text(&format!("/proc/{pid}/task/{tid}/comm")).ok()
}

/// Some fields of `/proc/PID/stat`.
#[derive(Debug, PartialEq)]
pub struct Status {
    pub parent_pid: u32,
    pub user_ticks: u64,
    pub system_ticks: u64,
    /// In ticks since the machine started.
    pub birth: u64,
    pub virtual_bytes: u64,
    pub resident_pages: u64,
}

impl Status {
    pub fn of(pid: u32) -> Option<Self> {
        Self::parse(&short_text(&format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(text: &str) -> Option<Self> {
        // The name, which is the second field, may hold spaces and brackets.
        let fields: Vec<_> = text.rsplit_once(')')?.1.split_ascii_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            parent_pid: field(4)? as u32,
            user_ticks: field(14)?,
            system_ticks: field(15)?,
            birth: field(22)?,
            virtual_bytes: field(23)?,
            resident_pages: field(24)?,
        })
    }
}

/// The scheduler's totals for a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Schedule {
    pub running_ns: u64,
    /// Ready to run, with no processor free.
    pub queued_ns: u64,
    /// How often it has been put on a processor.
    pub turns: u64,
}

impl Schedule {
    /// `None` also on kernels that do not keep the totals.
    pub fn of(pid: u32, tid: u32) -> Option<Self> {
        let text = short_text(&format!("/proc/{pid}/task/{tid}/schedstat")).ok()?;
        let mut numbers = text.split(' ').map(|number| number.parse().ok());
        let running_ns = numbers.next()??;
        let queued_ns = numbers.next()??;
        let turns = numbers.next()??;
        (turns > 0).then_some(Self { running_ns, queued_ns, turns })
    }
}

/// Where a thread sleeps, which the kernel tells without waking it; `None` if it is running.
pub fn sleeping_at(pid: u32, tid: u32) -> io::Result<Option<Registers>> {
    let text = short_text(&format!("/proc/{pid}/task/{tid}/syscall"))?;
    let mut words = text.rsplit(' ').map(|at| u64::from_str_radix(at.strip_prefix("0x")?, 16).ok());
    match words.next().flatten().zip(words.next().flatten()) {
        // It has ended, and its process has not.
        Some((0, _)) => Err(io::ErrorKind::NotFound.into()),
        found => Ok(found.map(|(instruction, stack)| Registers::new(instruction, stack))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_is_read_past_a_name_with_brackets() {
        let fields: Vec<_> = (4..=52).map(|number| number.to_string()).collect();
        let expected = Status {
            parent_pid: 4,
            user_ticks: 14,
            system_ticks: 15,
            birth: 22,
            virtual_bytes: 23,
            resident_pages: 24,
        };
        assert_eq!(Status::parse(&format!("1 (a) b) S {}", fields.join(" "))), Some(expected));
    }
}
