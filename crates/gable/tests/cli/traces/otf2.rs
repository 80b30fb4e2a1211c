//! OTF2, as its own tools read it.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::facts::{for_each_file, list};
use super::{convert, example, report, sum};
use crate::{gable, stderr_of, stdout_of};

/// The calls and the total time of each region's name.
fn regions(print: &Path, directory: &Path) -> BTreeMap<String, (u64, u64)> {
    let output = Command::new(print)
        .arg("-Werror")
        .arg(directory.join("out_results.otf2"))
        .output()
        .unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let mut open = BTreeMap::<_, Vec<_>>::new();
    let mut totals = BTreeMap::<_, (u64, u64)>::new();
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    for line in text.lines().filter(|line| line.starts_with("ENTER") || line.starts_with("LEAVE")) {
        let words = Vec::from_iter(line.split_whitespace());
        let time_ns: u64 = words[2].parse().unwrap();
        let name = line.split_once('"').unwrap().1.rsplit_once("\" <").map_or("odd", |it| it.0);
        let stack = open.entry(words[1]).or_default();
        if words[0] == "ENTER" {
            stack.push((name, time_ns));
        } else {
            let (entered, start_ns) = stack.pop().unwrap();
            assert_eq!(entered, name);
            let (calls, total_ns) = totals.entry(name.to_owned()).or_default();
            (*calls, *total_ns) = (*calls + 1, *total_ns + time_ns - start_ns);
        }
    }
    assert!(open.values().all(Vec::is_empty));
    totals
}

#[test]
fn every_event_is_there_with_its_time_though_kernels_overlap() {
    let Some(print) = gable_testkit::program("otf2-print") else { return };
    let directory = TempDir::new().unwrap();
    let output = convert(&example(directory.path(), 7), "-f otf2 -o out");
    let expected = [
        ("first", (4, 400)),
        ("hipGraphLaunch", (4, 800)),
        ("hipLaunchKernel", (1, 200)),
        ("loop", (1, 3900)),
        ("odd", (2, 200)),
        ("plain", (1, 100)),
    ];
    assert_eq!(
        regions(&print, output.path()),
        expected.map(|(name, all)| (name.into(), all)).into()
    );

    let mut again = gable();
    again
        .arg("convert")
        .arg(directory.path())
        .args(["-f", "otf2", "-o", "out", "-d"])
        .arg(output.path());
    assert!(stderr_of(&mut again, 1).contains("exists"));
    stdout_of(again.arg("--overwrite"));
    assert_eq!(output.path().read_dir().unwrap().count(), 3);
    assert!(stderr_of(again.env("GABLE_OTF2", "absent.so"), 1).contains("otf2-tools"));
}

#[test]
fn a_real_job_keeps_its_kernels() {
    let Some(print) = gable_testkit::program("otf2-print") else { return };
    for_each_file(&["nsys-sqlite/h100"], |path, facts| {
        let found = regions(&print, convert(path, "-f otf2 -o out").path());
        let top = &facts["top_kernel"];
        let (calls, total_ns) = found[top["name"].as_str().unwrap()];
        assert_eq!([&top["count"], &top["total_ns"]], [calls, total_ns]);
        let all = report([path]);
        let events = ["kernels", "copies", "api_calls", "regions", "operators"]
            .map(|key| sum(&all[key], "calls"));
        assert_eq!(found.values().map(|it| it.0).sum::<u64>(), events.iter().sum::<u64>());
        assert_eq!(list(&all["processes"]).len(), 2);
    });
}
