//! Which of Kokkos, OpenMP, MPI, PyTorch and the threads library the runtime follows.

use std::path::Path;
use std::process::Command;

use gable_model::timeline::Resource;

use gable_wire::records::operators::OPERATORS_SETTING;
use gable_wire::records::regions::{
    KOKKOS_LENGTH_SETTING, KOKKOS_PREFIX_SETTING, KOKKOS_VARIABLES, LOAD_IN_KOKKOS_SETTING,
    RESOURCES_SETTING, SUBJECTS_SETTING, Subject,
};

/// The regions to record, and how.
#[derive(Clone, Debug, Default)]
pub struct Hooks {
    /// Their sorts.
    pub subjects: Vec<Subject>,
    /// Whether Kokkos is made to load the runtime, unless the user has named a tool.
    pub load_in_kokkos: bool,
    /// Whether PyTorch's operators and ranges are recorded.
    pub operators: bool,
    /// With one, even an empty one, Kokkos's labels are spelled as by rocprofiler-systems.
    pub kokkos_prefix: Option<String>,
    /// Labels of Kokkos that are this long are left out; 0 for no limit.
    pub kokkos_length: u32,
    /// What each region is measured in besides time.
    pub resources: Vec<Resource>,
    /// More settings of the recording, such as [`Service::setting`](crate::patching::Service).
    pub more: Vec<(&'static str, String)>,
}

impl Hooks {
    /// Those that follow every library.
    pub fn all() -> Self {
        let subjects =
            [Subject::KOKKOS, Subject::TEAMS, &[Subject::Mpi], Subject::THREADS].concat();
        Self { subjects, load_in_kokkos: true, operators: true, ..Self::default() }
    }

    /// The settings of a recording that has them.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let subjects = self.subjects.iter().fold(0, |mask, subject| mask | subject.bit());
        let resources = self.resources.iter().fold(0, |mask, resource| mask | resource.bit());
        let mut settings = vec![
            (SUBJECTS_SETTING, subjects.to_string()),
            (RESOURCES_SETTING, resources.to_string()),
            (KOKKOS_LENGTH_SETTING, self.kokkos_length.to_string()),
        ];
        settings.extend(self.load_in_kokkos.then(|| (LOAD_IN_KOKKOS_SETTING, String::new())));
        settings.extend(self.operators.then(|| (OPERATORS_SETTING, String::new())));
        settings.extend(self.kokkos_prefix.clone().map(|prefix| (KOKKOS_PREFIX_SETTING, prefix)));
        settings.extend(self.more.clone());
        settings
    }

    /// Names the runtime as Kokkos's tool. It adds the old variable itself where that is needed.
    pub fn offer_to_kokkos(&self, command: &mut Command, runtime: &Path) {
        let is_set = |variable| std::env::var_os(variable).is_some_and(|tool| !tool.is_empty());
        if self.load_in_kokkos && !KOKKOS_VARIABLES.into_iter().any(is_set) {
            command.env(KOKKOS_VARIABLES[0], runtime).env_remove(KOKKOS_VARIABLES[1]);
        }
    }
}
