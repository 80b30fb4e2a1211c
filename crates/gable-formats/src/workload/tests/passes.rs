//! Joining passes, their times, and multiplexing.

use gable_model::WarningKind::{MissingData, PassesDisagree, Repaired};
use gable_testkit::seeded;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::counter_table::{TIME_COLUMNS, Writer};

#[test]
fn a_name_that_a_spreadsheet_would_run_is_guarded_and_read_back() {
    let names = ["=1+1", "'-step", "'plain'"];
    let mut table = Writer::new(Vec::new(), TIME_COLUMNS).unwrap();
    for (id, name) in names.into_iter().enumerate() {
        table.row((id, name, 0), [Some(1), Some(2)], &[]).unwrap();
    }
    let text = String::from_utf8(table.finish().unwrap()).unwrap();
    assert!(text.contains("\n0,'=1+1,"), "{text}");
    let dispatches = scan(&[("pmc_perf.csv", &text)]).dispatches;
    assert!(dispatches.iter().map(|dispatch| &*dispatch.kernel).eq(names));
}
use crate::workload::JoinType;

#[test]
fn a_time_is_the_median_of_the_passes_unless_upstream_is_followed() {
    let rows = ["0,k,64,1000,91000", "0,k,64,1000,11000", "0,k,64,1000,21000"];
    let names = ["results_pmc_perf_0.csv", "results_pmc_perf_1.csv", "results_pmc_perf_2.csv"];
    let as_wide = [0, 1, 2].map(|n| wide(&format!("C{n}"), &[&format!("{},1", rows[n])]));
    let as_long = [0, 1, 2].map(|n| long(&[&format!("{},C{n},1", rows[n])]));
    for (texts, upstream) in [(as_wide, "40000"), (as_long, "90000")] {
        let files = directory(&[0, 1, 2].map(|n| (names[n], texts[n].as_str())));
        let scanned = scan_path(files.path(), &OpenOptions::default());
        assert_eq!(scanned.show("duration_ns"), "20000");
        scanned.assert_warns(PassesDisagree, "from 10000 to 90000 ns");
        assert_eq!(scan_path(files.path(), &upstream_times()).show("duration_ns"), upstream);
    }
}

#[test]
fn timestamps_too_large_for_a_double_give_exact_times() {
    let file = wide("A", &["0,k,64,13386742234691895,13386742234700548,1"]);
    assert_eq!(scan(&[("pmc_perf.csv", &file)]).show("duration_ns"), "8653");
}

#[test]
fn the_grid_tells_reordered_launches_apart_unless_joining_by_kernel() {
    let first = wide("A", &["0,k,64,1,2,1", "1,k,128,3,4,2"]);
    let second = wide("B", &["0,k [clone .kd],128,1,2,20", "1,k [clone .kd],64,3,4,10"]);
    let files = directory(&[("pmc_perf_0.csv", &first), ("pmc_perf_1.csv", &second)]);
    assert_eq!(scan_path(files.path(), &OpenOptions::default()).show("B"), "10 20");
    let by_kernel = OpenOptions { join: JoinType::Kernel, ..OpenOptions::default() };
    assert_eq!(scan_path(files.path(), &by_kernel).show("B"), "20 10");
}

#[test]
fn passes_may_count_from_different_bases() {
    let first = wide("A", &["0,k,64,1,2,1", "1,k,64,3,4,2", "2,k,64,5,6,3"]);
    let second = wide("B", &["1,k,64,1,2,10", "2,k,64,3,4,20", "3,k,64,5,6,30"]);
    let scanned = scan(&[("pmc_perf_0.csv", &first), ("pmc_perf_1.csv", &second)]);
    assert_eq!((scanned.show("B"), scanned.warnings), ("10 20 30".into(), vec![]));
}

#[test]
fn a_pass_that_launched_more_adds_no_dispatches_and_pairs_only_what_is_certain() {
    let file = long(&[
        "0,tune,64,1,2,A,1",
        "1,tune,64,3,4,A,2",
        "2,work,64,5,6,A,3",
        "0,tune,64,11,12,B,10",
        "1,work,64,13,14,B,30",
    ]);
    let scanned = scan(&[("pmc_perf.csv", &file)]);
    assert_eq!([scanned.show("A"), scanned.show("B")], ["1 2 3", "? ? 30"]);
    scanned.assert_warns(PassesDisagree, "unknown for 2 of 3 dispatches");
}

#[test]
fn level_files_give_the_running_sums_and_nothing_else() {
    let merged = wide("SQ_WAVES,SQ_ACCUM_PREV_HIRES_3,wave_size_1", &["0,k,64,1,2,5,99,64"]);
    let level = wide("SQ_WAVES,SQ_ACCUM_PREV_HIRES", &["0,k,64,1,9,6,70"]);
    let scanned = scan(&[("pmc_perf.csv", &merged), ("SQ_LEVEL_WAVES.csv", &level)]);
    let columns = ["duration_ns", "grid_size", "SQ_LEVEL_WAVES_ACCUM", "SQ_WAVES"];
    assert_eq!(scanned.workload.source.columns(), columns);
    assert_eq!(columns.map(|name| scanned.show(name)), ["1", "64", "70", "5"]);
}

