//! A kernel's regions, its operator, its collective, its calls and its quantities, which the view `launches` shows.
//!
//! rocpd has no columns for those, so they are in the `extdata` of the kernel's event, which every
//! reader of rocpd passes over.

use std::fmt::Write;
use std::rc::Rc;

use foldhash::HashMap;
use gable_model::timeline::{Collective, ContextId, Event, Kernel, Ordered, Process, Region};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::descriptions::Descriptions;
use super::origins::OriginRecord;
use super::rows::Cell;
use crate::trace::launch_regions::Enclosing;

/// What the `extdata` of a kernel of several calls begins with, so that others need no parsing.
pub const CALLS_PREFIX: &str = r#"{"calls":"#;
/// The same for a kernel whose collective is described. It stands for one call.
pub const COLLECTIVE_PREFIX: &str = r#"{"collective":"#;

#[derive(Serialize, Deserialize)]
pub struct CollectiveRecord {
    name: String,
    bytes: Option<u64>,
    group: Option<String>,
    ranks: Option<u32>,
}

impl CollectiveRecord {
    fn of(Collective { name, bytes, group, ranks }: Collective, process: &Process) -> Self {
        let text = |id| String::from(&process.strings[id]);
        Self { name: text(name), bytes, group: group.map(text), ranks }
    }

    pub fn add_to(self, correlation: u64, process: &mut Process) {
        let Self { name, bytes, group, ranks } = self;
        let name = process.strings.intern(&name);
        let group = group.map(|group| process.strings.intern(&group));
        process.collectives.insert(correlation, Collective { name, bytes, group, ranks });
    }
}

/// Makes the `extdata` of the kernels of one process.
pub struct KernelExtras<'a> {
    trace: &'a Ordered,
    /// That of a kernel which has only its context and its operator.
    by_context: HashMap<(Option<ContextId>, Option<Region>), Rc<str>>,
}

impl<'a> KernelExtras<'a> {
    pub fn new(trace: &'a Ordered) -> Self {
        Self { trace, by_context: HashMap::default() }
    }

    pub fn of<'n>(
        &mut self,
        event: &Event,
        kernel: &Kernel,
        quantities: impl Iterator<Item = (&'n str, f64)>,
        ids: &mut Descriptions<'a>,
    ) -> rusqlite::Result<Cell> {
        let key = (kernel.context, self.trace.operator_of(event));
        let regions = match self.by_context.get(&key) {
            Some(known) => known.clone(),
            None => {
                let text = self.regions(key, ids)?;
                self.by_context.entry(key).or_insert(text.into()).clone()
            }
        };
        let mut fields = String::new();
        if kernel.calls != 1 {
            _ = write!(fields, r#""calls":{},"#, kernel.calls);
        } else if let Some(&collective) = self.trace.process.collectives.get(&event.correlation) {
            let record = CollectiveRecord::of(collective, &self.trace.process);
            _ = write!(fields, r#""collective":{},"#, json!(record));
        }
        if kernel.is_example {
            _ = write!(fields, r#""weight":{},"#, kernel.calls);
        }
        quantities.for_each(|(name, value)| _ = write!(fields, r#""{name}":{value},"#));
        if fields.is_empty() {
            return Ok(Cell::Text(regions));
        }
        fields += regions.trim_matches(['{', '}']);
        Ok(format!("{{{}}}", fields.trim_end_matches(',')).into())
    }

    fn regions(
        &self,
        (context, operator): (Option<ContextId>, Option<Region>),
        ids: &mut Descriptions<'a>,
    ) -> rusqlite::Result<String> {
        let process = &self.trace.process;
        let mut fields = json!({});
        if let Some(Enclosing { innermost, path }) =
            context.and_then(|it| Enclosing::of(it, process))
        {
            fields["region"] = ids.text(innermost)?.into();
            fields["path"] = ids.text(path)?.into();
        }
        if let Some((operator, origin)) = operator.and_then(|it| Some((it.name, it.kind.origin()?)))
        {
            fields["operator"] = ids.string(operator)?.into();
            fields["origin"] =
                ids.text(json!(OriginRecord::of(origin, process)).to_string())?.into();
        }
        Ok(fields.to_string())
    }
}
