use gable_model::timeline::{
    Activity, Agent, AgentId, AgentKind, Api, Call, Direction, Event, GraphLaunch, GraphNode,
    HostMemory, Kernel, Loaded, OriginId, Placement, Region, RegionKind, Symbol, Transfer,
};
use proptest::prelude::*;

use super::*;

const US: u64 = 1_000;
const GPU: Placement = Placement { agent: AgentId(1), queue: 0, stream: 0, graph: None };

#[derive(Default)]
struct Program(Loaded);

impl Program {
    fn add(&mut self, start_ns: u64, duration_ns: u64, activity: Activity) -> &mut Event {
        let end_ns = start_ns + duration_ns;
        self.0.events.push(Event { start_ns, end_ns, thread: 1, correlation: 0, activity });
        self.0.events.last_mut().unwrap()
    }

    fn kernel(
        &mut self,
        name: &str,
        start_ns: u64,
        ns: u64,
        graph: Option<GraphNode>,
    ) -> &mut Event {
        let name = self.0.process.strings.intern(name);
        let kernel = Kernel {
            context: None,
            calls: 1,
            is_example: false,
            symbol: self.0.process.add_symbol(Symbol::named(name)),
            label: None,
            placement: Placement { graph, ..GPU },
            dispatch: 0,
            shape: None,
            shared_bytes: None,
            scratch_bytes: None,
        };
        self.add(start_ns, ns, Activity::Kernel(kernel))
    }

    fn call(&mut self, name: &str, start_ns: u64, duration_ns: u64) {
        let name = self.0.process.strings.intern(name);
        self.add(start_ns, duration_ns, Activity::Call(Call::new(Api::CudaRuntime, name)));
    }

    fn region(&mut self, kind: RegionKind, name: &str, start_ns: u64, duration_ns: u64) {
        let name = self.0.process.strings.intern(name);
        self.add(start_ns, duration_ns, Activity::Region(Region { kind, name }));
    }

    /// A call, and its kernel long after.
    fn launch(&mut self, start_ns: u64, kernel_ns: u64) {
        self.call("cudaLaunchKernel", start_ns, 2);
        self.0.events.last_mut().unwrap().correlation = start_ns;
        self.kernel("k", start_ns + 1000, kernel_ns, None).correlation = start_ns;
    }

    /// The depth, name, kernels and GPU time of each path.
    fn tree(&self) -> Vec<String> {
        let row = |RegionPath { depth, name, launched, .. }| {
            format!("{depth} {name} {} {}", launched.kernels, launched.gpu_ns)
        };
        self.summary().region_tree.into_iter().map(row).collect()
    }

    fn copy(&mut self, start_ns: u64, bytes: Option<u64>, memory: HostMemory) {
        let transfer = Transfer {
            direction: Direction::HostToDevice,
            placement: GPU,
            source: AgentId(0),
            destination: GPU.agent,
            bytes,
            host_memory: Some(memory),
        };
        self.add(start_ns, 100 * US, Activity::Transfer(transfer));
    }

    fn summary(&self) -> Summary {
        Summary::of(&[Box::new(self.0.clone())], &|| ()).unwrap()
    }

    fn problems(&self) -> Vec<(Problem, u64)> {
        self.summary().findings.into_iter().map(|found| (found.problem, found.cost_ns)).collect()
    }
}

#[test]
fn short_kernels_that_wait_for_launches_are_found_but_not_in_graphs_or_back_to_back() {
    let run = |duration_ns, graph| {
        let mut program = Program::default();
        (0..100).for_each(|launch| _ = program.kernel("k", launch * 10 * US, duration_ns, graph));
        program.problems()
    };
    assert_eq!(run(2 * US, None), [(Problem::LaunchBound { device: 0 }, 99 * 8 * US)]);
    assert_eq!(run(9 * US, None), []);
    assert_eq!(run(2 * US, GraphNode::new(1, 0)), []);
}

