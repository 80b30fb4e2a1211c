//! Decides which launches are counted, and in which pass.

use std::collections::HashMap;

use gable_cupti::callback::LaunchArguments;
use gable_wire::hash;
use gable_wire::records::{ProfileOrder, Rotation};

use super::launcher;
use super::rotation::{Rotor, Turn};
use crate::recorder::thread_id;
use crate::scope;

/// A launch, with what surrounds it.
pub(super) struct Candidate<'a> {
    pub launch: LaunchArguments<'a>,
    pub label: Vec<u8>,
    pub in_range: bool,
    gpu: [u8; 16],
    /// A hash of its name and label.
    kernel: u64,
    pub kind: u64,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(launch: LaunchArguments<'a>, gpu: [u8; 16], order: &ProfileOrder) -> Self {
        let join = |parts: &[u64]| {
            parts.iter().fold(0, |state: u64, part| hash(&(state ^ part).to_le_bytes()))
        };
        let label = scope::label();
        let kernel = join(&[hash(launch.name.to_bytes()), hash(&label)]);
        let shape = [launch.grid, launch.block, [launch.dynamic_shared_bytes; 3]];
        let shape =
            hash(shape.map(|sides| sides.map(u32::to_le_bytes)).as_flattened().as_flattened());
        let kind = join(&[kernel, hash(&gpu), if order.by_shape { shape } else { 0 }]);
        Self { launch, label, in_range: scope::is_in_range(), gpu, kernel, kind }
    }
}

/// Asked before each launch, and told afterwards if it took place.
pub(super) enum Chooser {
    /// A rerun counts what the launcher lists.
    List {
        places: HashMap<u64, &'static [[u64; 2]]>,
        /// By thread and kind.
        launched: HashMap<(u32, u64), u64>,
    },
    /// A multiplexed run has no earlier run to go by.
    Rotate(Filter, Rotor),
}

impl Chooser {
    pub(super) fn new(order: &'static ProfileOrder) -> Self {
        let Some(rotation) = &order.rotation else {
            let places = order.listed.iter().map(|listed| (listed.kind, &listed.places[..]));
            return Self::List { places: places.collect(), launched: HashMap::new() };
        };
        let filter = Filter { order, rotation, dispatches: 0, kernels: HashMap::new() };
        let is_brief = rotation.budget_ms.is_some();
        Self::Rotate(
            filter,
            Rotor::new(order.passes.len(), rotation.common_passes as usize, is_brief),
        )
    }

    /// Whether the user's selection has it.
    pub(super) fn selects(&mut self, candidate: &Candidate<'_>) -> bool {
        match self {
            Self::List { .. } => true,
            Self::Rotate(filter, _) => filter.selects(candidate),
        }
    }

    /// Whether it is the first selected launch of its kind in a rotation.
    pub(super) fn is_new(&mut self, candidate: &Candidate<'_>) -> bool {
        match self {
            Self::List { .. } => false,
            Self::Rotate(filter, rotor) => {
                !rotor.knows(candidate.kind) && filter.selects(candidate)
            }
        }
    }

    /// `due` is the pass that is quickest to count now, if the counters tell.
    pub(super) fn turn(
        &mut self,
        candidate: &Candidate<'_>,
        uses_matrix: bool,
        due: Option<usize>,
    ) -> Option<Turn> {
        match self {
            Self::List { places, launched } => {
                let places = places.get(&candidate.kind)?;
                let place = launched.get(&(thread_id(), candidate.kind)).copied().unwrap_or(0);
                let [first, _] = places.get(places.partition_point(|[_, last]| *last < place))?;
                (*first <= place).then(Turn::default)
            }
            Self::Rotate(filter, rotor) => {
                filter.selects(candidate).then(|| rotor.turn(candidate.kind, uses_matrix, due))?
            }
        }
    }

    pub(super) fn launched(&mut self, candidate: &Candidate<'_>, counted: Option<Turn>) {
        match self {
            Self::List { places, launched } if places.contains_key(&candidate.kind) => {
                *launched.entry((thread_id(), candidate.kind)).or_default() += 1;
            }
            Self::List { .. } => {}
            Self::Rotate(filter, rotor) => {
                if filter.selects(candidate) {
                    rotor.launched(candidate.kind, counted);
                }
                filter.dispatches += 1;
                filter.kernel(candidate).launches += 1;
            }
        }
    }
}

/// The user's selection, applied as the launches come.
pub(super) struct Filter {
    order: &'static ProfileOrder,
    rotation: &'static Rotation,
    dispatches: u64,
    kernels: HashMap<u64, Kernel>,
}

struct Kernel {
    is_named: bool,
    launches: u64,
}

impl Filter {
    fn kernel(&mut self, candidate: &Candidate<'_>) -> &mut Kernel {
        self.kernels.entry(candidate.kernel).or_insert_with(|| Kernel {
            is_named: launcher::allows_counting(
                self.order,
                &candidate.label,
                candidate.launch.name.to_bytes(),
            ),
            launches: 0,
        })
    }

    fn selects(&mut self, candidate: &Candidate<'_>) -> bool {
        let allows = |stretches: &[[u64; 2]], place| {
            stretches.is_empty() || stretches.iter().any(|&[a, b]| (a..=b).contains(&place))
        };
        let Kernel { is_named, launches } = *self.kernel(candidate);
        is_named
            && allows(&self.rotation.iterations, launches + 1)
            && allows(&self.rotation.dispatches, self.dispatches)
            && (candidate.in_range || self.order.range.is_none())
            && self.rotation.gpu.is_none_or(|gpu| gpu == candidate.gpu)
    }
}
