//! The directory that holds a raw recording, and the state that all its processes share.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::clock::{MIN_READING_GAP_NS, counter_is_reliable, read_counter, simultaneous_reading};
use crate::layout::EXTENSION;
use crate::system::{Mapping, check_size_limit};
use crate::{Clock, Field, Ticks, VERSION, now_ns};

/// The environment variable that names the recording. Without it the runtime does nothing.
pub const RECORDING_VARIABLE: &str = "GABLE_RECORDING";

const CONTROL_FILE: &str = "recording.gable";
const CLOCK_FILE: &str = "clock";
const MAGIC: [u8; 8] = *b"GABLEREC";

// The control file: magic, version, whether ticks are the processor's, these counters, and then
// the settings, as keys and values that each end with a zero byte.
const USES_COUNTER: usize = 12;
const LOST: usize = 16;
const FAILURE: usize = 24;
const LAST_READING_NS: usize = 32;
const SUSPENDED: usize = 40;
const ENDING: usize = 48;
const SLOTS_IN_USE: usize = 56;
const SETTINGS: usize = 64;

const READING_INTERVAL_NS: u64 = 250_000_000;
const EFBIG: i32 = 27;

/// A raw recording: the launcher creates it, each process joins it, and anyone may read it.
pub struct Recording {
    directory: PathBuf,
    /// The control file when it was opened.
    control: Vec<u8>,
    /// The control file as it is now, unless this is only a reader.
    shared: Option<Mapping>,
    uses_counter: bool,
}

impl Recording {
    /// Starts a recording in a directory that holds none. The runtime and the reader both see
    /// the `settings`.
    pub fn create(directory: &Path, settings: &[(&str, &str)]) -> io::Result<Self> {
        let mut control = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        control.push(counter_is_reliable().into());
        control.resize(SETTINGS, 0);
        for (key, value) in settings {
            write!(control, "{key}\0{value}\0")?;
        }
        fs::create_dir_all(directory)?;
        File::create_new(directory.join(CONTROL_FILE))?.write_all(&control)?;
        // Two readings give a rate even if every process is killed at once.
        let recording = Self::join(directory)?;
        recording.compare_clocks()?;
        std::thread::sleep(Duration::from_nanos(2 * MIN_READING_GAP_NS));
        recording.compare_clocks()?;
        Ok(recording)
    }

    /// Opens a recording in order to add to it.
    pub fn join(directory: &Path) -> io::Result<Self> {
        let recording = Self::open(&std::path::absolute(directory)?)?;
        let file = File::options().read(true).write(true).open(directory.join(CONTROL_FILE))?;
        Ok(Self { shared: Some(Mapping::new(&file, SETTINGS)?), ..recording })
    }

    /// Opens a recording in order to read it. One of a later version is [`ErrorKind::Unsupported`].
    pub fn open(directory: &Path) -> io::Result<Self> {
        let control = fs::read(directory.join(CONTROL_FILE))?;
        check_signature(&mut &control[..], MAGIC)?;
        if control.len() < SETTINGS {
            return Err(invalid("the file is cut short"));
        }
        let uses_counter = control[USES_COUNTER] != 0;
        Ok(Self { directory: directory.to_owned(), control, shared: None, uses_counter })
    }

    /// Whether `directory` holds a raw recording.
    pub fn is_at(directory: &Path) -> bool {
        directory.join(CONTROL_FILE).is_file()
    }

    /// Removes a directory, so that what a kill leaves of it is no longer taken for a recording.
    pub fn remove(directory: &Path) -> io::Result<()> {
        // ROCm's tool leaves none.
        let _ = fs::remove_file(directory.join(CONTROL_FILE));
        fs::remove_dir_all(directory)
    }

    /// Where it is.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// One of the settings it was created with.
    pub fn setting(&self, key: &str) -> Option<&str> {
        let mut words = std::str::from_utf8(&self.control[SETTINGS..]).ok()?.split('\0');
        let mut pairs = std::iter::from_fn(|| words.next().zip(words.next()));
        pairs.find_map(|(found, value)| (found == key).then_some(value))
    }

    /// The files of its streams, in a fixed order.
    pub fn stream_paths(&self) -> io::Result<Vec<PathBuf>> {
        let entries = fs::read_dir(&self.directory)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        paths.sort();
        Ok(paths)
    }

    /// The time, as cheaply as this machine can tell it. [`Self::clock`] translates it.
    #[inline]
    pub fn ticks(&self) -> Ticks {
        Ticks(if self.uses_counter { read_counter() } else { now_ns() })
    }