#[test]
fn a_long_gap_names_the_innermost_call_that_covers_it() {
    let mut program = Program::default();
    program.kernel("first", 0, 1000 * US, None);
    program.kernel("second", 6000 * US, 1000 * US, None);
    program.call("outer", 0, 7000 * US);
    program.call("cudaModuleLoad", 1500 * US, 4000 * US);
    program.call("too short", 2000 * US, 1000 * US);
    assert_eq!(program.problems(), [(Problem::LongGaps { device: 0 }, 5000 * US)]);
    let gap = &program.summary().processes[0].devices[0].longest_gaps[0];
    assert_eq!((gap.before.as_str(), gap.host.as_deref()), ("second", Some("cudaModuleLoad")));
}

#[test]
fn only_blocking_calls_and_pageable_memory_are_found() {
    let mut program = Program::default();
    program.call("cudaMemcpyAsync", 0, 100 * US);
    program.copy(0, Some(8), HostMemory::Pinned);
    assert_eq!(program.problems(), []);
    program.call("cudaMemcpy", 100 * US, 150 * US);
    program.copy(100 * US, Some(4), HostMemory::Pageable);
    let [(Problem::SynchronousCopies(calls), 150_000), (Problem::PageableCopies(copies), 100_000)] =
        &program.problems()[..]
    else {
        panic!("{:?}", program.problems());
    };
    assert_eq!((calls.len(), copies.bytes), (1, Some(4)));
    assert_eq!(program.summary().transfers[&Direction::HostToDevice].bytes, Some(12));
    program.copy(200 * US, None, HostMemory::Pinned);
    assert_eq!(program.summary().transfers[&Direction::HostToDevice].bytes, None);
}

#[test]
fn threads_that_wait_together_cost_their_time_once() {
    for name in ["cudaMemcpy", "hipMalloc"] {
        let mut program = Program::default();
        (0..100).for_each(|thread| program.call(name, thread, 50 * US));
        let costs: Vec<_> = program.problems().into_iter().map(|(_, cost_ns)| cost_ns).collect();
        assert_eq!(costs, [50 * US + 99], "{name}");
    }
}

#[test]
fn graphs_are_timed_by_launch_and_by_node_with_or_without_summaries() {
    let mut program = Program::default();
    for launch in 1..=3 {
        program.kernel("a", launch * 100, 10, GraphNode::new(7, 0)).correlation = launch;
        program.kernel("b", launch * 100 + 5, 20, GraphNode::new(7, 1)).correlation = launch;
    }
    assert_eq!(program.summary().graph_launches, 3);
    let launch = GraphLaunch { executable: 7.try_into().ok(), agent: None, kernels: 2 };
    (1..=3).for_each(|at| _ = program.add(at * 100 - 9, 4, Activity::GraphLaunch(launch)));
    let summary = program.summary();
    let graph = &summary.processes[0].graphs[0];
    assert_eq!((summary.graph_launches, graph.spans.total_ns, graph.calls.total_ns), (3, 75, 12));
    let nodes: Vec<_> = graph.nodes.iter().map(|at| (&*at.name, at.statistics.total_ns)).collect();
    assert_eq!(nodes, [("a", 30), ("b", 60)]);
}

#[test]
fn a_region_has_the_kernels_launched_at_any_depth_inside_it() {
    let mut program = Program::default();
    program.region(RegionKind::NestedRange, "step", 0, 100);
    program.region(RegionKind::FreeRange, "io", 15, 300);
    program.region(RegionKind::NestedRange, "forward", 20, 40);
    let name = program.0.process.strings.intern("MPI_Send");
    program.add(70, 20, Activity::Call(Call::new(Api::Mpi, name)));
    program.region(RegionKind::NestedRange, "pack", 72, 10);
    for (start_ns, kernel_ns) in [(5, 1), (30, 10), (75, 100), (200, 1000), (500, 10_000)] {
        program.launch(start_ns, kernel_ns);
    }
    program.kernel("call not traced", 40, 7, None).correlation = 9;
    assert_eq!(
        program.tree(),
        ["0 io 3 1110", "0 step 3 111", "1 forward 1 10", "1 MPI_Send 0 0", "2 pack 1 100"]
    );
    assert_eq!(program.summary().attribution.unknown_kernels, 1);
}

