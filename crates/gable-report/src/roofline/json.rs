//! The roofline for scripts.

use gable_metrics::roofline::{LEVELS, Point, Roofline};
use serde_json::{Map, Value, json};

/// Every roof of the device, and every point at full precision.
pub fn to_json(roofline: &Roofline) -> Value {
    let bandwidths = roofline.levels.iter().filter_map(|level| {
        let roof = level.roof?;
        let name = LEVELS[level.index].name;
        Some(json!({ "level": name, "gb_per_s": roof.value, "measured": roof.is_measured }))
    });
    let peaks = roofline.peaks.iter().map(|peak| {
        json!({
            "label": peak.label,
            "data_type": peak.data_type.name,
            "gops_per_s": peak.roof.value,
            "measured": peak.roof.is_measured,
        })
    });
    let point = |point: &Point| {
        let intensities = roofline.levels.iter().zip(&point.intensities);
        let intensities = intensities.map(|(level, value)| {
            (LEVELS[level.index].name.to_owned(), json!(value.as_ref().ok()))
        });
        json!({
            "kernel": &*point.kernel,
            "rank": point.rank,
            "dispatch": point.dispatch,
            "gflops_per_s": point.rate.as_ref().ok(),
            "intensity": intensities.collect::<Map<_, _>>(),
            "not_plotted_because": point.absence(),
        })
    };
    json!({
        "bandwidths": bandwidths.collect::<Vec<_>>(),
        "peaks": peaks.collect::<Vec<_>>(),
        "points": roofline.points.iter().map(point).collect::<Vec<_>>(),
    })
}
