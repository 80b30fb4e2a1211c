//! What a roofline plot holds, whatever it is drawn on. Coordinates are powers of ten.

use gable_metrics::roofline::{DataType, Point, Roof, Roofline};
use serde::Serialize;

use crate::names::{at_level, printable, shortened};
use crate::numbers::{significant, with_unit};

/// Intensities are shown from 0.01 on, and from less if a kernel has less.
const LEFT: f64 = -2.0;
/// Room above the highest roof, for its label.
const HEADROOM: f64 = 0.45;
const NAME_WIDTH: usize = 64;

pub(super) const X_TITLE: &str = "Arithmetic Intensity (FLOPs/Byte)";
pub(super) const Y_TITLE: &str = "Performance (GFLOP/sec)";

/// The powers of ten at the ends of an axis. The page's script reads them as a pair.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(into = "(f64, f64)")]
pub(super) struct Axis {
    pub low: f64,
    pub high: f64,
}

impl From<Axis> for (f64, f64) {
    fn from(axis: Axis) -> Self {
        (axis.low, axis.high)
    }
}

/// Those of the axes.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Titles {
    pub x: &'static str,
    pub y: &'static str,
}

/// A plot.
#[derive(Debug, Serialize)]
pub struct Scene {
    pub(super) device: String,
    pub(super) types: Vec<&'static str>,
    pub(super) titles: Titles,
    pub(super) x: Axis,
    pub(super) y: Axis,
    pub(super) levels: Vec<Level>,
    /// The diagonals, then the flat roofs from the highest down.
    pub(super) lines: Vec<Line>,
    pub(super) subjects: Vec<Subject>,
    /// What is left out, and why.
    #[serde(skip)]
    pub(super) notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct Level {
    /// Picks its colour and its marker.
    pub index: usize,
    pub label: &'static str,
}

/// A roof. It is either the diagonal of a `level` or the flat roof of a `data_type`.
#[derive(Debug, Serialize)]
pub(super) struct Line {
    pub label: String,
    pub level: Option<usize>,
    pub data_type: Option<&'static str>,
    pub is_measured: bool,
    /// Its height where the intensity is 1.
    pub height: f64,
}

/// A page searches the names as people read them.
fn readable<S: serde::Serializer>(name: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&printable(&gable_model::demangled(name)))
}

/// A kernel or a dispatch.
#[derive(Debug, Serialize)]
pub(super) struct Subject {
    pub rank: usize,
    /// What stands beside its markers: the kernel's rank or the dispatch's id.
    pub tag: String,
    pub name: String,
    #[serde(serialize_with = "readable")]
    pub full_name: String,
    pub rate: Option<String>,
    /// The same in GFLOP/s, to sort by.
    #[serde(skip)]
    pub gflops: Option<f64>,
    pub main_type: Option<&'static str>,
    pub markers: Vec<Marker>,
    pub absence: Option<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct Marker {
    pub level: usize,
    pub x: f64,
    pub y: f64,
    pub intensity: String,
}

impl Scene {
    /// The roofs of those `types` that the device has, and the first `count` points.
    pub fn new(roofline: &Roofline, types: &[&DataType], count: usize, name_level: u8) -> Self {
        let mut available = roofline.types();
        available.retain(|one| types.contains(one));
        let only_integers = !available.is_empty() && available.iter().all(|one| one.is_integer());
        let count = if only_integers { 0 } else { count.min(roofline.points.len()) };
        let note = match roofline.points.len() - count {
            _ if only_integers => {
                Some("Kernels are plotted only under floating-point roofs.".to_owned())
            }
            0 => None,
            more => {
                Some(format!("{more} shorter kernels are left out: see --max-stat-num and -k."))
            }
        };
        let levels = roofline.levels.iter();
        let mut scene = Self {
            device: roofline.device.clone(),
            types: available.iter().map(|one| one.name).collect(),
            titles: match only_integers {
                true => Titles { x: "Arithmetic Intensity (OPs/Byte)", y: "Performance (GOP/sec)" },
                false => Titles { x: X_TITLE, y: Y_TITLE },
            },
            x: Axis::default(),
            y: Axis::default(),
            levels: levels.map(|level| Level { index: level.index, label: level.label }).collect(),
            lines: lines(roofline, types),
            subjects: subjects(roofline, &roofline.points[..count], name_level),
            notes: note.into_iter().collect(),
        };
        scene.fit_axes();
        scene
    }

