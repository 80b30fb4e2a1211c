//! The calls that made the nodes of each graph: by being captured, or as XLA does, by adding them.
//!
//! No record ties a node to its call. But nodes are numbered as they are made, and so are in the
//! order of the calls. The nodes of child graphs come after a graph's own.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use foldhash::HashMap;

use super::event::{Activity, Event, GraphLaunch, GraphNode};
use super::process::Process;
use super::strings::StringId;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Creates,
    Begins,
    /// Begins to capture into the graph that was created last.
    Continues,
    Ends,
    /// Makes that graph a child of the one before.
    AddsChild,
    /// Uses it up, to change a child of an executable.
    UpdatesChild,
    Instantiates,
    LaunchesKernel,
    Copies,
    /// Of any kind.
    AddsNode,
}

impl Role {
    fn of(function: &str) -> Option<Self> {
        const PARTS: [(&str, Option<Role>); 13] = [
            ("GraphCreate", Some(Role::Creates)),
            ("BeginCaptureToGraph", Some(Role::Continues)),
            ("BeginCapture", Some(Role::Begins)),
            ("EndCapture", Some(Role::Ends)),
            ("AddChildGraphNode", Some(Role::AddsChild)),
            ("ChildGraphNodeSetParams", Some(Role::UpdatesChild)),
            ("GraphAddDependencies", None),
            ("GraphInstantiate", Some(Role::Instantiates)),
            ("GraphAdd", Some(Role::AddsNode)),
            ("LaunchKernel", Some(Role::LaunchesKernel)),
            ("LaunchCooperativeKernel", Some(Role::LaunchesKernel)),
            ("Memcpy", Some(Role::Copies)),
            ("Memset", Some(Role::Copies)),
        ];
        PARTS.iter().find(|(part, _)| function.contains(part))?.1
    }
}

/// The correlation id of each call that became a node.
#[derive(Default)]
struct Graph {
    own: Vec<(u64, Role)>,
    of_children: Vec<(u64, Role)>,
    /// Whether it was made in a way that leaves the order of its nodes unknown.
    is_tangled: bool,
}

/// What the launches of an executable show of it.
#[derive(Default)]
struct Launched {
    kernels: u64,
    /// By ordinal: whether the node is a kernel.
    nodes: BTreeMap<u64, bool>,
}

impl Graph {
    /// The ordinal and the call of each kernel, if the graph is what was launched.
    fn kernels(self, launched: &Launched) -> Option<Vec<(u64, u64)>> {
        let calls = [self.own, self.of_children].concat();
        // A node that does nothing on the GPU has no ordinal, and would shift the later ones.
        // Not every file has the nodes that fill or copy.
        let last = calls.iter().rposition(|&(_, role)| role != Role::Copies)? as u64;
        let has_all =
            launched.nodes.len() == calls.len() || launched.nodes.get(&last) == Some(&true);
        let mut kernels = Vec::new();
        for ((call, role), ordinal) in calls.into_iter().zip(0..) {
            let is_kernel = match role {
                Role::AddsNode => has_all.then(|| launched.nodes.get(&ordinal) == Some(&true))?,
                _ => role == Role::LaunchesKernel,
            };
            kernels.extend(is_kernel.then_some((ordinal, call)));
        }
        (!self.is_tangled && kernels.len() as u64 == launched.kernels).then_some(kernels)
    }
}

/// Takes the events of a process in time order.
#[derive(Default)]
pub(super) struct CaptureWatch {
    roles: HashMap<StringId, Option<Role>>,
    latest_call: u64,
    is_capturing: bool,
    /// Those since the last executable was made, each with the thread that began it.
    graphs: Vec<(Graph, u32)>,
    /// That of each executable, if there is only one that it can be made of.
    executables: Vec<Option<Graph>>,
    has_added_nodes: bool,
    launched: HashMap<NonZeroU64, Launched>,
}

impl CaptureWatch {
    pub fn add(&mut self, process: &Process, event: &Event) {
        match event.activity {
            Activity::Call(call) => {
                let name = call.name;
                let role =
                    *self.roles.entry(name).or_insert_with(|| Role::of(&process.strings[name]));
                // A driver's call shares its id with the runtime's call around it.
                if let Some(role) = role
                    && std::mem::replace(&mut self.latest_call, event.correlation)
                        != event.correlation
                {
                    self.add_call(role, event);
                }
            }
            Activity::GraphLaunch(GraphLaunch {
                executable: Some(executable), kernels, ..
            }) => {
                let most = &mut self.launched.entry(executable).or_default().kernels;
                *most = kernels.max(*most);
            }
            _ if self.has_added_nodes => {
                if let Some(node) = event.placement().and_then(|placement| placement.graph) {
                    let nodes = &mut self.launched.entry(node.executable).or_default().nodes;
                    nodes.insert(node.ordinal, matches!(event.activity, Activity::Kernel(_)));
                }
            }
            _ => {}
        }
    }

