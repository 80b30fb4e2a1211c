//! The contexts that putting events in order gives to launches and samples.

use std::ops::Range;

use proptest::prelude::*;

use super::RegionKind::{FreeRange, Kokkos, NestedRange};
use super::*;

const CPU: AgentId = AgentId(0);
const GPU: AgentId = AgentId(1);

#[derive(Default)]
struct Script {
    trace: Loaded,
    thread: u32,
}

impl Script {
    fn add(&mut self, ns: Range<u64>, correlation: u64, activity: Activity) {
        let thread = self.thread;
        let event = Event { start_ns: ns.start, end_ns: ns.end, thread, correlation, activity };
        self.trace.events.push(event);
    }

    fn region(&mut self, kind: RegionKind, name: &str, ns: Range<u64>) {
        let name = self.trace.process.strings.intern(name);
        self.add(ns, 0, Activity::Region(Region { kind, name }));
    }

    fn call(&mut self, correlation: u64, ns: Range<u64>) {
        let name = self.trace.process.strings.intern("hipLaunchKernel");
        self.add(ns, correlation, Activity::Call(Call::new(Api::HipRuntime, name)));
    }

    fn kernel(
        &mut self,
        name: &str,
        agent: AgentId,
        correlation: u64,
        ns: Range<u64>,
    ) -> &mut Kernel {
        let process = &mut self.trace.process;
        process.agents.insert(CPU, Agent { kind: AgentKind::Cpu, ..Agent::default() });
        let name = process.strings.intern(name);
        let kernel = Kernel {
            symbol: process.add_symbol(Symbol::named(name)),
            label: None,
            placement: Placement { agent, queue: 0, stream: 0, graph: None },
            dispatch: 1,
            context: None,
            calls: 1,
            is_example: false,
            shape: None,
            shared_bytes: None,
            scratch_bytes: None,
        };
        self.add(ns, correlation, Activity::Kernel(kernel));
        match &mut self.trace.events.last_mut().unwrap().activity {
            Activity::Kernel(kernel) => kernel,
            _ => unreachable!(),
        }
    }

    /// The path of each kernel, which neither spilling nor a second sort may change.
    fn paths(&self) -> Vec<String> {
        let held = self.trace.ordered().unwrap();
        let mut spilling = Sorter::spilling_after(3);
        self.trace.events.iter().for_each(|event| spilling.push(*event).unwrap());
        let spilled = spilling.finish(self.trace.process.clone()).unwrap();
        let mut again = Sorter::default();
        spilled.try_for_all(|event| again.push(*event)).unwrap();
        let again = again.finish(spilled.process.clone()).unwrap();
        assert_eq!(again.process, held.process);
        assert_eq!(paths(&spilled), paths(&held));
        assert_eq!(paths(&again), paths(&held));
        paths(&held)
    }
}

fn paths(trace: &Ordered) -> Vec<String> {
    let Process { contexts, strings, .. } = &trace.process;
    let mut paths = Vec::new();
    let note = |event: &Event| {
        if event.placement().is_some() {
            paths.push(match trace.context_of(event) {
                Some(context) => contexts.region_path(context, strings).join("/"),
                None => if trace.knows_context_of(event) { "" } else { "?" }.to_owned(),
            });
        }
    };
    trace.for_each(note).unwrap();
    paths
}

#[test]
fn a_backward_pass_of_pytorch_is_in_the_ranges_of_the_thread_that_asked_for_it() {
    let mut script = Script::default();
    script.trace.process.thread_names.insert(2, "pt_autograd_0".into());
    for (thread, name, ns) in [(1, "backward", 0..100), (2, "sort", 40..60), (3, "load", 0..100)] {
        script.thread = thread;
        script.region(NestedRange, name, ns);
    }
    for (id, thread) in [(1, 1), (3, 2), (5, 2), (7, 4), (20, 2)] {
        script.thread = thread;
        script.call(id, 10 * id..10 * id + 2);
        script.kernel("k", GPU, id, 1000 + id..1001 + id);
    }
    assert_eq!(script.paths(), ["backward", "backward", "backward/sort", "", ""]);
}

#[test]
fn a_gpu_kernel_has_the_regions_of_its_call() {
    let mut script = Script::default();
    script.region(NestedRange, "step", 100..900);
    script.region(FreeRange, "io", 150..350);
    script.region(Kokkos, "axpy", 200..400);
    script.region(NestedRange, "inside the call", 545..555);
    for (id, ns) in (1..).zip([10..20, 198..230, 360..370, 500..600]) {
        script.call(id, ns);
    }
    script.thread = 2;
    script.call(5, 210..220);
    for (id, start_ns) in [1, 2, 2, 3, 4, 5, 6, 0].into_iter().zip(700..) {
        script.kernel("k", GPU, id, start_ns..800);
    }
    let expected = ["", "step/io/axpy", "step/io/axpy", "step/axpy", "step", "", "?", "?"];
    assert_eq!(script.paths(), expected);
}