#[test]
fn a_cpus_kernels_count_their_calls_and_leave_no_gpu_idle() {
    let mut program = Program::default();
    program.0.process.agents.insert(GPU.agent, Agent { kind: AgentKind::Cpu, ..Agent::default() });
    program.region(RegionKind::NestedRange, "solve", 0, 9000 * US);
    program.kernel("outer", US, 100 * US, None);
    let Activity::Kernel(inner) = &mut program.kernel("inner", 2 * US, 60 * US, None).activity
    else {
        unreachable!()
    };
    inner.calls = 30;
    program.kernel("inner", 8000 * US, 2 * US, None);
    let summary = program.summary();
    let inner = summary.kernels[1].statistics;
    assert_eq!((inner.calls, inner.total_ns, inner.has_pooled), (31, 62 * US, true));
    assert!(!summary.kernels[0].statistics.has_pooled);
    assert!(summary.findings.is_empty() && summary.processes[0].devices.is_empty());
    assert_eq!(program.tree(), ["0 solve 32 0"]);
    assert!(!summary.attribution.has_gpu_kernels);
}

proptest! {
    #![proptest_config(gable_testkit::seeded(100))]

    #[test]
    fn busy_time_counts_overlapping_work_once(spans in prop::collection::vec((0..200u64, 0..30u64), 1..40)) {
        let mut program = Program::default();
        spans.iter().for_each(|&(start_ns, ns)| _ = program.kernel("k", start_ns, ns, None));
        let covered: std::collections::BTreeSet<_> = spans.iter().flat_map(|&(start_ns, ns)| start_ns..start_ns + ns).collect();
        prop_assert_eq!(program.summary().processes[0].devices[0].busy_ns, covered.len() as u64);
    }
}

/// A host that launches 100 kernels a step into a queue, and a GPU that works through that.
#[derive(Clone, Copy, Default)]
struct Training {
    loading_ns: u64,
    kernel_ns: u64,
    waits: bool,
    /// How long an operator that does nothing takes to record. There is one for each launch.
    recording_ns: u64,
    /// What the GPU needs between two kernels.
    gap_ns: u64,
}

impl Training {
    const STEPS: u64 = 40;
    const LAUNCH_NS: u64 = 20 * US;
    /// The host's work before a step's first launch.
    const PREPARING_NS: u64 = 900 * US;

    /// Its steps, its losses, and the true time of a step.
    fn run(self) -> (Steps, Vec<(Part, u64)>, u64) {
        let mut program = Program::default();
        let range = RegionKind::Annotation(OriginId::UNKNOWN);
        program.region(RegionKind::Operator(OriginId::UNKNOWN), "aten::empty", 0, 1);
        let mut host_ns = 0;
        let mut gpu_ns = 0;
        for step in 0..Self::STEPS {
            let start_ns = host_ns;
            if self.loading_ns > 0 {
                let name = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__";
                program.region(range, name, host_ns, self.loading_ns);
            }
            host_ns += self.loading_ns + Self::PREPARING_NS;
            for _ in 0..100 {
                if self.recording_ns > 0 {
                    let operator = RegionKind::Operator(OriginId::UNKNOWN);
                    program.region(operator, "aten::view", host_ns, self.recording_ns);
                    host_ns += 5 * self.recording_ns;
                }
                let correlation = program.0.events.len() as u64;
                program.call("cudaLaunchKernel", host_ns, Self::LAUNCH_NS);
                program.0.events.last_mut().unwrap().correlation = correlation;
                host_ns += Self::LAUNCH_NS;
                gpu_ns = (gpu_ns + self.gap_ns).max(host_ns);
                program.kernel("k", gpu_ns, self.kernel_ns, None).correlation = correlation;
                gpu_ns += self.kernel_ns;
            }
            if self.waits {
                program.call("cudaStreamSynchronize", host_ns, gpu_ns - host_ns);
                host_ns = gpu_ns;
            }
            program.region(range, &format!("step {step}"), start_ns, host_ns - start_ns);
        }
        let mut summary = program.summary();
        let losses = summary.findings.into_iter().filter_map(|finding| match finding.problem {
            Problem::InSteps(loss) => Some((loss.part, loss.gain_ns)),
            _ => None,
        });
        (*summary.processes.remove(0).steps.unwrap(), losses.collect(), gpu_ns / Self::STEPS)
    }
}

