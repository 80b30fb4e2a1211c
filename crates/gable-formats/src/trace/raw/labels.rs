//! Names a kernel after the Kokkos kernel or the pushed range around its launch.

use foldhash::{HashMap, HashSet};
use gable_model::timeline::{Activity, Event, Kernel, Process, Region, RegionKind, StringId};

/// Which of Kokkos's regions are kernels, by the regions' names.
#[derive(Default)]
pub(super) struct KokkosLabels {
    /// The label that the program gave each, if any. A region's name may add to it.
    kernels: HashMap<StringId, Option<StringId>>,
    /// Those that the program pushed.
    regions: HashSet<StringId>,
}

impl KokkosLabels {
    pub fn add_kernel(&mut self, name: StringId, label: Option<StringId>) {
        self.kernels.insert(name, label);
    }

    pub fn add_region(&mut self, name: StringId) {
        self.regions.insert(name);
    }
}

pub(super) struct Labeller {
    pub kokkos: KokkosLabels,
    /// Whether pushed ranges give labels too.
    pub ranges: bool,
}

impl Labeller {
    pub fn labelled(&self, process: &Process, mut event: Event) -> Event {
        if let Activity::Kernel(kernel) = &mut event.activity {
            kernel.label = kernel.label.or_else(|| self.label(process, kernel));
        }
        event
    }

    /// The innermost region that gives labels decides, even if its own is empty.
    fn label(&self, process: &Process, kernel: &Kernel) -> Option<StringId> {
        let strings = &process.strings;
        let is_of_kokkos = || strings[process.symbol(kernel.symbol).name].contains("Kokkos");
        let label = |Region { kind, name }| match kind {
            RegionKind::NestedRange if self.ranges => {
                Some(Some(name).filter(|&name| !strings[name].is_empty()))
            }
            // A pushed region may share a kernel's name, and hold the program's own launches.
            RegionKind::Kokkos if !self.kokkos.regions.contains(&name) || is_of_kokkos() => {
                self.kokkos.kernels.get(&name).copied()
            }
            _ => None,
        };
        process.contexts.regions_outwards(kernel.context?).find_map(label).flatten()
    }
}

#[cfg(test)]
mod tests {
    use gable_model::timeline::{AgentId, Placement, Symbol};

    use super::*;

    /// The name of a kernel that was launched inside `path`.
    fn name(symbol: &str, path: &[(RegionKind, &str)], ranges: bool) -> String {
        let mut process = Process::default();
        let mut kokkos = KokkosLabels::default();
        let mut intern = |text| process.strings.intern(text);
        kokkos.add_kernel(intern("axpy [for]"), Some(intern("axpy")));
        kokkos.add_kernel(intern("(no label)"), None);
        kokkos.add_kernel(intern("dot"), Some(intern("dot")));
        kokkos.add_region(intern("dot"));
        let context = path.iter().fold(None, |caller, &(kind, name)| {
            let region = Region { kind, name: process.strings.intern(name) };
            Some(process.contexts.intern(caller, region.into()))
        });
        let symbol = Symbol::named(process.strings.intern(symbol));
        let kernel = Kernel {
            context,
            calls: 1,
            is_example: false,
            symbol: process.add_symbol(symbol),
            label: None,
            placement: Placement { agent: AgentId(1), queue: 0, stream: 0, graph: None },
            dispatch: 1,
            shape: None,
            shared_bytes: None,
            scratch_bytes: None,
        };
        let label = Labeller { kokkos, ranges }.label(&process, &kernel);
        process.strings[label.unwrap_or(symbol.name)].to_owned()
    }

    #[test]
    fn the_innermost_kokkos_kernel_or_pushed_range_gives_the_label() {
        use RegionKind::{FreeRange, Kokkos, NestedRange};
        let path = [(Kokkos, "axpy [for]"), (NestedRange, "part"), (FreeRange, "io")];
        assert_eq!(name("k", &path, false), "axpy");
        assert_eq!(name("k", &path, true), "part");
        assert_eq!(name("k", &[(NestedRange, "step"), (Kokkos, "(no label)")], true), "k");
        assert_eq!(name("own", &[(Kokkos, "step")], false), "own");
        assert_eq!(name("own", &[(Kokkos, "dot")], false), "own");
        assert_eq!(name("Kokkos::Impl::launch", &[(Kokkos, "dot")], false), "dot");
    }
}
