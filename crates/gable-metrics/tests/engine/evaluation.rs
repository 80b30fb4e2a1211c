use gable_metrics::analysis::{Doubt, Filter, KernelChoice, Settings};
use gable_metrics::{Aggregate, NormalUnit, Unknown, Value};
use gable_model::{WarningKind, Workload};
use proptest::prelude::*;

use crate::{analyzed, cells, workload};

const NAN: f64 = f64::NAN;

fn values(columns: &str, row: &str, workload: &Workload) -> Vec<Value> {
    cells(columns, row, workload, Settings::default()).into_iter().map(|cell| cell.value).collect()
}

fn ratios() -> Workload {
    workload(
        &["a", "b", "a", "b"],
        &[
            ("HITS", &[1.0, 30.0, 3.0, 6.0]),
            ("ALL", &[10.0, 60.0, 10.0, 20.0]),
            ("duration_ns", &[1.0, 5.0, 1.0, 5.0]),
        ],
    )
}

#[test]
fn a_ratio_is_taken_of_totals_and_its_spread_of_dispatches() {
    let found = values(
        "avg mean min q1 median q3 max peak percent_of_peak",
        "100 * HITS / ALL peak 80",
        &ratios(),
    );
    assert_eq!(found, [40.0, 30.0, 10.0, 25.0, 30.0, 35.0, 50.0, 80.0, 50.0].map(Ok));
    assert_eq!(values("avg", "100 - 100 * (HITS / ALL)", &ratios()), [Ok(60.0)]);
    assert_eq!(values("avg", "HITS * $lanes", &ratios()), [Ok(640.0)]);

    assert_eq!(values("avg", "sum(ALL * max(HITS))", &ratios()), [Ok(3000.0)]);

    let settings = Settings { aggregate: Aggregate::Mean, ..Settings::default() };
    assert_eq!(cells("avg", "100 * HITS / ALL", &ratios(), settings)[0].value, Ok(30.0));
}

#[test]
fn a_dispatch_that_lacks_one_side_of_a_ratio_adds_to_neither() {
    let gaps = workload(
        &["a"; 3],
        &[("BYTES", &[10.0, NAN, 1000.0]), ("duration_ns", &[5.0, 500.0, NAN])],
    );
    assert_eq!(values("avg min max", "BYTES / duration_ns", &gaps), [2.0; 3].map(Ok));
}

#[test]
fn an_unknown_value_says_why() {
    let reason = |row: &str| values("avg", row, &ratios())[0].clone().unwrap_err().to_string();
    assert_eq!(reason("HITS / (MISSES + EVICTIONS)"), "not recorded: EVICTIONS, MISSES");
    assert_eq!(reason("HITS / $clock"), "the device's clock is not known");
    assert_eq!(reason("HITS / $ceiling.HBMBw"), "the ceiling HBMBw was not measured");
    assert_eq!(reason("HITS / (ALL - ALL)"), "the divisor is zero");
    assert_eq!(reason("MISSES + none(\"no such unit\")"), "no such unit");
    assert_eq!(values("avg", "first_known(MISSES, ALL - HITS)", &ratios()), [Ok(15.0)]);
}

#[test]
fn a_zero_divisor_in_one_dispatch_spoils_only_the_maximum() {
    let zeros = workload(&["a"; 3], &[("TOP", &[0.0, 4.0, 6.0]), ("BOTTOM", &[0.0, 2.0, 0.0])]);
    assert_eq!(
        values("avg min max", "TOP / BOTTOM", &zeros),
        [Ok(5.0), Ok(2.0), Err(Unknown::ZeroDivisor)]
    );
}

#[test]
fn counts_follow_the_normalisation() {
    let text = "let per_wave = ALL panel 40 mine \"Mine\" table 1 \"T\" \"Hits\" = HITS / norm unit \"Hits\"";
    for (normal_unit, unit, value) in [
        (NormalUnit::PerKernel, "Hits per kernel", 10.0),
        (NormalUnit::PerWave, "Hits per wave", 0.4),
    ] {
        let analysis = analyzed(text, &ratios(), Settings { normal_unit, ..Settings::default() });
        let metric = &analysis.panels[0].tables[0].metrics[0];
        assert_eq!(
            (metric.info.unit.as_str(), metric.cells[0].clone().unwrap().value),
            (unit, Ok(value))
        );
    }
}

#[test]
fn channels_become_rows_and_can_be_summed() {
    let channels = workload(&["a"; 2], &[("REQ[0]", &[1.0, 3.0]), ("REQ[1]", &[10.0, 30.0])]);
    let text = "let channels = 2 panel 40 mine \"Mine\" table 1 \"T\" per channel \"Share\" = REQ[channel] / all_channels(REQ[channel]) * 11";
    let analysis = analyzed(text, &channels, Settings::default());
    let shares: Vec<_> = analysis.panels[0].tables[0]
        .metrics
        .iter()
        .map(|row| row.cells[0].clone().unwrap().value)
        .collect();
    assert_eq!(shares, [Ok(1.0), Ok(10.0)]);
}

