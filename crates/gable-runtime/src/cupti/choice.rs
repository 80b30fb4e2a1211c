//! Decides which launches are counted, and in which pass.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use gable_cupti::callback::LaunchArguments;
use gable_wire::records::{ProfileOrder, Rotation};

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
        // This hasher has no seed, so every process of every run agrees.
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let label = scope::label();
        let kernel = hasher.hash_one((launch.name, &label));
        let shape = (launch.grid, launch.block, launch.dynamic_shared_bytes);
        let kind = hasher.hash_one((kernel, gpu, order.by_shape.then_some(shape)));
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
        let needs_range = order.range.is_some();
        let filter = Filter { rotation, needs_range, dispatches: 0, kernels: HashMap::new() };
        Self::Rotate(filter, Rotor::new(order.passes.len(), rotation.common_passes as usize))
    }

    pub(super) fn turn(&mut self, candidate: &Candidate<'_>, uses_matrix: bool) -> Option<Turn> {
        match self {
            Self::List { places, launched } => {
                let places = places.get(&candidate.kind)?;
                let place = launched.get(&(thread_id(), candidate.kind)).copied().unwrap_or(0);
                let [first, _] = places.get(places.partition_point(|[_, last]| *last < place))?;
                (*first <= place).then(Turn::default)
            }
            Self::Rotate(filter, rotor) => {
                filter.selects(candidate).then(|| rotor.turn(candidate.kind, uses_matrix))?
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
    rotation: &'static Rotation,
    needs_range: bool,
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
            // Without a launcher, nobody is left to read counters.
            is_named: (self.rotation.names_socket.as_ref())
                .is_none_or(|socket| ask_launcher(socket, candidate).unwrap_or(false)),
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
            && (candidate.in_range || !self.needs_range)
            && self.rotation.gpu.is_none_or(|gpu| gpu == candidate.gpu)
    }
}

/// Only the launcher can demangle a name and match patterns.
fn ask_launcher(path: &[u8], candidate: &Candidate<'_>) -> io::Result<bool> {
    let mut socket = UnixStream::connect(OsStr::from_bytes(path))?;
    socket.write_all(&[&candidate.label[..], candidate.launch.name.to_bytes()].join(&0))?;
    socket.shutdown(Shutdown::Write)?;
    let mut answer = [0];
    socket.read_exact(&mut answer).map(|()| answer == [1])
}
