//! Which probes each file gets, and what the slots that they count in stand for.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gable_binary::{Binary, Symbolizer};
use gable_collect::patching::Plan;
use gable_cpython::Interpreter;
use gable_model::libraries;
use gable_rewrite::{
    Applier, CodeFile, Entries, Function, Graph, Liveness, Refusal, Relocated, Site, Snippet, link,
    relocate,
};
use gable_wire::records::counting::MAX_SLOTS;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use rayon::prelude::*;
use rustix::process::{Resource, getrlimit};

use crate::counter::{BlockNotes, Counter, Layout};
use crate::slots::{ProbedFile, SlotAllocator, Slots};
use crate::{duplication, probes};

/// MPI learns of memory that is freed by overwriting the start of these, in the C library. A copy
/// would be called without its knowing, and the network would go on using the old pages.
const WATCHED_BY_MPI: [&str; 8] =
    ["mmap", "munmap", "mremap", "madvise", "brk", "sbrk", "shmat", "shmdt"];

/// How much code a program that runs once waits for the plans of. Each MiB takes half a second.
const PROMPT_BYTES: u64 = 2 << 20;
/// The slots of such a run: for that code, and as many again for the hot functions of the rest.
const SLOTS_OF_ONE_RUN: u32 = 1 << 20;
/// Under `ulimit -v`, a thread's slots get no more than this share of the address space.
const SHARE_OF_LIMIT: u64 = 256;
const SLOT_BYTES: u64 = 16;
/// A function with this many jumps through tables is an interpreter, whose copy is several times slower.
const INTERPRETERS_JUMPS: usize = 32;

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

/// Whether a file is Python's interpreter. It does next to no arithmetic, and probes in its many short
/// functions would make the program's Python several times slower than the rest.
pub fn is_python(binary: &Binary) -> bool {
    binary.export(Interpreter::MARK).is_some()
}

/// Plans the files of one pass as they are loaded.
pub struct Planner {
    probes: Probes,
    slots: Mutex<Slots>,
    /// How many slots each thread has room for.
    pub capacity: u32,
    /// What is left of [`PROMPT_BYTES`].
    prompt_bytes: AtomicU64,
    /// A library of MPI is loaded before the C library, or else may be later in a rank.
    expects_mpi: AtomicBool,
    has_python: AtomicBool,
    last_planned: Mutex<Instant>,
}

impl Planner {
    pub fn new(probes: Probes) -> Self {
        let expects_mpi = probes.is_duplicated.into();
        let last_planned = Instant::now().into();
        let wanted = if probes.is_duplicated { SLOTS_OF_ONE_RUN } else { MAX_SLOTS };
        let allowed =
            getrlimit(Resource::As).current.map(|bytes| bytes / SHARE_OF_LIMIT / SLOT_BYTES);
        let capacity = allowed
            .map_or(wanted, |allowed| allowed.clamp(SLOTS_OF_ONE_RUN.into(), wanted.into()) as u32);
        let prompt_bytes = PROMPT_BYTES.into();
        Self {
            probes,
            slots: Mutex::default(),
            capacity,
            prompt_bytes,
            expects_mpi,
            has_python: false.into(),
            last_planned,
        }
    }

    /// How long the program has gone without waiting for a plan.
    pub fn idle_time(&self) -> Duration {
        self.last_planned.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }

    /// Whether the program has loaded Python's interpreter.
    pub fn has_python(&self) -> bool {
        self.has_python.load(Relaxed)
    }

