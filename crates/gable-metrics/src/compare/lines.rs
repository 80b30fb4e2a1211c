//! Which lines of a kernel cost more or less in another run.

use std::collections::BTreeMap;

use gable_model::code::SourceLine;

use super::comparison::Pair;
use crate::analysis::{Kernel, Line, Lines};

/// A change must be this many standard errors of the samples behind it.
const ERRORS: f64 = 3.0;
/// And this part of the longer of the two calls.
const NOTABLE_SHARE: f64 = 0.02;

/// One line in two runs.
#[derive(Clone, Debug)]
pub struct LineChange<'a> {
    /// Where it was; `None` if the base has no such line.
    pub base: Option<&'a SourceLine>,
    /// Where it is; `None` if it has gone.
    pub new: Option<&'a SourceLine>,
    /// Its text, if the sources were kept.
    pub text: Option<&'a str>,
    /// Its share of a call's time in each run, which is an estimate.
    pub ns: [f64; 2],
}

/// An edit moves lines, so they are known by their text, and by their order among lines of one text.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity<'a> {
    Text(&'a str, usize),
    Place(&'a str, u32),
}

fn identified(lines: &Lines, by_text: bool) -> Vec<(Identity<'_>, &Line)> {
    let mut ordered = Vec::from_iter(&lines.lines);
    ordered.sort_by_key(|line| &line.source);
    let mut seen = BTreeMap::<&str, usize>::new();
    let identified = ordered.into_iter().map(|line| {
        let SourceLine { file, line: number, .. } = &line.source;
        let identity = match lines.text(&line.source).filter(|_| by_text).map(str::trim) {
            Some(text) => {
                Identity::Text(text, *seen.entry(text).and_modify(|it| *it += 1).or_default())
            }
            None => Identity::Place(file.rsplit('/').next().unwrap_or(file), *number),
        };
        (identity, line)
    });
    identified.collect()
}

impl<'a> Pair<'a> {
    /// The lines whose time in a call has changed, the largest change first. Empty unless both runs
    /// have lines, measured in the same way.
    pub fn line_changes(&self) -> Vec<LineChange<'a>> {
        let side = |kernel: &'a Kernel| {
            let lines =
                kernel.lines.as_deref().filter(|it| it.is_telling() && !it.lines.is_empty())?;
            Some((lines, kernel.timing.mean_ns.clone().ok()?))
        };
        let (Some(base), Some(new)) = (side(self.base), side(self.new)) else { return Vec::new() };
        if base.0.is_sampled() != new.0.is_sampled() {
            return Vec::new();
        }
        let has_text = |lines: &Lines| lines.text(&lines.lines[0].source).is_some();
        let by_text = has_text(base.0) && has_text(new.0);
        let mut changes = BTreeMap::new();
        for (at, (lines, call_ns)) in [base, new].into_iter().enumerate() {
            for (identity, line) in identified(lines, by_text) {
                let empty = LineChange { base: None, new: None, text: None, ns: [0.0; 2] };
                let (change, variance) = changes.entry(identity).or_insert((empty, 0.0));
                *[&mut change.base, &mut change.new][at] = Some(&line.source);
                change.text = lines.text(&line.source).map(str::trim).or(change.text);
                let share = lines.share(&line.cost) / 100.0;
                change.ns[at] = share * call_ns;
                if lines.is_sampled() {
                    *variance +=
                        call_ns.powi(2) * share * (1.0 - share) / lines.total.samples as f64;
                }
            }
        }
        let size = |change: &LineChange<'_>| (change.ns[1] - change.ns[0]).abs();
        let least_ns = NOTABLE_SHARE * base.1.max(new.1);
        let notable = changes.into_values().filter_map(|(change, variance)| {
            (size(&change) >= least_ns.max(ERRORS * f64::sqrt(variance))).then_some(change)
        });
        let mut changes = Vec::from_iter(notable);
        changes.sort_by(|a, b| size(b).total_cmp(&size(a)));
        changes
    }
}
