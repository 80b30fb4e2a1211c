//! Recording a program's timeline: GPU work, API calls, markers, and sampled call stacks.

mod attach;
mod companion;
mod counting;
mod record;
mod result;
mod settings;
pub mod timemory;

pub use gable_collect::trace::{
    Backend, Domain, Hooks, Keys, Period, RecordError, Regions, Rocprofv3, Standby,
};
pub use gable_wire::records::markers::SELECTED_RANGES;
pub use gable_wire::records::regions::Subject;

pub(crate) use attach::record_attached;
pub use attach::{Running, attach, standby};
pub use companion::accompany;
pub use counting::count;
pub(crate) use record::record_patched;
pub use record::{record, sample};
pub use result::{Contents, ProbeCost, Saved, Summary, Traced};
pub use settings::{Domains, Output, Settings};
