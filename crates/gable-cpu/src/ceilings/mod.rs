//! The CPU's ceilings, on one core and on all.
//!
//! Beyond L1, traffic is counted as the profile estimates it: lines fetched, those for stores
//! included, and lines written back. A level's roof is the best of several patterns of access.

mod kinds;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_loops.rs")]
mod loops;

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use gable_collect::ceilings::{Cache, Ceiling, Key, Measured, Step};
use indexmap::IndexMap;
use memmap2::{Advice, MmapMut};
use rustix::thread::{CpuSet, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

use crate::machine::{Machine, unbound};
use kinds::{Arithmetic, Pattern};

/// Every benchmark runs in each round, so that a disturbance spoils only some of its samples.
const ROUNDS: usize = 5;
/// About 200 µs of work within a core.
const COMPUTE_ROUNDS: u64 = 25_000;
const NEAR_BYTES: usize = 24 << 20;
/// A millisecond or more beyond it.
const FAR_BYTES: usize = 64 << 20;
const HOPS: u64 = 30_000;
/// Memory is measured over this many times the last cache, or these bytes if that is more.
const TIMES_LAST_CACHE: usize = 4;
const LEAST_MEMORY_BYTES: usize = 256 << 20;
const LEAST_SHARE_OF_PROCESSORS: f64 = 0.75;
const FILLING: u8 = 0x3f;

const ARITHMETIC: [(&str, Arithmetic); 9] = [
    ("FP64Flops", Arithmetic::Fp64),
    ("FP32Flops", Arithmetic::Fp32),
    ("ScalarFP64Flops", Arithmetic::ScalarFp64),
    ("ScalarFP32Flops", Arithmetic::ScalarFp32),
    ("ArithmeticOps", Arithmetic::Unfused),
    ("DivideOps", Arithmetic::Divide),
    ("LoadOps", Arithmetic::Load),
    ("StoreOps", Arithmetic::Store),
    ("IssueOps", Arithmetic::Issue),
];

/// One thread's part in one try of a benchmark.
struct Lap {
    name: String,
    round: usize,
    work: f64,
    start: Instant,
    end: Instant,
}

/// The ceilings, from the cache if it has them. In a job they are of all its processors here.
pub fn ceilings(
    machine: &Machine,
    cache: &Cache,
    progress: &dyn Fn(Step<'_>),
) -> io::Result<Measured> {
    let is_shared = machine.shared.is_some();
    let machine = machine.whole();
    let measure = |threads| match is_shared {
        true => unbound(|| measure(machine, threads)),
        false => measure(machine, threads),
    };
    let key = Key::new(
        &format!("CPU {:?}", machine.processors),
        (machine, include_str!("loops.rs"), include_str!("mod.rs")),
    );
    cache.get_or_measure(&key, progress, || {
        // Each level has two roofs, and those beyond L2 a third on one core.
        let levels = machine.caches.len() + 1;
        let of = 2 * (ARITHMETIC.len() + 2 * levels) + levels - 2;
        progress(Step::Measuring { name: "CoreFP64Flops", number: 1, of });
        let (one, is_one_shared) = measure(1)?;
        progress(Step::Measuring { name: "FP64Flops", number: one.len() + 1, of });
        let (mut all, are_all_shared) =
            if machine.threads > 1 { measure(machine.threads)? } else { (one.clone(), false) };
        // All cores can do what one can.
        for ceiling in &mut all {
            let alone =
                one.iter().find(|alone| alone.name == ceiling.name && alone.best > ceiling.best);
            alone.into_iter().for_each(|alone| ceiling.clone_from(alone));
        }
        all.extend(one.into_iter().map(|one| Ceiling { name: format!("Core{}", one.name), ..one }));
        Ok(Measured {
            ceilings: all,
            was_shared: Some(is_one_shared || are_all_shared),
            ..Measured::default()
        })
    })
}

/// The levels, as their names and the bytes with which each of `threads` stays within one.
fn working_sets(machine: &Machine, threads: usize) -> Vec<(&'static str, usize)> {
    let sizes: Vec<_> = machine.caches.iter().map(|cache| cache.bytes).collect();
    let last = sizes[sizes.len() - 1] * machine.last_caches.min(threads);
    // Two threads of a core may share its L1 and L2.
    let mut sets = vec![("L1", sizes[0] * 3 / 8), ("L2", (sizes[1] / 4).max(sizes[0] * 3))];
    if sizes.len() > 2 {
        sets.push(("L3", sizes[1] + (last / threads / 2).min(3 * sizes[1])));
    }
    let memory = (TIMES_LAST_CACHE * (last + threads * sizes[1])).max(LEAST_MEMORY_BYTES);
    let installed = rustix::system::sysinfo();
    let installed = installed.totalram as usize * installed.mem_unit as usize;
    sets.push(("HBM", memory.min(installed / 4) / threads));
    sets
}

/// Also gives whether the threads had to share their processors. The spread of the samples cannot
/// tell: in a virtual machine it is always wide, and the best sample is right all the same.
fn measure(machine: &Machine, threads: usize) -> io::Result<(Vec<Ceiling>, bool)> {
    let sets = working_sets(machine, threads);
    let largest = sets.iter().map(|set| set.1).max().unwrap_or_default();
    let memories =
        (0..threads).map(|_| MmapMut::map_anon(largest)).collect::<io::Result<Vec<_>>>()?;
    let arrivals = AtomicUsize::new(0);
    let start = Instant::now();
    let used = processor_seconds();
    let laps: Vec<_> = std::thread::scope(|scope| {
        let runners = memories.into_iter().zip(&machine.processors).map(|(memory, &processor)| {
            let runner = Runner {
                machine,
                threads,
                arrivals: &arrivals,
                starts: 0,
                round: 0,
                laps: Vec::new(),
            };
            let sets = &sets;
            scope.spawn(move || runner.run(processor, memory, sets))
        });
        let runners: Vec<_> = runners.collect();
        runners
            .into_iter()
            .map(|runner| runner.join().expect("a benchmark does not panic"))
            .collect()
    });

    let share = (processor_seconds() - used) / start.elapsed().as_secs_f64() / threads as f64;

    let mut samples = IndexMap::<&str, [f64; ROUNDS]>::new();
    for (index, lap) in laps[0].iter().enumerate() {
        let together = laps.iter().map(|laps| (laps[index].start, laps[index].end));
        let (start, end) =
            together.fold((lap.start, lap.end), |all, one| (all.0.min(one.0), all.1.max(one.1)));
        let sample = &mut samples.entry(&lap.name).or_default()[lap.round];
        *sample = sample.max(lap.work * threads as f64 / (end - start).as_nanos() as f64);
    }
    let ceilings = samples.into_iter().filter_map(|(name, rates)| Ceiling::of_samples(name, rates));
    Ok((ceilings.collect(), share < LEAST_SHARE_OF_PROCESSORS))
}

fn processor_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// One of the threads that run the benchmarks in step.
struct Runner<'a> {
    machine: &'a Machine,
    threads: usize,
    arrivals: &'a AtomicUsize,
    starts: usize,
    round: usize,
    laps: Vec<Lap>,
}

impl Runner<'_> {
    fn run(mut self, processor: usize, mut memory: MmapMut, sets: &[(&str, usize)]) -> Vec<Lap> {
        // Alone, or under a quota, the system knows best which processors are free.
        if self.threads > 1 && self.threads == self.machine.processors.len() {
            let mut only = CpuSet::new();
            only.set(processor);
            let _ = sched_setaffinity(None, &only);
        }
        let _ = memory.advise(Advice::HugePage);
        memory.fill(FILLING);
        let (near, far) = sets.split_at(2);
        for round in 0..ROUNDS {
            self.round = round;
            for &(level, bytes) in far {
                for pattern in Pattern::of(level) {
                    self.stream(level, pattern, &mut memory[..bytes], FAR_BYTES);
                    self.core(near, &mut memory);
                }
                self.chase(level, &memory[..bytes]);
            }
        }
        self.laps
    }

    /// The benchmarks that stay within a core. They are brief and run often, because in a virtual
    /// machine a stranger's thread may have half of that core most of the time.
    fn core(&mut self, levels: &[(&str, usize)], memory: &mut [u8]) {
        let vectors = self.machine.vectors;
        for (name, kind) in ARITHMETIC {
            self.time([name.to_owned()], || [loops::compute(kind, vectors, COMPUTE_ROUNDS) as f64]);
        }
        for &(level, bytes) in levels {
            Pattern::of(level)
                .for_each(|pattern| self.stream(level, pattern, &mut memory[..bytes], NEAR_BYTES));
        }
    }

    fn stream(&mut self, level: &str, pattern: Pattern, memory: &mut [u8], least_bytes: usize) {
        let vectors = self.machine.vectors;
        let passes = (least_bytes / memory.len()).max(1);
        self.time([format!("{level}Bw"), format!("{level}ReadBw")], || {
            let bytes = loops::stream(pattern, vectors, memory, passes as u64) * passes;
            let [reads, writes] = pattern.traffic(level == "L1");
            [(reads + writes) * bytes, reads * bytes].map(|bytes| bytes as f64)
        });
    }

    fn chase(&mut self, level: &str, memory: &[u8]) {
        if self.threads == 1 {
            let mut line = 0;
            self.time([format!("{level}ChaseBw")], || {
                line = loops::chase(memory, line, HOPS);
                [64.0 * HOPS as f64]
            });
        }
    }

    /// `work` gives how much it did of each of the named ceilings.
    fn time<const N: usize>(&mut self, names: [String; N], mut work: impl FnMut() -> [f64; N]) {
        // The first try fills the cache. Memory has nothing to fill, and its tries are long.
        for _ in 0..if names[0].starts_with("HBM") { 1 } else { 2 } {
            // Threads that slept would wake too far apart.
            self.starts += self.threads;
            self.arrivals.fetch_add(1, Ordering::Relaxed);
            while self.arrivals.load(Ordering::Relaxed) < self.starts {
                std::thread::yield_now();
            }
            let start = Instant::now();
            let done = work();
            let end = Instant::now();
            let laps = names.iter().cloned().zip(done);
            self.laps.extend(laps.map(|(name, work)| Lap {
                name,
                round: self.round,
                work,
                start,
                end,
            }));
        }
    }
}
