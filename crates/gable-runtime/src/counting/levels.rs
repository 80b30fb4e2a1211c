//! The state of the [model of the caches](super::caches), in the layout that its routines read.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use gable_wire::records::counting::CACHES_SETTING;

use crate::recorder::recording;

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Level {
    /// An entry is twice a page's number, plus 1 if the line is changed. Null after the last level.
    entries: Option<&'static AtomicU64>,
    sets: u32,
    ways: u32,
}

impl Level {
    fn new(&[sets, ways]: &[u32; 2]) -> Self {
        let entries = (0..sets * ways).map(|_| AtomicU64::new(0)).collect();
        Self { entries: Vec::leak(entries).first(), sets, ways }
    }
}

/// How many pages the model can tell apart, when it asks whether it has met one before.
pub(super) const KNOWN_PAGES: usize = 1 << 24;

/// One thread's caches.
#[repr(C)]
pub(super) struct Levels {
    /// From L1 outwards.
    levels: [Level; 4],
    /// Two bits for each page, shared by all threads: whether the last level has fetched its line,
    /// and whether it has written that.
    pub met: &'static AtomicU64,
}

impl Levels {
    /// Threads take the instances of the last level in turn, and share them.
    pub fn new() -> Self {
        static LAST_LEVELS: OnceLock<Vec<Level>> = OnceLock::new();
        static MET: [AtomicU64; KNOWN_PAGES / 32] = [const { AtomicU64::new(0) }; _];
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        let setting = recording().and_then(|recording| recording.setting(CACHES_SETTING));
        let numbers = setting.unwrap_or_default().split(' ').flat_map(str::parse);
        let numbers: Vec<u32> = numbers.collect();
        let mut levels = [Level::default(); 4];
        if let [instances @ (1..), shapes @ ..] = &numbers[..]
            && let [inner @ .., last] = shapes.as_chunks().0
            && inner.len() < 3
        {
            let shared =
                LAST_LEVELS.get_or_init(|| (0..*instances).map(|_| Level::new(last)).collect());
            levels.iter_mut().zip(inner).for_each(|(level, shape)| *level = Level::new(shape));
            levels[inner.len()] = shared[THREADS.fetch_add(1, Relaxed) % shared.len()];
        }
        Self { levels, met: &MET[0] }
    }
}
