//! Gives each kernel the context of its launch.
//!
//! A GPU runs its kernels long after their calls, so only the correlation id leads from a kernel
//! to its regions. A CPU's kernel has no call: it runs on the thread that reached it.

use foldhash::HashMap;

use super::autograd::Autograd;
use super::captures::CaptureWatch;
use super::contexts::{ContextId, Contexts};
use super::enclosure::{Enclosure, Extent};
use super::event::{Activity, Counter, Event, GraphNode};
use super::process::Process;
use super::region::Region;

/// Consecutive numbers that have one context.
#[derive(Clone, Copy)]
struct Stretch {
    first: u64,
    last: u64,
    context: Option<ContextId>,
}

/// Contexts by number. Calls are numbered as they are made, so a region's take one entry.
#[derive(Default)]
struct ContextTable(Vec<Stretch>);

impl ContextTable {
    fn insert(&mut self, number: u64, context: Option<ContextId>) {
        match self.0.last_mut() {
            // A driver's call shares its id with the runtime's call around it.
            Some(top) if (top.first..=top.last).contains(&number) => {}
            Some(top) if top.context == context && top.last.checked_add(1) == Some(number) => {
                top.last = number;
            }
            _ => self.0.push(Stretch { first: number, last: number, context }),
        }
    }

    /// Readies it for looking up. A number that was given twice keeps one of its contexts.
    fn sort(&mut self) {
        self.0.sort_unstable_by_key(|stretch| stretch.first);
        self.0.dedup_by(|later, earlier| later.last <= earlier.last);
    }

    /// `hint` is where the last search ended, and the next number is usually there or just after.
    fn get(&self, number: u64, hint: &mut usize) -> Option<Option<ContextId>> {
        let holds = |place: usize| {
            self.0
                .get(place)
                .is_some_and(|stretch| (stretch.first..=stretch.last).contains(&number))
        };
        let near = (*hint..*hint + 2).find(|&place| holds(place));
        *hint = near.unwrap_or_else(|| self.0.partition_point(|stretch| stretch.last < number));
        holds(*hint).then(|| self.0[*hint].context)
    }
}

/// The contexts of the launches of one process.
#[derive(Default)]
pub(super) struct LaunchContexts {
    by_correlation: ContextTable,
    /// By the place, in time order, among the kernels that have no correlation id.
    by_place: ContextTable,
    /// Those of the calls that were captured as the kernels of graphs.
    pub by_node: HashMap<GraphNode, ContextId>,
}

impl LaunchContexts {
    pub fn has_any(&self) -> bool {
        !self.by_correlation.0.is_empty() || !self.by_place.0.is_empty()
    }

    /// `None` if the trace lacks the call, and `Some(None)` if nothing enclosed it.
    pub fn of_call(&self, correlation: u64) -> Option<Option<ContextId>> {
        self.by_correlation.get(correlation, &mut 0)
    }

    /// A function that takes all the events in time order, and fills in the missing contexts.
    pub fn assigner(&self) -> impl FnMut(&mut Event) {
        let mut correlation_hint = 0;
        let mut place_hint = 0;
        let mut place = 0;
        move |event| match (&mut event.activity, event.correlation) {
            (Activity::Kernel(kernel), 0) => {
                let found = || self.by_place.get(place, &mut place_hint).flatten();
                kernel.context = kernel.context.or_else(found);
                place += 1;
            }
            (Activity::Kernel(kernel) | Activity::Counter(Counter { kernel, .. }), id @ 1..) => {
                let found = || self.by_correlation.get(id, &mut correlation_hint).flatten();
                kernel.context = kernel.context.or_else(found);
            }
            _ => {}
        }
    }
}

/// Which table an answer is for, and its number there.
enum Entry {
    Correlation(u64),
    Place(u64),
}

#[derive(Default)]
struct Answers {
    launches: LaunchContexts,
    /// The last context with those around it, outermost first. The next one mostly shares them.
    path: Vec<(Region, ContextId)>,
}

impl Answers {
    fn add(&mut self, contexts: &mut Contexts, entry: Entry, regions: &[Region]) {
        let same = self.path.iter().zip(regions).take_while(|((known, _), new)| known == *new);
        let shared = same.count();
        self.path.truncate(shared);
        let mut context = self.path.last().map(|&(_, context)| context);
        for &region in &regions[shared..] {
            let inner = contexts.intern(context, region.into());
            self.path.push((region, inner));
            context = Some(inner);
        }
        match entry {
            Entry::Correlation(id) => self.launches.by_correlation.insert(id, context),
            Entry::Place(place) => self.launches.by_place.insert(place, context),
        }
    }
}

/// Takes the events of a process in time order, and adds the contexts of its launches to it.
pub(super) struct ContextFinder<'a> {
    process: &'a mut Process,
    enclosure: Enclosure<Entry>,
    answers: Answers,
    uncorrelated_kernels: u64,
    autograd: Autograd,
    /// Only operators are taken from the time of a capture.
    captures: Option<CaptureWatch>,
}

impl<'a> ContextFinder<'a> {
    pub fn new(process: &'a mut Process, has_operators: bool) -> Self {
        let captures = has_operators.then(CaptureWatch::default);
        let enclosure = Enclosure::default();
        let autograd = Autograd::of(process);
        Self {
            process,
            autograd,
            captures,
            enclosure,
            answers: Answers::default(),
            uncorrelated_kernels: 0,
        }
    }

    pub fn add(&mut self, event: &Event) {
        self.captures.iter_mut().for_each(|captures| captures.add(self.process, event));
        let question = self.question(event);
        let contexts = &mut self.process.contexts;
        let mut answer = |entry, regions: &[Region]| self.answers.add(contexts, entry, regions);
        match question {
            Some((extent, entry)) => self.enclosure.ask(event, extent, entry, &mut answer),
            None => self.enclosure.add(event, &mut answer),
        }
    }

    fn question(&mut self, event: &Event) -> Option<(Extent, Entry)> {
        match (&event.activity, event.correlation) {
            (Activity::Call(_) | Activity::GraphLaunch(_), id @ 1..) => {
                let mut extent = Extent::of(event);
                extent.on_behalf_of = self.autograd.caller(self.process, event);
                Some((extent, Entry::Correlation(id)))
            }
            (Activity::Kernel(kernel), 0) => {
                let entry = Entry::Place(self.uncorrelated_kernels);
                self.uncorrelated_kernels += 1;
                // Of several runs, only the start is a time at which something happened.
                let mut extent = match kernel.calls {
                    1 => Extent::of(event),
                    _ => Extent::instant(event.start_ns),
                };
                extent.is_merged = kernel.calls != 1;
                extent.own_name = Some(self.process.kernel_name(kernel));
                self.process.is_cpu(kernel.placement.agent).then_some((extent, entry))
            }
            _ => None,
        }
    }

    pub fn finish(mut self) -> LaunchContexts {
        let contexts = &mut self.process.contexts;
        self.enclosure.finish(&mut |entry, regions| self.answers.add(contexts, entry, regions));
        let mut launches = self.answers.launches;
        launches.by_correlation.sort();
        launches.by_place.sort();
        let nodes = self.captures.into_iter().flat_map(CaptureWatch::finish);
        let nodes = nodes.filter_map(|(node, call)| Some((node, launches.of_call(call)??)));
        launches.by_node = nodes.collect();
        launches
    }
}
