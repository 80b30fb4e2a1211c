//! Choosing launches by their kernel's name and by their numbers, when recording and when reading.

use std::fmt;
use std::ops::RangeInclusive;

use regex::Regex;

use crate::symbol::{demangled, with_template_depth, without_descriptor, without_namespaces};

/// Numbers that a user has listed, such as launches or ranks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(pub Vec<RangeInclusive<u64>>);

/// What `2:5` means. The ROCm tools disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colon {
    /// The same as `2-5`.
    IncludesEnd,
    /// 2, 3 and 4.
    ExcludesEnd,
}

impl Ranges {
    /// Reads numbers and rising ranges apart by commas: `3`, `2-5`, `2:5`, and `>3` for all above 3.
    /// Brackets, which rocprofv3's users write, mean nothing.
    pub fn parse(text: &str, colon: Colon) -> Option<Self> {
        let number = |text: &str| text.trim().parse::<u64>().ok();
        let range = |item: &str| {
            let range = if let Some(left_out) = item.trim().strip_prefix('>') {
                number(left_out)?.checked_add(1)?..=u64::MAX
            } else if let Some((first, end)) = item.split_once(':') {
                number(first)?..=number(end)?.checked_sub((colon == Colon::ExcludesEnd).into())?
            } else {
                let (first, last) = item.split_once('-').unwrap_or((item, item));
                number(first)?..=number(last)?
            };
            (!range.is_empty()).then_some(range)
        };
        let text = text.replace(['[', ']'], "");
        text.trim().trim_end_matches(',').split(',').map(range).collect::<Option<_>>().map(Self)
    }

    /// Whether none is listed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `number` is listed.
    pub fn contains(&self, number: u64) -> bool {
        self.0.iter().any(|range| range.contains(&number))
    }

    /// Whether a filter with this list lets `number` through. An empty one lets all through.
    pub fn allows(&self, number: u64) -> bool {
        self.is_empty() || self.contains(number)
    }
}

impl FromIterator<Ranges> for Ranges {
    fn from_iter<I: IntoIterator<Item = Self>>(lists: I) -> Self {
        Self(lists.into_iter().flat_map(|list| list.0).collect())
    }
}

impl FromIterator<u64> for Ranges {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        Self(numbers.into_iter().map(|number| number..=number).collect())
    }
}

/// A test of a kernel's name, as it was recorded and demangled.
#[derive(Clone, Debug)]
pub struct KernelPattern {
    written: String,
    is_text: bool,
    regex: Option<Regex>,
}

impl KernelPattern {
    /// Names that hold this text or, if it is a regular expression, a match of it. So a name that
    /// was pasted whole, with its brackets and stars, finds its kernel. So does one that gable
    /// has shortened.
    pub fn new(text: &str) -> Self {
        Self { regex: Regex::new(text).ok(), ..Self::text(text) }
    }

    /// Names that hold this text, less the mark that AMD's older profilers put after a name.
    pub fn text(text: &str) -> Self {
        Self { written: text.into(), is_text: true, regex: None }
    }

    /// Names that hold a match.
    pub fn regex(regex: Regex) -> Self {
        Self { written: regex.as_str().into(), is_text: false, regex: Some(regex) }
    }

    /// Whether it selects the kernel.
    pub fn matches(&self, kernel: &str) -> bool {
        let holds = |name: &str| {
            self.is_text && name.contains(without_descriptor(&self.written))
                || self.regex.as_ref().is_some_and(|regex| regex.is_match(name))
        };
        let readable = demangled(kernel);
        holds(kernel) || holds(&readable) || self.is_text && is_shortened(&self.written, &readable)
    }
}

/// Whether `text` may be what gable prints for a name: without its namespaces or its inner template
/// arguments, with `…` for what did not fit, and with a number if it then looked like another.
fn is_shortened(text: &str, name: &str) -> bool {
    const TEMPLATE_DEPTHS: usize = 4;
    let numbered = text.rsplit_once(" #").filter(|(_, number)| number.parse::<usize>().is_ok());
    let text = numbered.map_or(text, |(text, _)| text);
    let has_pieces = |spelling: &str| {
        let mut pieces = text.split('…');
        pieces.try_fold(spelling, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
    };
    let plain = without_namespaces(name);
    has_pieces(name)
        || has_pieces(&plain)
        || (0..TEMPLATE_DEPTHS).any(|depth| has_pieces(&with_template_depth(&plain, depth, "")))
}

impl fmt::Display for KernelPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// A launch passes if it passes every test that is given. The default lets all through.
#[derive(Clone, Debug, Default)]
pub struct LaunchFilter {
    /// Its kernel matches one of these.
    pub kernels: Vec<KernelPattern>,
    /// Its kernel matches none of these.
    pub excluded: Vec<KernelPattern>,
    /// Its number among the launches of its process, from 0, or its id in a table of counters.
    pub dispatches: Ranges,
    /// Its number among its process's launches of its kernel, from 1.
    pub iterations: Ranges,
    /// The number of its GPU.
    pub gpus: Ranges,
}

impl LaunchFilter {
    /// Whether it lets launches of this kernel through. Callers keep the answer for each name.
    pub fn names(&self, kernel: &str) -> bool {
        let matches = |pattern: &KernelPattern| pattern.matches(kernel);
        (self.kernels.is_empty() || self.kernels.iter().any(matches))
            && !self.excluded.iter().any(matches)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ranges_are_read_as_users_write_them() {
        for text in ["1,5-8", "[1, [5-8]]", " 1 , 5 - 8,", "1,5:8"] {
            assert_eq!(Ranges::parse(text, Colon::IncludesEnd), Some(Ranges(vec![1..=1, 5..=8])));
        }
        let without_end = Ranges::parse("2:5, > 7", Colon::ExcludesEnd);
        assert_eq!(without_end, Some(Ranges(vec![2..=4, 8..=u64::MAX])));
        for text in ["", "8-5", "a", "1,,2", "-1", "3:3", "0:0"] {
            assert_eq!(Ranges::parse(text, Colon::ExcludesEnd), None, "{text}");
        }
    }

    #[test]
    fn a_pattern_is_text_or_a_regular_expression_for_either_form_of_the_name() {
        assert!(KernelPattern::new("f(int*) [clone .kd]").matches("_Z1fPi.kd"));
        assert!(KernelPattern::new("^_Z1f").matches("_Z1fPi"));
        assert!(!KernelPattern::text("^f").matches("f(int*)"));
        assert!(!KernelPattern::regex(Regex::new("a+b").unwrap()).matches("a+b"));
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn accepted_ranges_select_something(text in "[0-9, :>\\[\\]-]{0,24}") {
            if let Some(Ranges(ranges)) = Ranges::parse(&text, Colon::ExcludesEnd) {
                prop_assert!(!ranges.is_empty() && ranges.iter().all(|range| !range.is_empty()));
            }
        }
    }
}
