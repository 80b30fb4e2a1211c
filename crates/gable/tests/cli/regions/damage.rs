//! A raw recording of regions and samples that has been damaged anywhere.

use std::fs;

use gable_formats::trace::timemory::{Component, Layout, Profile};
use gable_formats::trace::{self, Format, Trace, WriteOptions};
use gable_metrics::timeline::Summary;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use super::{HOST, Scratch, said};

const FORMATS: [Format; 5] =
    [Format::Perfetto, Format::Folded, Format::Pprof, Format::Firefox, Format::Parquet];

#[test]
fn every_reader_and_writer_takes_what_is_left() {
    let scratch = Scratch::new();
    let mut command = scratch.gable("sample --backend builtin --raw -F 200 -d out --");
    said(command.arg(&*HOST).arg("resources").env("PMI_RANK", "1").env("PMI_SIZE", "2"), Some(0));
    let raw = scratch.path("out").join(&scratch.names_in("out")[0]);
    let files = raw.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = super::sorted(files.map(|path| (fs::read(&path).unwrap(), path)).collect());
    // Most of a stream is room that was never used.
    let used = |bytes: &[u8]| bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1;
    let places: Vec<_> = (files.iter().enumerate())
        .flat_map(|(file, (bytes, _))| (0..used(bytes)).map(move |at| (file, at)))
        .collect();

    let check = |damage: Vec<(Index, u8)>| {
        let mut files = files.clone();
        for (place, byte) in damage {
            let &(file, at) = place.get(&places);
            files[file].0[at] = byte;
        }
        files.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
        let Ok(Trace { sources, .. }) = Trace::open(&[&raw]) else { return Ok(()) };
        let summary = Summary::of(&sources, &|| ()).unwrap();
        gable_report::trace::summary(&summary, 10);
        let layout = Layout::default();
        let mut profile = Profile::new(&layout);
        sources.iter().for_each(|source| profile.add(&source.ordered().unwrap()).unwrap());
        for component in [Component::ALL[0], Component::SAMPLED_SHARE] {
            profile.table(component).write_json(&mut Vec::new(), true, true).unwrap();
        }
        let options =
            WriteOptions { formats: FORMATS.into(), overwrite: true, ..Default::default() };
        let sources: Vec<_> = sources.iter().map(AsRef::as_ref).collect();
        match trace::write(&sources, &scratch.path("copy/damaged"), &options) {
            Ok(written) => {
                prop_assert_eq!(
                    written.events,
                    summary.processes.iter().map(|at| at.events).sum::<u64>()
                );
            }
            Err(error) => prop_assert!(summary.sampled.total.samples == 0, "{error}"),
        }
        Ok(())
    };
    let damage = vec((any::<Index>(), prop_oneof![Just(0), Just(255), any::<u8>()]), 0..6);
    TestRunner::new(gable_testkit::seeded(96)).run(&damage, check).unwrap();
}
