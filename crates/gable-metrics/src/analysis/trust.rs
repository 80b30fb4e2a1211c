//! Finds results that cannot be true, so that they are shown with a flag instead of believed.

use std::collections::BTreeMap;

use gable_model::{Warning, WarningKind};

use super::{Doubt, Kernel, MetricInfo, MetricPanel};

/// The share of its reference from which a clamped difference is more than noise.
const NOTABLE_CLAMP: f64 = 0.01;
/// The share of a kernel's FLOPs that packing must be able to hide for that to be said.
const NOTABLE_PACKING: f64 = 0.02;
/// How many places one warning names.
const NAMED: usize = 8;

/// One warning for each kind of doubt that a table or a verdict has.
pub(super) fn warnings(panels: &[MetricPanel], kernels: &[Kernel]) -> Vec<Warning> {
    let mut places: BTreeMap<Doubt, Vec<String>> = BTreeMap::new();
    add_tables(&mut places, panels, "");
    for (kernel, results) in
        kernels.iter().filter_map(|kernel| Some((kernel, kernel.results.as_ref()?)))
    {
        let suffix = format!(" of kernel {}", kernel.rank);
        // These would have decided the verdict, had they been possible.
        let passed_over = results.quantities.iter().filter(|one| match &*one.info.name {
            "vector_busy" => results
                .quantities
                .get("vector_use")
                .is_ok_and(|used| one.value.as_ref().is_ok_and(|&busy| busy > used)),
            name => name.ends_with("_use") && results.verdict.cause.is_err(),
        });
        for measurement in results.verdict.measurements().chain(passed_over) {
            if let Some(doubt) = measurement.doubt {
                places.entry(doubt).or_default().push(format!("{}{suffix}", measurement.info.name));
            }
        }
        if kernels.len() > 1 {
            add_tables(&mut places, &results.panels, &suffix);
        }
    }
    let warning = |(doubt, mut places): (Doubt, Vec<String>)| {
        places.dedup();
        let message = format!(
            "{doubt}, and marked with `!`: {}. Most likely {}.",
            list(&places),
            doubt.likely_cause()
        );
        Warning::new(WarningKind::ImplausibleValue, message)
    };
    places.into_iter().map(warning).collect()
}

fn add_tables(places: &mut BTreeMap<Doubt, Vec<String>>, panels: &[MetricPanel], suffix: &str) {
    for table in panels.iter().flat_map(|panel| &panel.tables) {
        for metric in &table.metrics {
            let info = &metric.info;
            let (id, title) = if table.info.per_channel {
                (&table.info.id, &table.info.title)
            } else {
                (&info.id, &info.title)
            };
            for doubt in metric.cells.iter().flatten().filter_map(|cell| cell.doubt) {
                places.entry(doubt).or_default().push(format!("{id} {title}{suffix}"));
            }
        }
    }
}

/// Names the kernels whose FLOPs are known only as the least that ran.
pub(super) fn packing_warning(kernels: &[Kernel]) -> Option<Warning> {
    let place = |kernel: &Kernel| {
        let quantities = &kernel.results.as_ref()?.quantities;
        let factor = quantities.get("most_flops").ok()? / quantities.get("flops").ok()?;
        (factor > 1.0 + NOTABLE_PACKING).then(|| format!("{factor:.2}× in kernel {}", kernel.rank))
    };
    let places = Vec::from_iter(kernels.iter().filter_map(place));
    let message = format!(
        "FP32 FLOPs are the least that ran. The compiler may pack two operations into an \
         instruction, which this GPU counts once, so the true FLOPs are up to {}.",
        list(&places)
    );
    (!places.is_empty()).then(|| Warning::new(WarningKind::MissingData, message))
}

pub(super) fn clamp_warning<'a>(
    clamped: impl Iterator<Item = (&'a MetricInfo, f64)>,
) -> Option<Warning> {
    let notable = clamped.filter(|(_, share)| *share >= NOTABLE_CLAMP);
    let places: Vec<_> = notable
        .map(|(info, share)| format!("{} {} ({:.1}%)", info.id, info.title, 100.0 * share))
        .collect();
    let message = format!(
        "a part was counted as more than its whole, and the negative rest taken as 0: {}.",
        list(&places)
    );
    (!places.is_empty()).then(|| Warning::new(WarningKind::PassesDisagree, message))
}

fn list(places: &[String]) -> String {
    match places.split_at_checked(NAMED) {
        Some((named, rest)) if !rest.is_empty() => {
            format!("{} and {} more", named.join(", "), rest.len())
        }
        _ => places.join(", "),
    }
}
