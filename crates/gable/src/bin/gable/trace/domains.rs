//! The flags that choose what is traced. One that names less beats one that names more.

use std::collections::BTreeSet;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};
use gable::trace::Domain::{self, *};
use gable::trace::Domains;

const EVERY: [Domain; 20] = Domains::EVERY;

/// The flags for several domains, widest first, each with its letter, domains and help.
const GROUPS: [(&str, Option<char>, &[Domain], &str); 4] = [
    ("sys-trace", Some('s'), Domains::SYSTEM, "Everything of the GPU, and markers"),
    (
        "runtime-trace",
        Some('r'),
        Domains::RUNTIME,
        "The same without the driver, HSA and the HIP compiler",
    ),
    ("hip-trace", None, &[Runtime, HipCompiler, Graph], "Calls of the HIP or CUDA runtime"),
    ("hsa-trace", None, Domains::DRIVER, "Calls of HSA or the CUDA driver"),
];

/// The help of a domain's own flag. Those without are for ROCm alone, and hidden.
fn help(domain: Domain) -> Option<&'static str> {
    match domain {
        Kernel => Some("Kernels"),
        MemoryCopy => Some("Copies and fills"),
        MemoryAllocation => Some("Allocations"),
        Marker => Some("ROCTx and NVTX marks and ranges"),
        Graph => Some("A summary of each graph launch"),
        Kokkos => Some("Kokkos's kernels, regions, fences, copies and allocations"),
        OpenMp => Some("OpenMP's parallel regions"),
        Mpi => Some("MPI calls"),
        Threads => Some("Thread creation, joins and barriers"),
        Torch => Some("PyTorch's operators and ranges"),
        _ => None,
    }
}

/// The domain flags that were given, with their values.
#[derive(Default)]
pub struct DomainFlags(Vec<(&'static str, bool)>);

impl DomainFlags {
    fn value(&self, flag: &str) -> Option<bool> {
        self.0.iter().find(|given| given.0 == flag).map(|given| given.1)
    }

    /// The domains to trace. If no flag turns one on, the flags take away from `default`.
    fn chosen(&self, default: &[Domain]) -> BTreeSet<Domain> {
        let any_on = self.0.iter().any(|given| given.1);
        let mut chosen: BTreeSet<_> = default.iter().copied().filter(|_| !any_on).collect();
        let mut apply = |flag, domains: &[Domain]| match self.value(flag) {
            Some(true) => chosen.extend(domains),
            Some(false) => chosen.retain(|domain| !domains.contains(domain)),
            None => {}
        };
        GROUPS.iter().for_each(|(flag, _, domains, _)| apply(flag, domains));
        apply(Runtime.flag(), &[Graph]);
        EVERY.iter().for_each(|domain| apply(domain.flag(), &[*domain]));
        chosen
    }

    pub fn settings(&self) -> Domains {
        let only = self.0.iter().any(|given| given.1).then(|| self.chosen(&[]));
        let kept = self.chosen(&EVERY);
        let is_named = |domain: &Domain| self.value(domain.flag()) == Some(true);
        Domains {
            every_call: only.iter().flatten().any(|domain| matches!(domain, Runtime | Driver)),
            only,
            without: EVERY.into_iter().filter(|domain| !kept.contains(domain)).collect(),
            required: EVERY.into_iter().filter(is_named).collect(),
        }
    }
}

impl FromArgMatches for DomainFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = GROUPS.iter().map(|group| group.0).chain(EVERY.map(Domain::flag));
        let given =
            flags.filter(|flag| matches.value_source(flag) == Some(ValueSource::CommandLine));
        Ok(Self(given.map(|flag| (flag, matches.get_flag(flag))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Args for DomainFlags {
    fn augment_args(command: Command) -> Command {
        let switch = |flag| {
            let heading = "What to trace (all of it, unless one of these is given)";
            Arg::new(flag).long(flag).action(ArgAction::SetTrue).help_heading(heading)
        };
        let singles = EVERY.map(|domain| match help(domain) {
            Some(help) => switch(domain.flag()).help(help),
            None => switch(domain.flag()).hide(true),
        });
        command
            .args(singles)
            .args(GROUPS.map(|(flag, letter, _, help)| switch(flag).short(letter).help(help)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrower_flags_beat_wider_ones() {
        let chosen =
            |flags: &[_]| Vec::from_iter(DomainFlags(flags.to_vec()).chosen(&[Kernel, Marker]));
        assert_eq!(chosen(&[("hsa-trace", false), ("sys-trace", true)]).len(), 11);
        assert_eq!(chosen(&[("hip-trace", false), ("hip-graph-trace", true)]), [Graph]);
        assert_eq!(chosen(&[("hip-runtime-trace", true)]), [Graph, Runtime]);
        assert_eq!(chosen(&[("marker-trace", false)]), [Kernel]);
    }
}