    fn add_call(&mut self, role: Role, event: &Event) {
        let node = (event.correlation, role);
        match role {
            Role::Creates | Role::Begins => self.graphs.push((Graph::default(), event.thread)),
            Role::UpdatesChild => drop(self.graphs.pop()),
            Role::AddsChild => {
                let child = self.graphs.pop();
                if let Some(((child, thread), (parent, own_thread))) =
                    child.zip(self.graphs.last_mut())
                {
                    parent.is_tangled |=
                        child.is_tangled || !child.of_children.is_empty() || thread != *own_thread;
                    parent.of_children.extend(child.own);
                }
            }
            Role::Instantiates => {
                let only = <[_; 1]>::try_from(std::mem::take(&mut self.graphs));
                self.executables.push(only.ok().map(|[(graph, _)]| graph));
            }
            Role::Continues | Role::Ends => {}
            Role::AddsNode => {
                self.has_added_nodes = true;
                if let Some((graph, thread)) = self.graphs.last_mut() {
                    graph.is_tangled |= *thread != event.thread;
                    graph.own.push(node);
                }
            }
            Role::LaunchesKernel | Role::Copies => {
                if let Some((graph, _)) = self.graphs.last_mut().filter(|_| self.is_capturing) {
                    graph.own.push(node);
                }
            }
        }
        match role {
            Role::Begins | Role::Continues => self.is_capturing = true,
            Role::Ends => self.is_capturing = false,
            _ => {}
        }
    }

    /// The call of each kernel node. A graph is left out unless it has a kernel for each launch.
    pub fn finish(self) -> impl Iterator<Item = (GraphNode, u64)> {
        let count = self.executables.len() as u64;
        let is_complete = self.launched.keys().all(|executable| executable.get() <= count);
        let executables = self.executables.into_iter().zip(1..).filter(move |_| is_complete);
        let nodes = executables.filter_map(move |(graph, number)| {
            let executable = NonZeroU64::new(number)?;
            let kernels = graph?.kernels(self.launched.get(&executable)?)?.into_iter();
            Some(kernels.map(move |(ordinal, call)| (GraphNode { executable, ordinal }, call)))
        });
        nodes.flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::super::event::{Api, Call};
    use super::*;

    /// The node and the call of each kernel. A launch has a `k` for a kernel and a `c` for a copy.
    fn nodes(functions: &str, launch: &str) -> Vec<(u64, u64)> {
        let mut process = Process::default();
        let mut watch = CaptureWatch::default();
        for (function, correlation) in functions.split(' ').zip(1..) {
            let name = process.strings.intern(function);
            let activity = Activity::Call(Call::new(Api::CudaRuntime, name));
            watch
                .add(&process, &Event { start_ns: 0, end_ns: 0, thread: 1, correlation, activity });
        }
        let nodes = (0..).zip(launch.chars().map(|kind| kind == 'k')).collect();
        let kernels = launch.matches('k').count() as u64;
        watch.launched.insert(NonZeroU64::MIN, Launched { kernels, nodes });
        watch.finish().map(|(node, call)| (node.ordinal, call)).collect()
    }

    #[test]
    fn kernels_get_their_calls_unless_the_graph_is_not_what_was_captured() {
        let capture = "cudaStreamBeginCapture cudaLaunchKernel cudaMemsetAsync cuLaunchKernelEx cudaStreamEndCapture";
        let made = format!("{capture} cudaGraphInstantiateWithFlags");
        assert_eq!(nodes(&made, "kck"), [(0, 2), (2, 4)]);
        assert_eq!(nodes(&made, "kckk"), []);
        assert_eq!(nodes(&format!("{capture} {made}"), "kck"), []);
    }

    /// The calls are those of XLA, and the order of the nodes is an H100's.
    #[test]
    fn the_kernels_of_child_graphs_come_after_those_that_were_added() {
        let child =
            "cuGraphCreate cuStreamBeginCaptureToGraph cudaLaunchKernelExC cuStreamEndCapture";
        let made = format!(
            "cuGraphCreate {child} cuGraphAddChildGraphNode cuGraphAddNode_v2 cuGraphAddMemcpyNode \
             cuLaunchKernel cuGraphAddNode_v2 cuGraphInstantiateWithFlags"
        );
        assert_eq!(nodes(&made, "kckk"), [(0, 7), (2, 10), (3, 4)]);
        // One of the nodes was empty.
        assert_eq!(nodes(&made, "kkk"), []);
        let after_update = format!("{child} cuGraphExecChildGraphNodeSetParams {made}");
        assert_eq!(nodes(&after_update, "kckk"), [(0, 12), (2, 15), (3, 9)]);
    }
}
