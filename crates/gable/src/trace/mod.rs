//! Recording a program's timeline: GPU work, API calls, markers, and sampled call stacks.

mod companion;
mod record;
mod result;
mod settings;
pub mod timemory;

pub use gable_collect::trace::{
    Backend, Domain, Hooks, Period, RecordError, Regions, Rocprofv3, Standby,
};
pub use gable_wire::records::regions::Subject;

pub use companion::accompany;
pub(crate) use record::record_patched;
pub use record::{attach, record, sample, standby};
pub use result::{Contents, ProbeCost, Saved, Summary, Traced};
pub use settings::{Domains, Output, Settings};
