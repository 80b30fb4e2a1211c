//! Warnings about rows, bounded in number however many rows are damaged.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use gable_model::{Warning, WarningCode};

use super::lock::locked;
use crate::delimited;

/// How many places are named for each topic.
const NAMED: usize = 5;

/// A kind of fault that may recur.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    Blank,
    File,
    Dead,
    Row,
    Value,
    Time,
    Early,
    Negative,
    Gap,
    Unpaired,
}

impl Topic {
    fn describe(self) -> (WarningCode, &'static str) {
        match self {
            Self::Blank => (WarningCode::DamagedTable, "empty files"),
            Self::File => (WarningCode::DamagedTable, "faults in files"),
            Self::Dead => (WarningCode::DamagedTable, "passes that counted nothing"),
            Self::Row => (WarningCode::DamagedTable, "damaged rows"),
            Self::Value => (WarningCode::DamagedTable, "values that are not numbers"),
            Self::Time => (WarningCode::DamagedTable, "rows with impossible times"),
            Self::Early => (WarningCode::TimesTooLong, "files whose times are too long"),
            Self::Negative => (WarningCode::NegativeCounters, "negative counters"),
            Self::Gap => (WarningCode::MissingValues, "missing values"),
            Self::Unpaired => (WarningCode::UnpairedLaunches, "differences between passes"),
        }
    }
}

/// A file, a line or 0, and the rest of a sentence.
type Fault = (Arc<Path>, u64, String);

fn sentence((path, line, what): &Fault) -> String {
    match line {
        0 => format!("{} {what}", path.display()),
        _ => format!("{} line {line} {what}", path.display()),
    }
}

#[derive(Default)]
struct Tally {
    count: u64,
    /// The earliest places, so that the outcome does not depend on the order of threads.
    first: BTreeSet<Fault>,
}

/// Collects faults from any thread.
#[derive(Default)]
pub(super) struct Findings(Mutex<BTreeMap<Topic, Tally>>);

impl Findings {
    /// Notes a fault. `what` continues a sentence that starts with the file and the line, if not 0.
    #[cold]
    pub fn note(&self, topic: Topic, path: &Arc<Path>, line: u64, what: impl FnOnce() -> String) {
        let mut topics = locked(&self.0);
        let tally = topics.entry(topic).or_default();
        tally.count += 1;
        let is_earlier = |last: &Fault| (path, line) <= (&last.0, last.1);
        if tally.first.len() < NAMED || tally.first.last().is_some_and(is_earlier) {
            tally.first.insert((path.clone(), line, what()));
            if tally.first.len() > NAMED {
                tally.first.pop_last();
            }
        }
    }

    /// Notes a last line that ends in a counter, where a cut would not show.
    pub fn note_unterminated(&self, path: &Arc<Path>, line: u64) {
        let what = || "has no line ending; its last value may be cut short".to_owned();
        self.note(Topic::File, path, line, what);
    }

    /// Notes a counter that is not a number or is negative.
    #[inline]
    pub fn check_value(
        &self,
        (path, line): (&Arc<Path>, u64),
        counter: impl FnOnce() -> String,
        field: &[u8],
        value: Option<f64>,
    ) {
        match value {
            Some(value) if value >= 0.0 => {}
            Some(value) => self.note(Topic::Negative, path, line, || {
                format!("gives {} as {value}; a count cannot be negative", counter())
            }),
            None if delimited::unquote(field).is_empty() => {
                self.note(Topic::Gap, path, line, || {
                    format!("has no value for {}; it is unknown for that dispatch", counter())
                })
            }
            None => self.note(Topic::Value, path, line, || {
                let counter = counter();
                let field = unreadable(field, "a number");
                format!("gives {counter} as {field}; it is unknown for that dispatch")
            }),
        }
    }

    /// The earliest fault of a topic.
    pub fn first(&self, topic: Topic) -> Option<String> {
        locked(&self.0).get(&topic)?.first.first().map(sentence)
    }

    /// Takes what was noted so far.
    pub fn take(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for (topic, tally) in std::mem::take(&mut *locked(&self.0)) {
            let (code, plural) = topic.describe();
            let more = tally.count - tally.first.len() as u64;
            warnings.extend(
                tally.first.iter().map(|fault| Warning::of(code, sentence(fault)).about(plural)),
            );
            if more > 0 {
                warnings.push(Warning::of(code, format!("and {more} more {plural}")).about(plural));
            }
        }
        warnings
    }
}

/// Text from a file, quoted, shortened and with control characters escaped, to put in a message.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(48) {
        Some((end, _)) => format!("{:?}", format!("{}…", &text[..end])),
        None => format!("{text:?}"),
    }
}

/// A field that is not the number which was `expected`, and why, to follow "gives it as".
pub(super) fn unreadable(field: &[u8], expected: &str) -> String {
    let text = delimited::text(field);
    let mut groups = text.trim().split(|c: char| c.is_whitespace() || ",.'".contains(c));
    let has_digits =
        |group: &str, least| (least..=3).contains(&group.len()) && group.parse::<u16>().is_ok();
    let is_grouped = groups.next().is_some_and(|first| has_digits(first, 1))
        && groups.next().is_some_and(|second| has_digits(second, 3));
    match is_grouped {
        true => format!(
            "{}, with thousands separators, which the file must be saved without",
            excerpt(&text)
        ),
        false => format!("{}, not {expected}", excerpt(&text)),
    }
}