    /// Every knee and every marker is inside.
    fn fit_axes(&mut self) {
        let markers = || self.subjects.iter().flat_map(|subject| &subject.markers);
        let top =
            self.heights(false).chain(markers().map(|one| one.y)).reduce(f64::max).unwrap_or(4.0);
        let slowest = self.heights(true).reduce(f64::min).unwrap_or(top - 1.0);
        let left = markers().map(|one| one.x - 0.1).fold(LEFT, f64::min).floor();
        let right = markers().map(|one| one.x + 0.3).fold(top - slowest + 1.5, f64::max).ceil();
        let bottom = markers().map(|one| one.y - 0.1).fold(slowest + LEFT, f64::min).min(top - 1.0);
        self.x = Axis { low: left, high: right.max(left + 1.0) };
        self.y = Axis { low: bottom.floor(), high: top + HEADROOM };
    }

    fn heights(&self, of_diagonals: bool) -> impl Iterator<Item = f64> {
        let lines = self.lines.iter().filter(move |line| line.level.is_some() == of_diagonals);
        lines.map(|line| line.height)
    }

    /// A diagonal rises to the highest flat roof, and a flat roof starts at the highest diagonal.
    pub(super) fn ends(&self, line: &Line) -> [(f64, f64); 2] {
        let Axis { low: left, high: right } = self.x;
        let Axis { low: bottom, high: top } = self.y;
        if line.level.is_some() {
            let top = self.heights(false).reduce(f64::max).unwrap_or(top);
            let on_line = |x: f64| (x, x + line.height);
            [on_line(left.max(bottom - line.height)), on_line(right.min(top - line.height))]
        } else {
            let knee = self.heights(true).reduce(f64::max).map(|fastest| line.height - fastest);
            [(knee.unwrap_or(left).max(left), line.height), (right, line.height)]
        }
    }

    pub(super) fn title(&self) -> String {
        let types = self.types.join(", ");
        format!("{} roofline of {}", if types.is_empty() { "Memory" } else { &types }, self.device)
    }
}

fn lines(roofline: &Roofline, types: &[&DataType]) -> Vec<Line> {
    let line = |name: &str, roof: Roof, unit: &str| Line {
        label: format!(
            "{name}: {}{}",
            with_unit(roof.value, unit),
            if roof.is_measured { "" } else { " (data sheet)" }
        ),
        level: None,
        data_type: None,
        is_measured: roof.is_measured,
        height: roof.value.log10(),
    };
    let diagonals = roofline.levels.iter().filter_map(|level| {
        Some(Line { level: Some(level.index), ..line(level.label, level.roof?, "GB/s") })
    });
    let mut peaks: Vec<_> =
        roofline.peaks.iter().filter(|peak| types.contains(&peak.data_type)).collect();
    peaks.sort_by(|a, b| b.roof.value.total_cmp(&a.roof.value));
    let flats = peaks.iter().map(|peak| {
        let unit = if peak.data_type.is_integer() { "GIOP/s" } else { "GFLOP/s" };
        Line { data_type: Some(peak.data_type.name), ..line(&peak.label, peak.roof, unit) }
    });
    diagonals.chain(flats).collect()
}

fn subjects(roofline: &Roofline, points: &[Point], name_level: u8) -> Vec<Subject> {
    let full_names: Vec<_> =
        points.iter().map(|point| at_level(&point.kernel, name_level)).collect();
    let names = shortened(&full_names.iter().map(|name| &**name).collect::<Vec<_>>(), NAME_WIDTH);
    let subject = |((point, name), full_name): ((&Point, String), &str)| {
        let markers = roofline.levels.iter().enumerate().filter_map(|(place, level)| {
            let (intensity, rate) = point.place(place)?;
            let x = intensity.log10();
            let y = rate.log10();
            Some(Marker { level: level.index, x, y, intensity: significant(intensity) })
        });
        Subject {
            rank: point.rank,
            tag: point.dispatch.map_or_else(|| point.rank.to_string(), |id| format!("d{id}")),
            name,
            full_name: full_name.to_owned(),
            rate: point.rate.as_ref().ok().map(|rate| with_unit(*rate, "GFLOP/s")),
            gflops: point.rate.clone().ok(),
            main_type: point.main_type.map(|one| one.name),
            markers: markers.collect(),
            absence: point.absence(),
        }
    };
    points.iter().zip(names).zip(full_names.iter().map(|name| &**name)).map(subject).collect()
}

impl Subject {
    /// Its intensity at a level, as text.
    pub fn intensity(&self, level: &Level) -> Option<&str> {
        let marker = self.markers.iter().find(|marker| marker.level == level.index);
        marker.map(|marker| marker.intensity.as_str())
    }
}

/// The whole powers of ten on an axis, thinned out to at most `most`, and their labels.
pub(super) fn ticks(Axis { low, high }: Axis, most: usize) -> impl Iterator<Item = (f64, String)> {
    let step = ((high - low + 1.0) / most.max(1) as f64).ceil().max(1.0) as usize;
    (low.ceil() as i32..=high.floor() as i32).step_by(step).map(|power| {
        let label = if (-3..=6).contains(&power) {
            10f64.powi(power).to_string()
        } else {
            format!("1e{power}")
        };
        (f64::from(power), label)
    })
}
