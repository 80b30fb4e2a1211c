//! The calls that were captured as the nodes of each graph.
//!
//! No record ties a node to its call. But nodes are numbered as they are made, and so are in the
//! order of the calls.

use std::num::NonZeroU64;

use foldhash::HashMap;

use super::event::{Activity, Event, GraphLaunch, GraphNode};
use super::process::Process;
use super::strings::StringId;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Begins,
    Ends,
    Instantiates,
    LaunchesKernel,
    Copies,
}

impl Role {
    fn of(function: &str) -> Option<Self> {
        const PARTS: [(&str, Role); 7] = [
            ("BeginCapture", Role::Begins),
            ("EndCapture", Role::Ends),
            ("GraphInstantiate", Role::Instantiates),
            ("LaunchKernel", Role::LaunchesKernel),
            ("LaunchCooperativeKernel", Role::LaunchesKernel),
            ("Memcpy", Role::Copies),
            ("Memset", Role::Copies),
        ];
        PARTS.iter().find(|(part, _)| function.contains(part)).map(|(_, role)| *role)
    }
}

/// The correlation id of each call that became a node.
type Capture = Vec<(u64, Role)>;

/// Takes the events of a process in time order.
#[derive(Default)]
pub(super) struct CaptureWatch {
    roles: HashMap<StringId, Option<Role>>,
    latest_call: u64,
    open: Option<Capture>,
    /// Those since the last executable was made.
    ended: Vec<Capture>,
    /// That of each executable, if there is only one that it can be made of.
    executables: Vec<Option<Capture>>,
    kernels: HashMap<NonZeroU64, u64>,
}

impl CaptureWatch {
    pub fn add(&mut self, process: &Process, event: &Event) {
        let name = match event.activity {
            Activity::Call(call) => call.name,
            Activity::GraphLaunch(GraphLaunch {
                executable: Some(executable), kernels, ..
            }) => {
                let most = self.kernels.entry(executable).or_default();
                return *most = kernels.max(*most);
            }
            _ => return,
        };
        let role = *self.roles.entry(name).or_insert_with(|| Role::of(&process.strings[name]));
        // A driver's call shares its id with the runtime's call around it.
        let is_new = |_: &Role| {
            std::mem::replace(&mut self.latest_call, event.correlation) != event.correlation
        };
        match role.filter(is_new) {
            Some(Role::Begins) => self.open = Some(Capture::new()),
            Some(Role::Ends) => self.ended.extend(self.open.take()),
            Some(Role::Instantiates) => {
                let only = <[_; 1]>::try_from(std::mem::take(&mut self.ended));
                self.executables.push(only.ok().map(|[capture]| capture));
            }
            Some(role) => self.open.iter_mut().for_each(|it| it.push((event.correlation, role))),
            None => {}
        }
    }

    /// The call of each kernel node. A graph is left out unless it has a kernel for each launch.
    pub fn finish(self) -> impl Iterator<Item = (GraphNode, u64)> {
        let count = self.executables.len() as u64;
        let is_complete = self.kernels.keys().all(|executable| executable.get() <= count);
        let executables = self.executables.into_iter().zip(1..).filter(move |_| is_complete);
        let nodes = executables.filter_map(move |(capture, number)| {
            let executable = NonZeroU64::new(number)?;
            let kernels =
                capture?.into_iter().zip(0..).filter(|(call, _)| call.1 == Role::LaunchesKernel);
            let nodes =
                kernels.map(|((call, _), ordinal)| (GraphNode { executable, ordinal }, call));
            Some(Vec::from_iter(nodes))
                .filter(|it| self.kernels.get(&executable) == Some(&(it.len() as u64)))
        });
        nodes.flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::super::event::{Api, Call};
    use super::*;

    /// The node and the call of each kernel, if the graph's launches have that many kernels.
    fn nodes(functions: &str, kernels: u64) -> Vec<(u64, u64)> {
        let mut process = Process::default();
        let mut watch = CaptureWatch::default();
        for (function, correlation) in functions.split(' ').zip(1..) {
            let name = process.strings.intern(function);
            let activity = Activity::Call(Call::new(Api::CudaRuntime, name));
            watch
                .add(&process, &Event { start_ns: 0, end_ns: 0, thread: 1, correlation, activity });
        }
        watch.kernels.insert(NonZeroU64::MIN, kernels);
        watch.finish().map(|(node, call)| (node.ordinal, call)).collect()
    }

    #[test]
    fn kernels_get_their_calls_unless_the_graph_is_not_what_was_captured() {
        let capture = "cudaStreamBeginCapture cudaLaunchKernel cudaMemsetAsync cuLaunchKernelEx cudaStreamEndCapture";
        let made = format!("{capture} cudaGraphInstantiateWithFlags");
        assert_eq!(nodes(&made, 2), [(0, 2), (2, 4)]);
        assert_eq!(nodes(&made, 3), []);
        assert_eq!(nodes(&format!("{capture} {made}"), 2), []);
    }
}
