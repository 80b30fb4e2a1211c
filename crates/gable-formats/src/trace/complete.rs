//! Fills in what an imported trace implies but does not state.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use foldhash::{HashMap, HashSet};
use gable_model::timeline::{
    Activity, AgentId, Direction, Event, GraphLaunch, GraphNode, Ordered, Sorter, StringId,
};
use gable_model::{ScanError, Warning, WarningCode};
use indexmap::IndexMap;

use super::untrue_times;

/// The calls that launch a graph, with any ending such as `_spt` or `_v10000`.
const LAUNCH_CALLS: [&str; 3] = ["hipGraphLaunch", "cudaGraphLaunch", "cuGraphLaunch"];

pub(super) fn complete(trace: Ordered) -> Result<Ordered, ScanError> {
    untrue_times::mend(recover_graph_launches(add_counted_kernels(trace)?)?)
}

/// A run that collected counters but traced no kernels still says when each kernel ran.
fn add_counted_kernels(trace: Ordered) -> Result<Ordered, ScanError> {
    if trace.census.counters == 0 || trace.census.kernels > 0 {
        return Ok(trace);
    }
    let mut sorter = Sorter::default();
    let mut dispatches = HashSet::default();
    trace.try_for_all(|event| {
        if let Activity::Counter(counter) = event.activity
            && dispatches.insert(counter.kernel.dispatch)
        {
            sorter.push(Event { activity: Activity::Kernel(counter.kernel), ..*event })?;
        }
        sorter.push(*event)
    })?;
    sorter.finish(trace.process)
}

/// What a piece of work was. Launches whose work is the same are taken to be of one graph.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Work {
    Kernel(StringId),
    Transfer(Direction),
}

struct GraphCall {
    call: Event,
    agent: Option<AgentId>,
    /// The executable that the trace itself gives its work.
    stated: Option<NonZeroU64>,
    /// For each piece: its dispatch, or none for a copy; its place among the events; what it was.
    work: Vec<(Option<u64>, u64, Work)>,
}

/// All the work of a graph launch has the correlation id of the call. So a trace with those calls
/// and no summaries gets the summaries and, if it lacks them, the graph ids of the work.
pub(super) fn recover_graph_launches(trace: Ordered) -> Result<Ordered, ScanError> {
    let mut launches =
        if trace.census.graph_launches == 0 { find_launches(&trace)? } else { Vec::new() };
    if launches.is_empty() {
        return Ok(trace);
    }
    let has_ids = launches.iter().any(|launch| launch.stated.is_some());
    // Where graphs are attributed, a call with no work is one that failed.
    launches.retain(|launch| !has_ids || launch.stated.is_some());
    let mut sorter = Sorter::default();
    let mut graphs = HashMap::default();
    let mut nodes = BTreeMap::new();
    for launch in &mut launches {
        launch.work.sort_by_key(|&(dispatch, place, _)| (dispatch.is_none(), dispatch, place));
        let mut executable = launch.stated;
        if !has_ids && !launch.work.is_empty() {
            let next = NonZeroU64::MIN.saturating_add(graphs.len() as u64);
            let sequence: Vec<Work> = launch.work.iter().map(|&(.., work)| work).collect();
            let found = *graphs.entry(sequence).or_insert(next);
            let node = |ordinal| GraphNode { executable: found, ordinal };
            nodes.extend(launch.work.iter().zip(0..).map(|(&(_, place, _), at)| (place, node(at))));
            executable = Some(found);
        }
        let kernels = launch.work.iter().filter(|(dispatch, ..)| dispatch.is_some()).count() as u64;
        let activity =
            Activity::GraphLaunch(GraphLaunch { executable, agent: launch.agent, kernels });
        sorter.push(Event { activity, ..launch.call })?;
    }
    let mut places = 0..;
    trace.try_for_all(|event| {
        let mut event = *event;
        match (places.next().and_then(|place| nodes.remove(&place)), &mut event.activity) {
            (Some(node), Activity::Kernel(kernel)) => kernel.placement.graph = Some(node),
            (Some(node), Activity::Transfer(transfer)) => transfer.placement.graph = Some(node),
            _ => {}
        }
        sorter.push(event)
    })?;
    let mut process = trace.process;
    process.warnings.extend((!has_ids).then(|| recovery_warning(&launches)));
    sorter.finish(process)
}

/// The calls that launched a graph, in time order, each with its work.
fn find_launches(trace: &Ordered) -> Result<Vec<GraphCall>, ScanError> {
    let is_launch = |name: &str| {
        let ending = LAUNCH_CALLS.iter().find_map(|call| name.strip_prefix(call));
        ending.is_some_and(|ending| ending.is_empty() || ending.starts_with('_'))
    };
    let strings = trace.process.strings.iter();
    let names: Vec<_> = strings.filter(|(_, name)| is_launch(name)).map(|(id, _)| id).collect();
    let mut launches = IndexMap::<u64, GraphCall>::new();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    trace.for_each(|event| {
        if matches!(event.activity, Activity::Call(call) if names.contains(&call.name))
            && event.correlation != 0
        {
            let launch = GraphCall { call: *event, agent: None, stated: None, work: Vec::new() };
            launches.entry(event.correlation).or_insert(launch);
        }
    })?;
    let mut place = 0;
    trace.for_each(|event| {
        if let (Some(at), Some(launch)) = (event.placement(), launches.get_mut(&event.correlation))
        {
            launch.agent.get_or_insert(at.agent);
            launch.stated = launch.stated.or(at.graph.map(|node| node.executable));
            launch.work.extend(match event.activity {
                Activity::Kernel(kernel) => {
                    let name = trace.process.symbol(kernel.symbol).name;
                    Some((Some(kernel.dispatch), place, Work::Kernel(name)))
                }
                Activity::Transfer(transfer) => {
                    Some((None, place, Work::Transfer(transfer.direction)))
                }
                _ => None,
            });
        }
        place += 1;
    })?;
    Ok(launches.into_values().collect())
}

fn recovery_warning(launches: &[GraphCall]) -> Warning {
    let mut message = "the trace has no graph ids, so graph launches were recovered from \
                       correlation ids; launches that ran the same kernels count as one graph"
        .to_owned();
    let idle = launches.iter().filter(|launch| launch.work.is_empty()).count();
    if idle > 0 {
        let all = launches.len();
        message += &format!(", and {idle} of the {all} failed or have no work in the trace");
    }
    Warning::of(WarningCode::RecoveredGraphs, message)
}
