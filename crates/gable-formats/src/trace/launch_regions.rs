//! The regions around each launch, as the exports name them.

use foldhash::HashMap;
use gable_model::timeline::{ContextId, Kernel, Process};

const SEPARATOR: &str = "/";

/// The regions that a kernel was launched in.
pub struct Enclosing<'a> {
    pub innermost: &'a str,
    /// All of them, outermost first.
    pub path: String,
}

impl<'a> Enclosing<'a> {
    /// `None` if the context has no region.
    pub fn of(context: ContextId, process: &'a Process) -> Option<Self> {
        let names = process.contexts.region_path(context, &process.strings);
        Some(Self { innermost: names.last()?, path: names.join(SEPARATOR) })
    }
}

/// Works out the regions of each context of a process once.
pub struct LaunchRegions<'a> {
    process: &'a Process,
    known: HashMap<ContextId, Option<Enclosing<'a>>>,
}

impl<'a> LaunchRegions<'a> {
    pub fn new(process: &'a Process) -> Self {
        Self { process, known: HashMap::default() }
    }

    pub fn of(&mut self, kernel: &Kernel) -> Option<&Enclosing<'a>> {
        let context = kernel.context?;
        self.known.entry(context).or_insert_with(|| Enclosing::of(context, self.process)).as_ref()
    }
}
