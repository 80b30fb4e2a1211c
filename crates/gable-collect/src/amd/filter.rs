//! Tells rocprofv3 which launches to count. Counting is slow, so it is spared where it can be; but
//! a filter may let too many through, since gable picks the chosen launches from the result.

use std::collections::{BTreeSet, HashMap};

use gable_model::KernelPattern;

use crate::profile::run::Launch;

/// Enough of a name to tell most instances of a template apart.
const NAME_BYTES: usize = 400;
/// Each filter travels in one environment variable, of at most 128 KiB.
const MAX_BYTES: usize = 32 << 10;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Filter {
    kernels: Option<String>,
    iterations: Option<String>,
    /// The last iteration that can be needed, however rocprofv3 tells kernels apart.
    last_iteration: u64,
}

impl Filter {
    /// `launches` are all those of a run, in order, each with whether it is to be counted.
    pub fn new<'a>(launches: impl Iterator<Item = (&'a Launch, bool)> + Clone) -> Self {
        let wanted = launches.clone().filter(|(_, is_wanted)| *is_wanted);
        let kernels = BTreeSet::from_iter(wanted.map(|(launch, _)| &*launch.symbol));
        let mut on_gpu = HashMap::new();
        let mut in_process = HashMap::new();
        let mut iterations = BTreeSet::new();
        let mut last_iteration = 0;
        let mut spares_kernels = false;
        let mut spares_iterations = false;
        for (Launch { process, gpu, symbol: kernel, .. }, is_wanted) in launches {
            // rocprofv3 numbers the launches of each loaded copy of a kernel, from 1.
            let iteration =
                *on_gpu.entry((process, gpu, kernel)).and_modify(|n| *n += 1).or_insert(1);
            let at_most = *in_process.entry((process, kernel)).and_modify(|n| *n += 1).or_insert(1);
            if is_wanted {
                iterations.insert(iteration);
                last_iteration = last_iteration.max(at_most);
            } else if kernels.contains(&**kernel) {
                spares_iterations = true;
            } else {
                spares_kernels = true;
            }
        }
        let patterns = BTreeSet::from_iter(kernels.into_iter().map(pattern));
        let kernels = Vec::from_iter(patterns).join("|");
        let mut filter = Self {
            kernels: Some(kernels).filter(|text| spares_kernels && text.len() <= MAX_BYTES),
            iterations: spares_iterations.then(|| ranges(&iterations)),
            last_iteration,
        };
        if filter.iterations.as_ref().is_some_and(|text| text.len() > MAX_BYTES) {
            filter.widen();
        }
        filter
    }

    /// For one run, from the user's patterns. Only plain words mean the same to every release.
    pub fn of_patterns(patterns: &[KernelPattern]) -> Self {
        let words = Vec::from_iter(patterns.iter().map(KernelPattern::to_string));
        let is_plain = |word: &String| {
            !word.is_empty()
                && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"_:".contains(&it))
        };
        let kernels = (!words.is_empty() && words.iter().all(is_plain)).then(|| words.join("|"));
        Self { kernels: kernels.filter(|text| text.len() <= MAX_BYTES), ..Self::default() }
    }

    /// Lets every launch through up to the last that can be needed, for programs that load two
    /// kernels under one name. Returns whether that is a change.
    pub fn widen(&mut self) -> bool {
        let widest = ranges(&(1..=self.last_iteration).collect());
        self.iterations.as_mut().is_some_and(|text| std::mem::replace(text, widest) != *text)
    }

    pub fn flags(&self) -> impl Iterator<Item = [&str; 2]> {
        [("--kernel-include-regex", &self.kernels), ("--kernel-iteration-range", &self.iterations)]
            .into_iter()
            .filter_map(|(flag, value)| Some([flag, value.as_deref()?]))
    }
}

/// Releases differ in their engine for regular expressions, so this uses only `^` and `.`.
fn pattern(kernel: &str) -> String {
    let start = kernel.bytes().take(NAME_BYTES).take_while(|byte| (b' '..=b'~').contains(byte));
    let plain = |byte: u8| if byte.is_ascii_alphanumeric() || byte == b'_' { byte } else { b'.' };
    std::iter::once(b'^').chain(start.map(plain)).map(char::from).collect()
}

fn ranges(numbers: &BTreeSet<u64>) -> String {
    let numbers = Vec::from_iter(numbers.iter().copied());
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("[{}]", Vec::from_iter(runs).join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(launches: &[(&str, u32, bool)]) -> Filter {
        let launch = |&(name, gpu, is_wanted): &(&str, u32, bool)| {
            (Launch { symbol: name.into(), gpu: Some(gpu), ..Launch::default() }, is_wanted)
        };
        let launches = Vec::from_iter(launches.iter().map(launch));
        Filter::new(launches.iter().map(|(launch, is_wanted)| (launch, *is_wanted)))
    }

    fn values(filter: &Filter) -> Vec<&str> {
        filter.flags().map(|[_, value]| value).collect()
    }

    #[test]
    fn only_what_spares_launches_is_said() {
        assert!(values(&filter(&[("a", 0, true), ("b", 0, true)])).is_empty());
        assert_eq!(values(&filter(&[("a(int*)", 0, true), ("b", 0, false)])), ["^a.int.."]);
        let wanted = [true, true, false, true].map(|is_wanted| ("a", 0, is_wanted));
        assert_eq!(values(&filter(&wanted)), ["[1-2,4]"]);
    }

    #[test]
    fn a_widened_filter_holds_for_any_numbering_of_a_kernels_copies() {
        let mut filter = filter(&[("a", 1, false), ("a", 0, false), ("a", 0, true)]);
        assert_eq!(values(&filter), ["[2]"]);
        assert_eq!([filter.widen(), filter.widen()], [true, false]);
        assert_eq!(values(&filter), ["[1-3]"]);
    }
}