#[test]
fn a_copy_and_a_kernel_that_seems_to_precede_its_call_have_it_too() {
    let mut script = Script::default();
    script.region(NestedRange, "load", 100..200);
    script.call(1, 110..120);
    script.call(2, 130..140);
    script.kernel("k", GPU, 1, 50..60);
    let copy = Transfer {
        direction: Direction::HostToDevice,
        placement: Placement { agent: GPU, queue: 0, stream: 0, graph: None },
        source: CPU,
        destination: GPU,
        bytes: None,
        host_memory: None,
    };
    script.add(300..310, 2, Activity::Transfer(copy));
    assert_eq!(script.paths(), ["load", "load"]);
}

#[test]
fn a_cpu_kernel_has_the_regions_around_it_but_not_its_own() {
    let mut script = Script::default();
    script.region(NestedRange, "solve", 0..500);
    script.region(Kokkos, "axpy", 10..100);
    script.region(NestedRange, "inner", 20..90);
    script.kernel("axpy", CPU, 0, 10..100);
    script.kernel("leaf", CPU, 0, 30..40);
    script.region(Kokkos, "dot", 200..210);
    script.kernel("dot", CPU, 0, 200..2000).calls = 180;
    script.region(Kokkos, "rounded", 300..400);
    script.kernel("rounded", CPU, 0, 300..399);
    script.kernel("late", CPU, 0, 600..700);
    assert_eq!(script.paths(), ["solve", "solve/axpy/inner", "solve", "solve", ""]);
}

#[test]
fn merged_calls_of_a_cpu_kernel_are_not_all_given_to_the_first_ones_operator() {
    let mut script = Script::default();
    let origin = script.trace.process.origins.intern(Origin::default());
    script.region(RegionKind::Operator(origin), "aten::mm", 0..100);
    script.kernel("one", CPU, 0, 10..20);
    script.kernel("many", CPU, 0, 30..90).calls = 180;
    let trace = script.trace.ordered().unwrap();
    let mut have_operators = Vec::new();
    let note = |event: &Event| {
        have_operators.extend(event.placement().map(|_| trace.operator_of(event).is_some()));
    };
    trace.for_each(note).unwrap();
    assert_eq!(have_operators, [true, false]);
}

#[test]
fn the_context_that_a_reader_gave_stays() {
    let mut script = Script::default();
    script.region(NestedRange, "found", 0..100);
    script.call(1, 10..20);
    let process = &mut script.trace.process;
    let stated = Region { kind: NestedRange, name: process.strings.intern("stated") };
    let context = process.contexts.intern(None, stated.into());
    script.kernel("k", GPU, 1, 30..40).context = Some(context);
    assert_eq!(script.paths(), ["stated"]);
}

#[test]
fn a_sample_has_the_regions_of_the_moment_it_was_taken() {
    let mut script = Script::default();
    script.region(NestedRange, "a", 0..25);
    script.region(NestedRange, "b", 18..22);
    script.region(NestedRange, "c", 35..50);
    let name = script.trace.process.strings.intern("main");
    let frame = Frame { kind: FrameKind::Native, ..Region { kind: Kokkos, name }.into() };
    let stack = script.trace.process.contexts.intern(None, frame);
    for start_ns in [0, 10, 20, 30] {
        script.add(start_ns..start_ns + 10, 0, Activity::Sample(Sample { stack, waiting: false }));
    }
    let trace = script.trace.ordered().unwrap();
    let mut seen = Vec::new();
    let note = |sample: &Event, regions: &[Region]| {
        let names = regions.iter().map(|region| &trace.process.strings[region.name]);
        seen.push(format!("{} {}", sample.end_ns, names.collect::<String>()));
    };
    trace.for_each_sample_in_regions(note).unwrap();
    assert_eq!(seen, ["10 a", "20 ab", "30 ", "40 c"]);
}

proptest! {
    #![proptest_config(gable_testkit::seeded(64))]

    #[test]
    fn overlapping_ranges_and_shuffled_ids_match_a_search(
        ranges in prop::collection::btree_map(0..100u64, 1..40u64, 1..20),
        ids in Just(Vec::from_iter(1..=100u64)).prop_shuffle(),
    ) {
        let mut script = Script::default();
        for (start, length) in &ranges {
            script.region(FreeRange, &start.to_string(), start * 10..(start + length) * 10);
        }
        let mut expected = Vec::new();
        for (id, time) in ids.into_iter().zip(0..) {
            script.call(id, time * 10 + 2..time * 10 + 8);
            script.kernel("k", GPU, id, time * 20..time * 20 + 1);
            let open = ranges.range(..=time).filter(|(start, length)| time < *start + *length);
            expected.push(open.map(|(start, _)| start.to_string()).collect::<Vec<_>>().join("/"));
        }
        prop_assert_eq!(script.paths(), expected);
    }
}