    pub fn slots(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What becomes of a file that is being loaded.
    pub fn plan(&self, binary: &Binary) -> Plan {
        let has_timed = self.probes.timed.iter().any(|(file, _)| file == binary.path());
        let is_mpi = libraries::is_mpi(binary.path());
        self.expects_mpi.fetch_or(is_mpi, Relaxed);
        self.has_python.fetch_or(is_python(binary), Relaxed);
        if is_mpi
            || libraries::is_openmp(binary.path())
            || !(has_timed || self.probes.counts_blocks)
        {
            return Plan::Nothing;
        } else if self.probes.is_duplicated && self.defers(binary) {
            self.slots().deferred.insert(binary.path().into());
            return Plan::Later;
        }
        let add_on = self.patch(binary, has_timed.then(|| Symbolizer::new(binary)));
        *self.last_planned.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        self.noting_refusals(binary, add_on).into()
    }

    /// The add-on for the functions at `addresses` of a deferred file, if any can have probes.
    pub fn late_add_on(&self, file: &CodeFile<'_>, addresses: &[u64]) -> Option<Vec<u8>> {
        let slots = self.allocator(file.binary());
        let watched = self.watched(file.binary());
        let functions = addresses.iter().filter(|address| !watched.contains(address));
        let copies = functions.filter_map(|&address| {
            let graph = Graph::new(file, file.function_at(address)?).ok()?;
            let jumps = (0..graph.blocks().len()).filter(|&at| duplication::dispatches(&graph, at));
            (jumps.count() < INTERPRETERS_JUMPS).then_some(())?;
            duplication::copy(&graph, &Liveness::new(&graph), slots, true)
        });
        let copies = Vec::from_iter(copies);
        let patch = match copies.is_empty() {
            true => Err(Refusal::NoCode),
            false => link(file, copies, Vec::new(), Entries::Doors),
        };
        self.noting_refusals(file.binary(), patch.map(|patch| patch.add_on(file)))
    }

    /// Keeps the reason why a file has no probes.
    pub fn refuse(&self, binary: &Binary, why: &dyn Display) {
        let refusal = (binary.path().into(), why.to_string());
        let refusals = &mut self.slots().refusals;
        if !refusals.contains(&refusal) {
            refusals.push(refusal);
        }
    }

    fn noting_refusals(
        &self,
        binary: &Binary,
        add_on: Result<Vec<u8>, Refusal>,
    ) -> Option<Vec<u8>> {
        if std::mem::take(&mut self.slots().have_run_out) {
            let why = format!(
                "the program needs more than the {} counters that there is room for",
                self.capacity
            );
            self.refuse(binary, &why);
        }
        if let Some(why) = add_on.as_ref().err().filter(|why| **why != Refusal::NoCode) {
            self.refuse(binary, why);
        }
        add_on.ok()
    }

    /// Once any other file than a standard library is deferred, no count of a region is exact. So no
    /// further library is worth waiting for.
    fn defers(&self, binary: &Binary) -> bool {
        let elf = binary.elf();
        let code = elf.sections().filter(|section| section.kind() == SectionKind::Text);
        let bytes = code.fold(0, |sum, section| section.size().saturating_add(sum));
        libraries::is_standard(binary.path())
            || is_python(binary)
            || libraries::is_library(binary.path()) && self.slots().defers_arithmetic()
            || self
                .prompt_bytes
                .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes))
                .is_err()
    }

    fn allocator(&self, binary: &Binary) -> SlotAllocator<'_> {
        let file = ProbedFile { path: binary.path().into(), version: binary.version() };
        let files = &mut self.slots().files;
        let number = files.iter().position(|known| *known == file).unwrap_or_else(|| {
            files.push(file);
            files.len() - 1
        });
        SlotAllocator { slots: &self.slots, file: number as u32, capacity: self.capacity }
    }

    /// The functions that must stay as they are, for MPI's sake.
    fn watched(&self, binary: &Binary) -> Vec<u64> {
        if !(self.expects_mpi.load(Relaxed) && libraries::is_libc(binary.path())) {
            return Vec::new();
        }
        let elf = binary.elf();
        let is_watched = |name| WATCHED_BY_MPI.contains(&name);
        let watched = elf.dynamic_symbols().filter(|symbol| symbol.name().is_ok_and(is_watched));
        watched.map(|symbol| symbol.address()).collect()
    }

    fn patch(&self, binary: &Binary, symbols: Option<Symbolizer>) -> Result<Vec<u8>, Refusal> {
        let file = CodeFile::new(binary, Applier::Launch)?;
        let slots = self.allocator(binary);
        let timed_as = |function: &Function| {
            let name = crate::meanings::name_at(binary, symbols.as_ref()?, function.address);
            let mut timed = self.probes.timed.iter();
            timed.position(|timed| timed.1 == name && timed.0 == binary.path()).map(|at| at as u32)
        };
        let watched = self.watched(binary);
        let functions = file.functions().iter().filter(|at| !watched.contains(&at.address));
        let functions: Vec<_> = functions.map(|at| (at, timed_as(at))).collect();
        let copies = functions.into_par_iter().filter_map(|(function, timed)| {
            (self.probes.counts_blocks || timed.is_some()).then_some(())?;
            self.copy(&Graph::new(&file, function).ok()?, slots, timed)
        });
        Ok(link(&file, copies.collect(), Vec::new(), Entries::Jumps)?.add_on(&file))
    }

    fn copy(
        &self,
        graph: &Graph<'_>,
        slots: SlotAllocator<'_>,
        timed: Option<u32>,
    ) -> Option<Relocated> {
        let liveness = Liveness::new(graph);
        if self.probes.is_duplicated {
            return duplication::copy(graph, &liveness, slots, false);
        }
        let layout = if self.probes.models_caches { Layout::Modelled } else { Layout::Plain };
        let mut counter = match self.probes.counts_blocks {
            true => Some(Counter::new(graph, &liveness, slots, layout, |_| BlockNotes::default())?),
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
