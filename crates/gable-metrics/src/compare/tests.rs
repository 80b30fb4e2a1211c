use gable_testkit::seeded;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::analysis::Kernel;
use crate::analysis::timed_kernels;

const LOST: f64 = f64::NAN;

fn kernel(durations_ns: &[f64]) -> Kernel {
    let call = |&ns: &f64| gable_model::timeline::TimedCalls { total_ns: ns as u64, calls: 1 };
    timed_kernels([("k".into(), durations_ns.iter().map(call).collect())]).remove(0)
}

fn change(base: &[f64], new: &[f64]) -> Change {
    Change::between(&kernel(base).timing, &kernel(new).timing).unwrap()
}

/// The result at a limit of 10%, and what it leaves open.
fn gate(base: &[f64], new: &[f64]) -> String {
    let base = kernel(base);
    let new = kernel(new);
    let comparison = Comparison::by_name(&[&base], &[&new]);
    let gate = Gate::new(&comparison, 10.0);
    let open = [("once", &gate.timed_once), ("noisy", &gate.noisy), ("grown", &gate.grown)];
    let open = open.into_iter().filter(|(_, pairs)| !pairs.is_empty()).map(|(name, _)| name);
    [gate.result()].into_iter().chain(open).collect::<Vec<_>>().join(" ")
}

#[test]
fn noise_is_students_interval() {
    // Relative differences of -0.1, 0 and 0.1: a standard error of 0.1 / √3, and t = 2.920.
    let noise = change(&[100.0; 3], &[90.0, 100.0, 110.0]).noise.unwrap();
    assert!((noise.ln() - 2.920 * 0.1 / 3f64.sqrt()).abs() < 1e-9, "{noise}");
    // One call against those three: the interval that predicts a fourth.
    let noise = change(&[100.0], &[90.0, 100.0, 110.0]).noise.unwrap();
    assert!((noise.ln() - 2.920 * 0.1 * (4f64 / 3.0).sqrt()).abs() < 1e-9, "{noise}");
}

#[test]
fn calls_of_many_sizes_do_not_hide_a_slowdown() {
    let base = [10.0, 100.0, 1_000.0, 10_000.0];
    assert_eq!(gate(&base, &base.map(|ns| 1.2 * ns)), "failed");
    assert_eq!(gate(&base, &base), "passed");
}

#[test]
fn an_outlier_neither_makes_nor_hides_a_slowdown() {
    let with_outlier = |ns: f64| [&[ns; 19][..], &[5_000.0]].concat();
    assert_eq!(change(&[100.0; 20], &with_outlier(100.0)).percent(), 0.0);
    assert_eq!(gate(&[100.0; 20], &with_outlier(100.0)), "passed grown");
    assert_eq!(gate(&with_outlier(100.0), &[130.0; 20]), "failed");
    assert_eq!(gate(&with_outlier(100.0), &[130.0; 25]), "failed");
}

#[test]
fn the_few_calls_that_take_the_time_are_not_outliers() {
    let run = |long: f64| [&[10.0; 97][..], &[long; 3]].concat();
    assert_eq!(gate(&run(10_000.0), &run(20_000.0)), "failed");
}

#[test]
fn a_slow_tail_counts_once_it_is_regular() {
    let new = [&[100.0; 950][..], &[1_000.0; 50]].concat();
    assert_eq!(gate(&[100.0; 1000], &new), "failed");
}

#[test]
fn a_pass_says_what_it_leaves_open() {
    assert_eq!(gate(&[100.0], &[105.0]), "passed once");
    assert_eq!(gate(&[100.0], &[115.0]), "failed");
    assert_eq!(gate(&[100.0, 160.0, 70.0], &[170.0, 80.0, 150.0]), "passed noisy");
    assert_eq!(gate(&[100.0; 3], &[100.0; 6]), "passed grown");
}

#[test]
fn lost_times_are_not_zero() {
    assert_eq!(gate(&[100.0; 2], &[LOST; 2]), "unknown");
    assert_eq!(gate(&[0.0], &[100.0]), "unknown");
    assert_eq!(change(&[100.0; 3], &[100.0, LOST, 100.0]).percent(), 0.0);
    let base = kernel(&[100.0; 2]);
    let new = kernel(&[100.0, LOST]);
    assert!(Comparison::of_pair(&base, &new).pairs[0].total_change_ns().is_err());
}

#[test]
fn runs_of_one_program_seldom_differ() {
    let mut state = 1u64;
    let mut jittered = |calls: usize| -> Vec<f64> {
        let call = |_| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            // A long tail to the right, as real times have.
            1_000.0 - 200.0 * (((state >> 11) + 1) as f64 / (1u64 << 53) as f64).ln()
        };
        (0..calls).map(call).collect()
    };
    // A margin of 95% gives 50 alarms in 1,000, give or take 7.
    for (base, new, most) in [(3, 3, 70), (3, 4, 70), (10, 10, 70), (10, 14, 70), (200, 200, 0)] {
        let outcomes = (0..1000).map(|_| change(&jittered(base), &jittered(new)).outcome());
        let alarms = outcomes.filter(|outcome| *outcome == Outcome::Slower).count();
        assert!(alarms <= most, "{alarms} of 1000 with {base} and {new} calls");
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn swapping_the_runs_mirrors_the_change(base in vec(1.0..1e9, 1..14), new in vec(1.0..1e9, 1..14)) {
        let there = change(&base, &new);
        let back = change(&new, &base);
        prop_assert!((there.ratio() * back.ratio() - 1.0).abs() < 1e-9);
        prop_assert!((there.noise.unwrap_or(1.0) / back.noise.unwrap_or(1.0) - 1.0).abs() < 1e-9);
    }
}
