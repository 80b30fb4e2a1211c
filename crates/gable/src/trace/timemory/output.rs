//! Which files to write.

use std::path::PathBuf;

use gable_formats::trace::Format;
use gable_formats::trace::timemory::{Component, Layout};

pub(super) const METADATA: &str = "metadata.json";
const ROCPD: &str = "rocpd.db";

/// What to write.
#[derive(Clone, Debug)]
pub struct Output {
    /// It and the prefix may hold name keys.
    pub directory: PathBuf,
    /// The same without the time, on which the ranks of a job may not agree.
    pub undated: PathBuf,
    /// What the name of each file begins with.
    pub prefix: String,
    /// Whether all processes share their profiles.
    pub collapse_processes: bool,
    /// Whether they share their Perfetto file.
    pub combine_traces: bool,
    /// Whether each process that loads the runtime records a region for all of itself.
    pub has_root: bool,
    /// Whether the names of a process's files have its id.
    pub use_pid: bool,
    /// The name of the Perfetto file, if there is to be one.
    pub perfetto: Option<String>,
    /// Whether each process gets a database.
    pub rocpd: bool,
    /// Empty if there are to be no profiles.
    pub components: Vec<Component>,
    /// The shape and the units of the profiles.
    pub layout: Layout,
    /// Whether each profile also comes as an [`Update::Table`](crate::Update::Table).
    pub print: bool,
    /// Whether each is written as text.
    pub text: bool,
    /// Whether each is written as JSON, with a list of its rows.
    pub json_list: bool,
    /// Whether each is written as JSON, with a tree of them.
    pub json_tree: bool,
}

impl Output {
    /// Whether any file is of all processes together.
    pub(super) fn has_shared_files(&self) -> bool {
        !self.names(true).is_empty()
    }

    pub(super) fn profiles(&self, shared: bool) -> &[Component] {
        if self.collapse_processes == shared { &self.components } else { &[] }
    }

    pub(super) fn timelines(&self, shared: bool) -> impl Iterator<Item = (Format, &str)> {
        let perfetto = self.perfetto.as_deref().filter(|_| self.combine_traces == shared);
        let rocpd = (self.rocpd && !shared).then_some((Format::Rocpd, ROCPD));
        perfetto.map(|name| (Format::Perfetto, name)).into_iter().chain(rocpd)
    }

    /// The files that all processes share, or those that each has for itself.
    pub(super) fn names(&self, shared: bool) -> Vec<String> {
        let profiles = self.profiles(shared).iter();
        (profiles.flat_map(|at| ["txt", "json"].map(|end| format!("{}.{end}", at.name))))
            .chain(self.timelines(shared).map(|(_, name)| name.into()))
            .chain((!shared).then(|| METADATA.into()))
            .collect()
    }
}