#[test]
fn impossible_values_are_flagged_and_warned_of() {
    for (row, doubt) in [
        ("HITS - ALL", Some(Doubt::Negative)),
        ("100 * ALL / HITS unit \"Percent\"", Some(Doubt::OverWhole)),
        ("ALL / duration_ns peak 8", Some(Doubt::OverPeak)),
        ("100 * ALL / ALL unit \"Percent\"", None),
    ] {
        let analysis = analyzed(
            &format!("panel 40 mine \"Mine\" table 1 \"T\" \"Row\" = {row}"),
            &ratios(),
            Settings::default(),
        );
        assert_eq!(
            analysis.panels[0].tables[0].metrics[0].cells[0].clone().unwrap().doubt,
            doubt,
            "{row}"
        );
        let warned = analysis.warnings.iter().any(|warning| {
            warning.kind == WarningKind::ImplausibleValue && warning.message.contains("40.1.0 Row")
        });
        assert_eq!(warned, doubt.is_some(), "{row}");
    }
}

#[test]
fn a_clamp_warns_only_when_it_cuts_off_more_than_noise() {
    for (part, warnings) in [(1005.0, 0), (1050.0, 1)] {
        let passes = workload(&["a"; 2], &[("ALL", &[1000.0, 1000.0]), ("PART", &[part, 900.0])]);
        let analysis = analyzed(
            "panel 40 mine \"M\" table 1 \"T\" \"Rest\" = noise_clamp(ALL - PART, ALL)",
            &passes,
            Settings::default(),
        );
        assert_eq!(
            analysis.panels[0].tables[0].metrics[0].cells[0].clone().unwrap().value,
            Ok(50.0)
        );
        assert_eq!(analysis.warnings.len(), warnings);
    }
}

#[test]
fn total_flops_are_unknown_rather_than_short() {
    let total = |counts: &[f64]| {
        let analysis = analyzed(
            "let flops = OPS",
            &workload(&["a"; 2], &[("OPS", counts)]),
            Settings::default(),
        );
        analysis.quantities.get("total_flops").ok()
    };
    assert_eq!((total(&[3.0, 4.0]), total(&[3.0, NAN])), (Some(7.0), None));
}

proptest! {
    #![proptest_config(gable_testkit::seeded(24))]

    /// A kernel's own tables equal the pooled ones with that kernel selected, and both equal
    /// plain arithmetic on its dispatches.
    #[test]
    fn per_kernel_results_match_a_direct_computation(rows in prop::collection::vec((any::<bool>(), 0..1000u32, 1..1000u32), 0..40)) {
        let rows = [&rows[..], &[(true, 1, 2), (true, 3, 4)]].concat();
        let kernels: Vec<_> = rows.iter().map(|row| if row.0 { "wanted" } else { "other" }).collect();
        let (tops, bottoms): (Vec<_>, Vec<_>) = rows.iter().map(|row| (f64::from(row.1), f64::from(row.2))).unzip();
        let recording = workload(&kernels, &[("TOP", &tops), ("BOTTOM", &bottoms)]);

        let own: Vec<_> = rows.iter().filter(|row| row.0).map(|row| (f64::from(row.1), f64::from(row.2))).collect();
        let mut ratios: Vec<_> = own.iter().map(|(top, bottom)| top / bottom).collect();
        ratios.sort_by(f64::total_cmp);
        let count = ratios.len() as f64;
        let last = ratios.len() - 1;
        let mean = ratios.iter().sum::<f64>() / count;
        let expected = [
            own.iter().map(|row| row.0).sum::<f64>() / own.iter().map(|row| row.1).sum::<f64>(),
            ratios[0],
            (ratios[last / 2] + ratios[last.div_ceil(2)]) / 2.0,
            ratios[last],
            (ratios.iter().map(|ratio| (ratio - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt(),
        ];

        let text = "panel 40 mine \"M\" table 1 \"T\" columns avg min median max stddev \"Ratio\" = TOP / BOTTOM";
        let each = analyzed(text, &recording, Settings { per_kernel: true, ..Settings::default() });
        let filter = Filter { kernels: vec![KernelChoice::parse("^want")], ..Filter::default() };
        let filtered = analyzed(text, &recording, Settings { filter, ..Settings::default() });
        let (_, results) = each.selected().find(|(kernel, _)| &*kernel.name == "wanted").unwrap();
        for panels in [&results.panels, &filtered.panels] {
            for (cell, expected) in panels[0].tables[0].metrics[0].cells.iter().zip(expected) {
                let found = cell.clone().unwrap().value.unwrap();
                prop_assert!((found - expected).abs() <= 1e-12 * expected.abs().max(1.0), "{found} for {expected}");
            }
        }
    }
}