#[test]
fn each_fix_of_a_step_gains_what_was_predicted() {
    let faulty = Training {
        loading_ns: 20_000 * US,
        kernel_ns: 80 * US,
        waits: true,
        ..Training::default()
    };
    let loaded = Training { loading_ns: 0, ..faulty };
    let fixed = Training { waits: false, ..loaded };
    let [faulty, loaded, fixed] = [faulty, loaded, fixed].map(Training::run);
    let parts = |losses: &[(Part, u64)]| Vec::from_iter(losses.iter().map(|loss| loss.0));
    assert_eq!(parts(&faulty.1), [Part::DataLoader, Part::Synchronization]);
    assert_eq!(parts(&loaded.1), [Part::Synchronization]);
    assert_eq!(parts(&fixed.1), []);
    for ((_, losses, before_ns), (_, _, after_ns)) in [(&faulty, &loaded), (&loaded, &fixed)] {
        let ratio = losses[0].1 as f64 / (before_ns - after_ns) as f64;
        assert!((ratio - 1.0).abs() < 0.05, "{losses:?}, from {before_ns} to {after_ns}");
    }
    assert_eq!(faulty.0.typical[Part::Kernels], 8000 * US);
    assert_eq!(faulty.0.typical.total_ns(), faulty.2);
    // Its host is far ahead, and takes only 2.9 ms for a step.
    assert_eq!(fixed.0.typical.total_ns(), 8000 * US);
}

#[test]
fn a_wait_is_not_blamed_for_the_gaps_between_queued_kernels() {
    let waiting =
        Training { kernel_ns: 80 * US, gap_ns: 4 * US, waits: true, ..Training::default() };
    let (_, losses, before_ns) = waiting.run();
    let (_, _, after_ns) = Training { waits: false, ..waiting }.run();
    let ratio = losses[0].1 as f64 / (before_ns - after_ns) as f64;
    assert!((ratio - 1.0).abs() < 0.1, "{losses:?}, from {before_ns} to {after_ns}");
}

#[test]
fn a_wait_for_a_gpu_that_is_already_done_costs_nothing() {
    let (steps, losses, _) =
        Training { kernel_ns: 2 * US, waits: true, ..Training::default() }.run();
    assert_eq!(Vec::from_iter(losses.iter().map(|loss| loss.0)), [Part::Launching]);
    assert_eq!(steps.all.len() as u64, Training::STEPS);
    assert_eq!([steps.all[0].kind, steps.all[1].kind], [StepKind::WarmUp, StepKind::Typical]);
}

#[test]
fn recording_is_taken_off_a_step_only_where_it_left_the_gpu_idle() {
    for kernel_ns in [2 * US, 80 * US] {
        let alone = Training { kernel_ns, ..Training::default() };
        let [(_, _, alone_ns), (steps, _, recorded_ns)] =
            [alone, Training { recording_ns: 2 * US, ..alone }].map(Training::run);
        let ratio = steps.typical.total_ns() as f64 / alone_ns as f64;
        assert!((ratio - 1.0).abs() < 0.03, "{ratio}, of {recorded_ns} ns");
        assert_eq!(steps.recording_ns > 0, kernel_ns < Training::LAUNCH_NS);
    }
}
