//! Which probes each file gets, and what the slots that they count in stand for.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gable_binary::{Binary, Symbolizer};
use gable_rewrite::{
    Applier, CodeFile, Entries, Function, Graph, Liveness, Refusal, Relocated, Site, Snippet, link,
    relocate,
};
use gable_wire::records::counting::MAX_SLOTS;
use object::{Object, ObjectSymbol};
use rayon::prelude::*;

use crate::counter::{BlockNotes, Counter};
use crate::slots::{ProbedFile, SlotAllocator, Slots};
use crate::{duplication, libraries, probes};

/// What the probes of a pass do.
#[derive(Clone, Debug, Default)]
pub struct Probes {
    /// The functions whose calls are recorded, by their number: their file and name.
    pub timed: Vec<(PathBuf, String)>,
    pub counts_blocks: bool,
    pub models_caches: bool,
    /// Whether each function has [two copies](crate::duplication), of which only one models the caches.
    pub is_duplicated: bool,
}

/// Plans the files of one pass as they are loaded.
pub struct Planner {
    probes: Probes,
    slots: Mutex<Slots>,
    /// A library of MPI is loaded before the C library, or else may be later in a rank.
    expects_mpi: AtomicBool,
    last_planned: Mutex<Instant>,
}

impl Planner {
    pub fn new(probes: Probes) -> Self {
        let expects_mpi = probes.is_duplicated.into();
        let last_planned = Instant::now().into();
        Self { probes, slots: Mutex::default(), expects_mpi, last_planned }
    }

    /// How long the program has gone without waiting for a plan.
    pub fn idle_time(&self) -> Duration {
        self.last_planned.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }

    pub fn slots(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The add-on for a file, if it needs one and can have it.
    pub fn add_on(&self, binary: &Binary) -> Option<Vec<u8>> {
        let has_timed = self.probes.timed.iter().any(|(file, _)| file == binary.path());
        let is_mpi = libraries::is_mpi(binary.path());
        self.expects_mpi.fetch_or(is_mpi, Relaxed);
        if is_mpi
            || libraries::is_openmp(binary.path())
            || !(has_timed || self.probes.counts_blocks)
        {
            return None;
        }
        let refuse = |why: String| self.slots().refusals.push((binary.path().into(), why));
        let add_on = self.patch(binary, has_timed.then(|| Symbolizer::new(binary)));
        if self.slots().slots.len() > MAX_SLOTS as usize {
            refuse(format!("the program has more than {MAX_SLOTS} basic blocks"));
        }
        if let Some(why) = add_on.as_ref().err().filter(|why| **why != Refusal::NoCode) {
            refuse(why.to_string());
        }
        *self.last_planned.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        add_on.ok()
    }

    fn patch(&self, binary: &Binary, symbols: Option<Symbolizer>) -> Result<Vec<u8>, Refusal> {
        let file = CodeFile::new(binary, Applier::Launch)?;
        let number = {
            let mut slots = self.slots();
            slots.files.push(ProbedFile { path: binary.path().into(), version: binary.version() });
            slots.files.len() as u32 - 1
        };
        let timed_as = |function: &Function| {
            let name = crate::meanings::name_at(binary, symbols.as_ref()?, function.address);
            let mut timed = self.probes.timed.iter();
            timed.position(|timed| timed.1 == name && timed.0 == binary.path()).map(|at| at as u32)
        };
        let elf = binary.elf();
        let watched = elf.dynamic_symbols().filter(|symbol| {
            self.expects_mpi.load(Relaxed)
                && symbol.name().is_ok_and(|name| libraries::WATCHED_BY_MPI.contains(&name))
        });
        let watched = Vec::from_iter(watched.map(|symbol| symbol.address()));
        let functions = file.functions().iter().filter(|at| !watched.contains(&at.address));
        let functions: Vec<_> = functions.map(|at| (at, timed_as(at))).collect();
        let copies = functions.into_par_iter().filter_map(|(function, timed)| {
            (self.probes.counts_blocks || timed.is_some()).then_some(())?;
            self.copy(&Graph::new(&file, function).ok()?, number, timed)
        });
        Ok(link(&file, copies.collect(), Vec::new(), Entries::Jumps)?.add_on(&file))
    }

    fn copy(&self, graph: &Graph<'_>, file: u32, timed: Option<u32>) -> Option<Relocated> {
        let liveness = Liveness::new(graph);
        let slots = SlotAllocator { slots: &self.slots, file };
        if self.probes.is_duplicated {
            return duplication::copy(graph, &liveness, slots);
        }
        let mut counter = match self.probes.counts_blocks {
            true => Some(Counter::new(graph, &liveness, slots, self.probes.models_caches, |_| {
                BlockNotes::default()
            })?),
            false => None,
        };
        let insert = |site, code: &mut Snippet| {
            if let (Some(number), Site::Entry | Site::Exit(_)) = (timed, site) {
                probes::time_call(code, number, site != Site::Entry);
            }
            counter.iter_mut().for_each(|counter| counter.insert(site, code));
        };
        relocate(graph, insert).ok()
    }
}
