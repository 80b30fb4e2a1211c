//! What is written to a stream comes back, and damage is reported.

use std::io;
use std::path::Path;

use gable_wire::{
    ProcessImage, Record, Recording, StreamReader, StreamWriter, StringId, now_ns, record,
};
use proptest::collection::vec;
use proptest::prelude::*;

record! {
    /// Has a field of each sort.
    Probe = 1000 {
        /// A string.
        name: StringId,
        /// An array.
        shape: [u32; 3],
        /// A list.
        values: Vec<f64>,
    }
}

const IMAGE: ProcessImage = ProcessImage { start_ns: 5, pid: 7 };

/// A name, and how many values go with it.
type Entry = (String, usize);

fn probe(name: StringId, values: usize) -> Probe {
    Probe { name, shape: [1, 2, 3], values: (0..values).map(|value| value as f64).collect() }
}

/// Writes one stream and abandons its writer, as a killed process does.
fn write(directory: &Path, entries: &[Entry]) -> std::path::PathBuf {
    let recording = Recording::create(directory, &[]).unwrap();
    let mut stream = StreamWriter::create(&recording, IMAGE, 0).unwrap();
    for (name, values) in entries {
        stream.bound_strings();
        let name = stream.intern(name.as_bytes());
        stream.write(&probe(name, *values));
    }
    std::mem::forget(stream);
    recording.stream_paths().unwrap().remove(0)
}

fn read(path: &Path, each: &mut impl FnMut(&str, Probe)) -> io::Result<()> {
    let mut reader = StreamReader::open(path)?;
    while let Some(frame) = reader.next_frame()? {
        if frame.kind == Probe::KIND {
            let record: Probe = frame.decode()?;
            each(frame.string(record.name)?, record);
        }
    }
    Ok(())
}

fn read_entries(path: &Path) -> (Vec<Entry>, io::Result<()>) {
    let mut entries = Vec::new();
    let result = read(path, &mut |name, record| {
        assert_eq!(record, probe(record.name, record.values.len()));
        entries.push((name.to_owned(), record.values.len()));
    });
    (entries, result)
}

fn entries() -> impl Strategy<Value = Vec<Entry>> {
    vec(
        (
            "[ab\n\"é]{0,12}",
            prop_oneof![8 => 0..900usize, 1 => 8_180..8_200usize, 1 => Just(20_000)],
        ),
        1..30,
    )
}

proptest! {
    #![proptest_config(gable_testkit::seeded(24))]

    #[test]
    fn records_of_any_size_come_back(entries in entries()) {
        let directory = tempfile::tempdir().unwrap();
        let (found, result) = read_entries(&write(directory.path(), &entries));
        result.unwrap();
        prop_assert_eq!(found, entries);
    }

    #[test]
    fn cut_stream_gives_its_start_and_an_error(entries in entries(), kept in 0.0..1.0) {
        let directory = tempfile::tempdir().unwrap();
        let path = write(directory.path(), &entries);
        let file = std::fs::File::options().write(true).open(&path).unwrap();
        file.set_len((file.metadata().unwrap().len() as f64 * kept) as u64).unwrap();
        let (found, result) = read_entries(&path);
        prop_assert!(entries.starts_with(&found));
        prop_assert_eq!(result.is_ok(), found == entries);
    }

    #[test]
    fn damaged_stream_yields_no_more_than_was_written(damage in vec((0..400usize, any::<u8>()), 1..6)) {
        let directory = tempfile::tempdir().unwrap();
        let path = write(directory.path(), &vec![("name".to_owned(), 2); 8]);
        let mut bytes = std::fs::read(&path).unwrap();
        damage.iter().for_each(|&(offset, byte)| bytes[offset] = byte);
        std::fs::write(&path, bytes).unwrap();
        let mut count = 0;
        let _ = read(&path, &mut |_, _| count += 1);
        prop_assert!(count <= 8);
    }
}

#[test]
fn names_stay_right_when_the_string_table_starts_again() {
    let entries: Vec<Entry> = (0..50_000).map(|n| (format!("step {}", n % 20_000), 0)).collect();
    let directory = tempfile::tempdir().unwrap();
    assert!(read_entries(&write(directory.path(), &entries)).0 == entries);
}

#[test]
fn stream_that_cannot_grow_counts_what_it_drops() {
    let directory = tempfile::tempdir().unwrap();
    let recording = Recording::create(directory.path(), &[]).unwrap();
    let mut stream = StreamWriter::create(&recording, IMAGE, 0).unwrap();
    let moved = directory.path().join("moved");
    std::fs::rename(&recording.stream_paths().unwrap()[0], &moved).unwrap();
    let name = stream.intern(b"name");
    (0..10_000).for_each(|_| stream.write(&probe(name, 1)));

    let kept = read_entries(&moved).0.len();
    let lost = StreamReader::open(&moved).unwrap().lost();
    assert!(kept > 0 && lost > 0);
    assert_eq!(kept as u64 + lost, 10_000);
    assert_eq!(recording.failure().unwrap().kind(), io::ErrorKind::NotFound);
}

#[test]
fn ticks_translate_to_the_boot_clock() {
    let directory = tempfile::tempdir().unwrap();
    let recording = Recording::create(directory.path(), &[("a", "b"), ("b", "c")]).unwrap();
    let before = now_ns();
    let ticks = recording.ticks();
    let after = now_ns();
    std::thread::sleep(std::time::Duration::from_millis(2));
    recording.compare_clocks().unwrap();

    let reopened = Recording::open(directory.path()).unwrap();
    assert!((before - 5_000..after + 5_000).contains(&reopened.clock().unwrap().ns(ticks)));
    assert_eq!([reopened.setting("b"), reopened.setting("c")], [Some("c"), None]);
}

#[test]
fn another_version_is_refused_by_number() {
    let directory = tempfile::tempdir().unwrap();
    let path = write(directory.path(), &[]);
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[8] = 99;
    std::fs::write(&path, bytes).unwrap();
    assert!(read_entries(&path).1.unwrap_err().to_string().contains("version 99"));
}