    /// Saves a simultaneous reading of ticks and nanoseconds, which makes [`Self::clock`] exact
    /// around this moment.
    pub fn compare_clocks(&self) -> io::Result<()> {
        // Probes use the counter whatever the kernel thinks of it: nothing else is cheap enough.
        if cfg!(target_arch = "x86_64") {
            let mut file =
                File::options().append(true).create(true).open(self.directory.join(CLOCK_FILE))?;
            let reading = simultaneous_reading().map(u64::to_le_bytes);
            check_size_limit(file.metadata()?.len() + size_of_val(&reading) as u64)?;
            file.write_all(reading.as_flattened())?;
        }
        Ok(())
    }

    /// [`Self::compare_clocks`], unless some process has done it lately.
    pub fn compare_clocks_if_due(&self, now_ns: u64) {
        if now_ns.abs_diff(self.counter(LAST_READING_NS)) > READING_INTERVAL_NS {
            self.store(LAST_READING_NS, now_ns);
            // Without this reading, times follow from the earlier ones.
            let _ = self.compare_clocks();
        }
    }

    /// The translation of its ticks to nanoseconds.
    pub fn clock(&self) -> io::Result<Clock> {
        if self.uses_counter { self.counter_clock() } else { Ok(Clock::identity()) }
    }

    /// The translation of the processor's counter to nanoseconds.
    pub fn counter_clock(&self) -> io::Result<Clock> {
        let mut bytes = &fs::read(self.directory.join(CLOCK_FILE))?[..];
        let readings = std::iter::from_fn(|| Field::decode(&mut bytes)).collect();
        Clock::new(readings).ok_or_else(|| invalid("its clock file is cut short"))
    }

    /// Counts records that had no stream to go to.
    pub fn count_lost(&self, records: u64) {
        if let Some(shared) = &self.shared {
            shared.counter(LOST).fetch_add(records, Relaxed);
        }
    }

    /// How many records had no stream to go to. Each stream counts its own losses besides.
    pub fn lost(&self) -> u64 {
        self.counter(LOST)
    }

    /// Keeps the reason why a stream could not be written.
    pub fn note_failure(&self, error: &io::Error) {
        self.store(FAILURE, error.raw_os_error().unwrap_or(EFBIG) as u64);
    }

    /// Why a stream last could not be written.
    pub fn failure(&self) -> Option<io::Error> {
        let code = self.counter(FAILURE) as i32;
        (code != 0).then(|| io::Error::from_raw_os_error(code))
    }

    /// Keeps the id of the program that the launcher started, and how that ended.
    pub fn note_ending(&self, pid: u32, status: ExitStatus) {
        self.store(ENDING, u64::from(pid) << 32 | u64::from(status.into_raw() as u32));
    }

    /// What [`Self::note_ending`] kept, unless the launcher is still waiting or was killed.
    pub fn ending(&self) -> Option<(u32, ExitStatus)> {
        let word = self.counter(ENDING);
        (word != 0).then(|| ((word >> 32) as u32, ExitStatus::from_raw(word as i32)))
    }

    /// Tells every process how many of its [counters](crate::records::counting) probes may add to.
    pub fn set_slots_in_use(&self, slots: u32) {
        self.store(SLOTS_IN_USE, slots.into());
    }

    /// What [`Self::set_slots_in_use`] last said.
    pub fn slots_in_use(&self) -> u32 {
        self.counter(SLOTS_IN_USE) as u32
    }

    /// Tells every process to stop recording events, or to go on.
    pub fn set_suspended(&self, suspended: bool) {
        self.store(SUSPENDED, suspended.into());
    }

    /// Whether the launcher has told every process to stop recording events.
    #[inline]
    pub fn is_suspended(&self) -> bool {
        self.counter(SUSPENDED) != 0
    }

    /// The word that [`Self::is_suspended`] reads, unless this is only a reader.
    pub fn suspension(&self) -> Option<&AtomicU64> {
        Some(self.shared.as_ref()?.counter(SUSPENDED))
    }

    #[inline]
    fn counter(&self, offset: usize) -> u64 {
        match &self.shared {
            Some(shared) => shared.counter(offset).load(Relaxed),
            None => u64::decode(&mut &self.control[offset..]).unwrap_or_default(),
        }
    }

    fn store(&self, offset: usize, value: u64) {
        if let Some(shared) = &self.shared {
            shared.counter(offset).store(value, Relaxed);
        }
    }
}

/// Reads the magic and the version that begin a file.
pub(crate) fn check_signature(bytes: &mut &[u8], magic: [u8; 8]) -> io::Result<()> {
    match (Field::decode(bytes) == Some(magic), u32::decode(bytes)) {
        (true, Some(VERSION)) => Ok(()),
        (true, Some(version @ VERSION..)) => Err(io::Error::new(
            ErrorKind::Unsupported,
            format!(
                "it is a raw recording of version {version}, and this gable reads up to {VERSION}; \
             upgrade gable"
            ),
        )),
        _ => Err(invalid("it is not part of a gable recording")),
    }
}

pub(crate) fn invalid(reason: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason)
}
