//! A kernel's regions, its calls and its quantities, which the view `launches` shows.
//!
//! rocpd has no columns for those, so they are in the `extdata` of the kernel's event, which every
//! reader of rocpd passes over.

use std::fmt::Write;
use std::rc::Rc;

use foldhash::HashMap;
use gable_model::timeline::{ContextId, Kernel, Process};

use super::descriptions::Descriptions;
use super::rows::Cell;
use crate::trace::launch_regions::Enclosing;

/// What the `extdata` of a kernel of several calls begins with, so that others need no parsing.
pub const CALLS_PREFIX: &str = r#"{"calls":"#;

/// Makes the `extdata` of the kernels of one process.
pub struct KernelExtras<'a> {
    process: &'a Process,
    /// That of a kernel which has only its context.
    by_context: HashMap<Option<ContextId>, Rc<str>>,
}

impl<'a> KernelExtras<'a> {
    pub fn new(process: &'a Process) -> Self {
        Self { process, by_context: HashMap::default() }
    }

    pub fn of<'n>(
        &mut self,
        kernel: &Kernel,
        quantities: impl Iterator<Item = (&'n str, f64)>,
        ids: &mut Descriptions<'a>,
    ) -> rusqlite::Result<Cell> {
        let regions = match self.by_context.get(&kernel.context) {
            Some(known) => known.clone(),
            None => {
                let text = self.regions(kernel.context, ids)?;
                self.by_context.entry(kernel.context).or_insert(text.into()).clone()
            }
        };
        let mut fields = String::new();
        if kernel.calls != 1 {
            _ = write!(fields, r#""calls":{},"#, kernel.calls);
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
        context: Option<ContextId>,
        ids: &mut Descriptions<'a>,
    ) -> rusqlite::Result<String> {
        let enclosing = context.and_then(|context| Enclosing::of(context, self.process));
        let Some(Enclosing { innermost, path }) = enclosing else { return Ok("{}".into()) };
        let region = ids.text(innermost)?;
        let path = ids.text(path)?;
        Ok(format!(r#"{{"region":{region},"path":{path}}}"#))
    }
}
