//! Limiters rest on times, so they are checked on a recording. Findings rest on counts.

use gable_testkit::project_root;

use super::{CASES, COUNTS, Report, compile, profile};
use crate::{gable, stdout_of};

/// The rules of a kernel's findings, each with the text of its line of source.
fn findings(report: &Report, kernel: &str) -> Vec<(String, String)> {
    let findings = report.kernel(kernel)["verdict"]["findings"].as_array().unwrap().iter();
    let with_line = findings.map(|finding| {
        let line = finding["source"].as_str().and_then(|source| source.rsplit_once(':')).map(
            |(file, line)| {
                let text = std::fs::read_to_string(project_root().join(file)).unwrap();
                text.lines().nth(line.parse::<usize>().unwrap() - 1).unwrap().trim().to_owned()
            },
        );
        (finding["rule"].as_str().unwrap().to_owned(), line.unwrap_or_default())
    });
    with_line.collect()
}

#[test]
fn each_kernel_of_the_example_has_its_limiter_and_stays_under_its_roofs() {
    let report = Report::of(&project_root().join("examples/cpu"));
    for (kernel, limiter, rule) in [
        ("stream_triad", "memory", "dram_bandwidth"),
        ("matrix_product", "compute", "floating_point_units"),
        ("chase_pointers", "latency", "memory_latency"),
        ("harmonic_sum", "compute", "divider"),
        ("fill_arrays", "latency", "not_running"),
    ] {
        let name = format!("kernels::{kernel}");
        let verdict = &report.kernel(&name)["verdict"];
        assert_eq!([&verdict["limiter"], &verdict["cause"]["rule"]], [limiter, rule], "{kernel}");
        assert!(
            ["compute_use", "memory_use", "l1_use"]
                .iter()
                .all(|share| report.quantity(&name, share) <= 100.0)
        );
    }
    assert_eq!(report.calls_and_flops("kernels::stream_triad"), (20, Some(20 * 40_000_000)));
    assert_eq!(
        report.calls_and_flops("kernels::matrix_product"),
        (200, Some(200 * 2 * 384_u64.pow(3)))
    );
    assert_eq!(findings(&report, "kernels::harmonic_sum")[0].0, "not_vectorised");
    assert_eq!(report.warnings(), "[]");

    let roofline = &report.0["roofline"];
    let names = |list: &str, key: &str| {
        Vec::from_iter(roofline[list].as_array().unwrap().iter().map(|one| one[key].clone()))
    };
    assert_eq!(names("bandwidths", "level"), ["HBM", "L3", "L2", "vL1D"]);
    assert_eq!(
        names("peaks", "label"),
        ["Peak Vector-FP32", "Peak Scalar-FP32", "Peak Vector-FP64", "Peak Scalar-FP64"]
    );
}

#[test]
fn a_cpu_workload_has_every_table_and_is_compared_like_any() {
    let example = project_root().join("examples/cpu");
    let tables = stdout_of(gable().args(["analyze", "--all"]).arg(&example));
    assert!(
        tables.contains("FP32 AVX2") && tables.contains("DRAM Bandwidth (Estimate)"),
        "{tables}"
    );
    let comparison =
        stdout_of(gable().args(["compare", "--fail-above", "1"]).args([&example, &example]));
    assert!(comparison.contains("stream_triad"), "{comparison}");
}

#[test]
fn a_row_stands_for_its_calls_in_any_letter_case() {
    let example = project_root().join("examples/cpu");
    let edited = tempfile::tempdir().unwrap();
    std::fs::copy(example.join("gable.json"), edited.path().join("gable.json")).unwrap();
    let table = "KERNEL_NAME,START_TIMESTAMP,END_TIMESTAMP,CALLS,CPU__INSTRUCTIONS\nf,0,600,2,10\nf,700,900,6,70\n";
    std::fs::write(edited.path().join("pmc_perf.csv"), table).unwrap();
    let report = Report::of(edited.path());
    assert_eq!([&report.kernel("f")["calls"], &report.kernel("f")["mean_ns"]], [8, 100]);
    assert_eq!(report.quantity("f", "instructions"), 10.0);
}

#[test]
fn findings_name_the_line_to_change() {
    let Some(()) =
        gable_testkit::prerequisite("AVX2 and FMA", is_x86_feature_detected!("fma").then_some(()))
    else {
        return;
    };
    let line = "a[i] = b[i] + scale * c[i];".to_owned();
    for (name, flags, rules) in [
        ("as-scalar", "-O2 -fno-tree-vectorize", &["not_vectorised", "no_fma"][..]),
        ("as-sse", "-O3", &["narrow_vectors", "no_fma"]),
        ("as-avx2", "-O3 -mavx2 -mfma -mprefer-vector-width=256", &[]),
    ] {
        let program = compile("gcc", "cpu_programs/kernels.c", name, flags);
        let report = profile(COUNTS, &program, "marked 100000 64 1");
        let expected: Vec<_> = rules.iter().map(|rule| (rule.to_string(), line.clone())).collect();
        assert_eq!(findings(&report, "triad"), expected, "{flags}");
        // Its one multiplication comes after its additions.
        assert!(findings(&report, "stencil").iter().all(|(rule, _)| rule != "no_fma"));
    }
    let threads = profile(COUNTS, &CASES, "threads");
    let is_imbalanced =
        |kernel| findings(&threads, kernel).iter().any(|(rule, _)| rule == "imbalanced_threads");
    assert_eq!(["lopsided", "pool", "fresh"].map(is_imbalanced), [true, false, false]);
}

/// Four calls of scikit-learn's k-means, which reads its points in order and works long on each.
#[test]
fn a_stream_that_is_fetched_ahead_is_not_waited_for() {
    let report = Report::of(&project_root().join("crates/gable/tests/cpu_recordings/k_means"));
    let kernel = report.kernels().next().unwrap();
    assert_eq!(kernel["verdict"]["cause"]["rule"], "dependencies");
}