#[test]
fn a_multiplexed_gap_takes_the_next_value_of_its_round_or_else_the_latest() {
    let file = long(&[
        "1,k,64,1,2,A,1",
        "2,k,64,3,4,B,10",
        "3,rare,64,5,6,A,7",
        "4,k,64,7,8,A,2",
        "5,k,64,9,10,B,20",
        "6,k,64,11,12,A,3",
    ]);
    let scanned = scan(&[
        ("pmc_perf.csv", &file),
        ("profiling_config.yaml", "iteration_multiplexing: kernel\n"),
        ("perfmon/pmc_perf_0.txt", ""),
        ("perfmon/pmc_perf_0.yaml", ""),
        ("perfmon/pmc_perf_1.txt", ""),
    ]);
    assert_eq!([scanned.show("A"), scanned.show("B")], ["1 1 ? 2 2 3", "10 10 ? 20 20 20"]);
    scanned.assert_warns(Repaired, "multiplexed");
    scanned.assert_warns(MissingData, "\"rare\"");

    let unexplained = scan(&[("pmc_perf.csv", &file)]);
    assert_eq!(unexplained.show("B"), "? 10 ? ? 20 ?");
    unexplained.assert_warns(MissingData, "each has only its own");
}

#[test]
fn a_scan_gives_the_wanted_columns_in_the_wanted_order_across_batches() {
    let row = |id: u64| format!("{id},k,64,1,2,{}", vec![id.to_string(); 3000].join(","));
    let rows: Vec<_> = (0..200).map(row).collect();
    let counters: Vec<_> = (0..3000).map(|n| format!("TCC_X{n:04}")).collect();
    let file = wide(&counters.join(","), &Vec::from_iter(rows.iter().map(String::as_str)));
    let files = directory(&[("pmc_perf.csv", &file)]);
    let workload = open(files.path(), &OpenOptions::default()).unwrap();
    let sizes = Mutex::new(Vec::new());
    let visit = |batch: &gable_model::Batch| {
        let ids: Vec<_> = batch.dispatches.iter().map(|dispatch| dispatch.id as f64).collect();
        assert_eq!([batch.column(0), batch.column(2), batch.column(3)], [&ids[..]; 3]);
        assert!(batch.column(1).iter().all(|&grid| grid == 64.0));
        sizes.lock().unwrap().push(ids.len());
    };
    workload.source.scan(&[3001, 1, 700, 3001], &visit).unwrap();
    let sizes = sizes.into_inner().unwrap();
    assert!(sizes.len() > 1 && sizes.iter().sum::<usize>() == 200);
}

proptest! {
    #![proptest_config(seeded(60))]

    /// Each value encodes its dispatch, so a wrong pairing shows.
    #[test]
    fn a_lost_or_cut_row_never_gives_a_dispatch_the_values_of_another(
        kernels in vec(0..3usize, 3..12),
        is_long: bool,
        (pass, victim, kept) in (0..3usize, any::<prop::sample::Index>(), 0..100usize),
    ) {
        let victim = victim.index(kernels.len());
        let file = |n: usize| {
            let row = |(id, kernel): (usize, &usize)| {
                let value = if is_long { format!("C{n},{id}.0") } else { id.to_string() };
                let row = format!("{id},\"k<{kernel}, 1>\",64,{n}00,{n}50,{value}");
                let cut = kept * row.rfind(',').unwrap() / 100;
                if (n, id) == (pass, victim) { row[..cut].to_owned() } else { row }
            };
            let rows: Vec<_> = kernels.iter().enumerate().map(row).collect();
            let rows = Vec::from_iter(rows.iter().map(String::as_str));
            (format!("results_{n}.csv"), if is_long { long(&rows) } else { wide(&format!("C{n}"), &rows) })
        };
        let files = [0, 1, 2].map(file);
        let scanned = scan(&files.each_ref().map(|(name, text)| (name.as_str(), text.as_str())));
        for n in 0..3 {
            let value = |id| if (n, id) == (pass, victim) { "?".to_owned() } else { id.to_string() };
            let expected: Vec<_> = (0..kernels.len()).map(value).collect();
            prop_assert_eq!(scanned.show(&format!("C{n}")), expected.join(" "));
        }
        scanned.assert_warns(PassesDisagree, &format!("results_{pass}.csv line "));
    }

    #[test]
    fn the_order_of_a_long_file_does_not_matter(order in Just(Vec::from_iter(0..24)).prop_shuffle()) {
        let row = |n: usize| {
            let id = n / 6;
            let counter = n % 6;
            let pass = n % 6 / 3;
            format!("{id},k,64,{pass}{id}000,{pass}{id}{}00,C{counter},{n}.0", 1 + 2 * pass)
        };
        let rows: Vec<_> = order.into_iter().map(row).collect();
        let scanned = scan(&[("pmc_perf.csv", &long(&Vec::from_iter(rows.iter().map(String::as_str))))]);
        prop_assert_eq!(scanned.show("C4"), "4 10 16 22");
        prop_assert_eq!(scanned.show("duration_ns"), "200 200 200 200");
        prop_assert_eq!(scanned.warnings, vec![]);
    }
}
