//! What encloses a sample or a launch, stored as a tree so that common callers are stored once.
//!
//! Samples and launches share the tree, so one who wants only call stacks starts from the samples,
//! or leaves out the frames of regions.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::region::{Region, RegionKind};
use super::strings::{StringId, Strings};

/// What sort of thing a [`Frame`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    /// A compiled function.
    Native,
    /// A Python function, whose module is its file.
    Python {
        /// The line on which it begins. The methods of a file often have one name.
        first_line: u32,
    },
    /// A named part of the program, or an operator.
    Region(RegionKind),
}

/// One step of a context: a place in a function, an operator or a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// What sort it is.
    pub kind: FrameKind,
    /// The name of the function (demangled), operator or region. A name in square brackets is a remark, such as `[stack cut]`.
    pub function: StringId,
    /// The path of the program or library.
    pub module: Option<StringId>,
    /// The source file.
    pub file: Option<StringId>,
    /// The line that was running or, in a caller, the line of the call.
    pub line: Option<u32>,
    /// Whether the compiler merged the function into its caller.
    pub inlined: bool,
}

impl Frame {
    /// A compiled function, of which only the file that holds it is known.
    pub fn native(function: StringId, module: Option<StringId>) -> Self {
        Self { kind: FrameKind::Native, function, module, file: None, line: None, inlined: false }
    }

    /// A line of a Python function.
    pub fn python(function: StringId, file: Option<StringId>, first_line: u32, line: u32) -> Self {
        let kind = FrameKind::Python { first_line };
        let line = Some(line).filter(|&line| line != 0);
        Self { kind, function, module: file, file, line, inlined: false }
    }

    /// The line on which its function begins, if that is Python's.
    pub fn first_python_line(&self) -> Option<u32> {
        if let FrameKind::Python { first_line } = self.kind { Some(first_line) } else { None }
    }

    /// Whether it is of a Python function.
    pub fn is_python(&self) -> bool {
        self.first_python_line().is_some()
    }

    /// The region that it is, if it is one other than an operator.
    pub fn region(&self) -> Option<Region> {
        self.any_region().filter(|region| !region.kind.is_operator())
    }

    fn any_region(&self) -> Option<Region> {
        match self.kind {
            FrameKind::Region(kind) => Some(Region { kind, name: self.function }),
            _ => None,
        }
    }
}

impl From<Region> for Frame {
    fn from(Region { kind, name }: Region) -> Self {
        let kind = FrameKind::Region(kind);
        Self { kind, function: name, module: None, file: None, line: None, inlined: false }
    }
}

/// A context in [`Contexts`]: its innermost frame, and the context around that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ContextId(u32);

impl ContextId {
    /// Ids count from 0 with no gaps, and a context's is below those inside it.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The distinct contexts of a process: the call stacks of its samples, and what enclosed its
/// launches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contexts(IndexSet<(Option<ContextId>, Frame), RandomState>);

impl Contexts {
    /// The context of `frame` inside `caller`, which is added if it is new.
    pub fn intern(&mut self, caller: Option<ContextId>, frame: Frame) -> ContextId {
        ContextId(self.0.insert_full((caller, frame)).0 as u32)
    }

    /// The innermost frame of a context.
    pub fn frame(&self, context: ContextId) -> &Frame {
        &self.0[context.index()].1
    }

    /// A context without its innermost frame.
    pub fn caller(&self, context: ContextId) -> Option<ContextId> {
        self.0[context.index()].0
    }

    /// A context, then the one around it, and so on outwards.
    pub fn outwards(&self, context: ContextId) -> impl Iterator<Item = ContextId> {
        std::iter::successors(Some(context), |&context| self.caller(context))
    }

    /// Every context, each before those inside it.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = ContextId> + DoubleEndedIterator + use<> {
        (0..self.0.len() as u32).map(ContextId)
    }

    /// The regions among the frames of a context, innermost first.
    pub fn regions_outwards(&self, context: ContextId) -> impl Iterator<Item = Region> {
        self.outwards(context).filter_map(|context| self.frame(context).region())
    }

    /// Of the regions of a context, the one that began last.
    pub fn innermost_region(&self, context: ContextId) -> Option<Region> {
        self.regions_outwards(context).next()
    }

    /// The operators of a context, innermost first.
    pub fn operators_outwards(&self, context: ContextId) -> impl Iterator<Item = Region> {
        let regions = self.outwards(context).filter_map(|it| self.frame(it).any_region());
        regions.filter(|region| region.kind.is_operator())
    }

    /// The names of the regions of a context, outermost first.
    pub fn region_path<'a>(&self, context: ContextId, strings: &'a Strings) -> Vec<&'a str> {
        let names = self.regions_outwards(context).map(|region| &strings[region.name]);
        let mut path: Vec<_> = names.collect();
        path.reverse();
        path
    }
}
