//! Mapping an add-on near its original, and tying the two together.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use gable_wire::Field;
use gable_wire::patch::{DATA_SEGMENT, EDITS_SEGMENT, Edit, Edits};

use super::{debuggers, memory};
use crate::loader::{Object, PT_LOAD, Segment};

const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
const HEADER_SIZE: usize = 64;
const SEGMENT_COUNT: usize = 56;

/// One that has been applied. It is never freed, since unwinders read the list without a lock.
pub struct AddOn {
    /// What the loader added to the addresses of the original.
    bias: usize,
    /// An address in the original.
    pub original: usize,
    pub addresses: Range<usize>,
    /// As if they were the original's.
    pub segments: Vec<Segment>,
    is_loaded: AtomicBool,
    /// Its place in the list that debuggers read.
    shown: Option<AtomicPtr<debuggers::Entry>>,
    earlier: Option<&'static Self>,
}

static LATEST: AtomicPtr<AddOn> = AtomicPtr::new(null_mut());

fn latest() -> Option<&'static AddOn> {
    // SAFETY: it is null or a leaked box.
    unsafe { LATEST.load(Acquire).as_ref() }
}

fn read(file: &[u8]) -> Option<(Vec<Segment>, Edits)> {
    let count = u16::decode(&mut file.get(SEGMENT_COUNT..)?)?;
    let table = file.get(HEADER_SIZE..)?.chunks_exact(size_of::<Segment>()).take(count.into());
    // SAFETY: any bytes of this size are a segment.
    let segments = table.map(|bytes| unsafe { bytes.as_ptr().cast::<Segment>().read_unaligned() });
    let (edits, segments): (Vec<_>, _) = segments.partition(|at| at.kind == EDITS_SEGMENT);
    Some((segments, Edits::decode(&mut file.get(edits.first()?.offset..)?)?))
}

impl AddOn {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        std::iter::successors(latest(), |add_on| add_on.earlier)
            .filter(|at| at.is_loaded.load(Acquire))
    }

    /// Those of the original that has this bias, the latest first.
    pub fn of(bias: usize) -> impl Iterator<Item = &'static Self> {
        Self::all().filter(move |add_on| add_on.bias == bias)
    }

    /// One thread at a time may call it.
    pub fn apply(path: &Path, original: &Object) -> io::Result<&'static Self> {
        let mut file = File::open(path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let damaged = || io::Error::other(format!("{} is damaged; remove it", path.display()));
        let (mut segments, Edits { outward, edits }) = read(&bytes).ok_or_else(damaged)?;
        let loaded = || segments.iter().filter(|segment| segment.kind == PT_LOAD);
        let size =
            loaded().map(|segment| segment.offset + segment.size).max().ok_or_else(damaged)?;
        if size > bytes.len() || outward.iter().any(|&field| field as usize + 4 > size) {
            return Err(damaged());
        } else if !edits.iter().all(|edit| is_expected(edit, original)) {
            return Err(io::Error::other("its code in memory differs from its file"));
        }
        let neighbour = Self::of(original.bias).next().map(|add_on| add_on.addresses.start);
        let image = memory::map_near(&file, &bytes[..size], original.span(), neighbour)?;
        let addresses = image.as_ptr().addr()..image.as_ptr().addr() + size;
        let shift = addresses.start.wrapping_sub(original.bias.wrapping_add(segments[0].address));
        for field in outward {
            add(&mut image[field as usize..], shift.wrapping_neg());
        }
        loaded()
            .try_for_each(|segment| memory::protect(addresses.start + segment.offset, segment))?;
        segments
            .iter_mut()
            .for_each(|segment| segment.address = segment.address.wrapping_add(shift));
        let bias = original.bias;
        let is_loaded = AtomicBool::new(true);
        // Those with no data are a profile's, which nobody debugs, and may be very large.
        let has_data = segments.iter().any(|segment| segment.kind == DATA_SEGMENT);
        let distance = bias.wrapping_add(shift) as u64;
        // SAFETY: one thread at a time applies and unloads add-ons.
        let shown = has_data.then(|| unsafe { debuggers::show(bytes, distance) }).flatten();
        let add_on = Box::leak(Box::new(Self {
            bias,
            original: original.span().start,
            addresses,
            segments,
            is_loaded,
            shown: shown.map(AtomicPtr::new),
            earlier: latest(),
        }));
        LATEST.store(add_on, Release);
        // Before any of its code can run.
        add_on.segment(DATA_SEGMENT).map(crate::probes::arm);

        let jumps = edits.into_iter().map(|Edit { address, mut new, .. }| {
            if let [0xe9, distance @ ..] = &mut new[..] {
                add(distance, shift);
            }
            (bias.wrapping_add(address as usize), new)
        });
        // SAFETY: the launcher chose the places, and they hold what it saw there.
        unsafe { memory::edit_code(original, &jumps.collect::<Vec<_>>())? };
        Ok(add_on)
    }

    pub fn unwind_index(&self) -> usize {
        self.segment(PT_GNU_EH_FRAME).unwrap_or_default().start
    }

    pub fn segment(&self, kind: u32) -> Option<Range<usize>> {
        Some(self.segments.iter().find(|segment| segment.kind == kind)?.addresses(self.bias))
    }

    /// Call it once the original has been unloaded.
    pub fn unload(&self) {
        self.is_loaded.store(false, Release);
        // SAFETY: one thread at a time applies add-ons, and unloads each once.
        self.shown.iter().for_each(|entry| unsafe { debuggers::hide(entry.load(Acquire)) });
        // SAFETY: only the original led here.
        unsafe { memory::unmap(self.addresses.clone()) };
    }
}

fn is_expected(Edit { address, old, .. }: &Edit, original: &Object) -> bool {
    let start = original.bias.wrapping_add(*address as usize);
    // SAFETY: both ends are in the object's memory.
    let found = || unsafe { std::slice::from_raw_parts(start as *const u8, old.len()) };
    original.holds(start) && original.holds(start + old.len() - 1) && found() == old
}

/// Adds to the 32-bit number that `bytes` begin with.
fn add(bytes: &mut [u8], amount: usize) {
    if let Some(field) = bytes.first_chunk_mut() {
        *field = u32::from_le_bytes(*field).wrapping_add(amount as u32).to_le_bytes();
    }
}
