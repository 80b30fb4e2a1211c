//! Task-clock perf events on a program and all its descendants.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gable_binary::{Mapping, Registers};
use gable_wire::{Field, now_ns};
use perf_event_open_sys::bindings as sys;

use super::proc;
use super::ring::{HEADER_SIZE, Ring};

/// The longest that records wait in a ring. A new process should still be there to be asked.
pub const DRAIN_INTERVAL_NS: u64 = 10_000_000;
/// The most stack that the kernel will copy.
const MAX_STACK_BYTES: usize = 0xfff8;
/// A ring holds at least this many samples; a small ring gets less of each stack.
const MIN_SAMPLES_IN_RING: usize = 16;
const MIN_RING_BYTES: usize = 128 << 10;
const RING_BYTES_PER_KHZ: usize = 4 << 20;
const MAX_BYTES_OF_ALL_RINGS: usize = 128 << 20;

/// The general registers and the instruction pointer, in perf's numbers.
const REGISTER_MASK: u64 = if cfg!(target_arch = "aarch64") { (1 << 33) - 1 } else { 0xff_01ff };
const REGISTER_COUNT: usize = REGISTER_MASK.count_ones() as usize;
/// Where the time is in a sample. Every other record ends with it.
const SAMPLE_TIME: usize = HEADER_SIZE + 8;

/// The events that can be sampled besides time, by their names in `linux/perf_event.h`.
pub const OVERFLOW_EVENTS: [(&str, u32, u32); 15] = {
    macro_rules! events {
        ($($kind:ident: $($name:ident)+;)+) => {
            [$($((stringify!($name), sys::$kind, sys::$name),)+)+]
        };
    }
    events! {
        PERF_TYPE_HARDWARE: PERF_COUNT_HW_CPU_CYCLES PERF_COUNT_HW_INSTRUCTIONS
            PERF_COUNT_HW_CACHE_REFERENCES PERF_COUNT_HW_CACHE_MISSES
            PERF_COUNT_HW_BRANCH_INSTRUCTIONS PERF_COUNT_HW_BRANCH_MISSES PERF_COUNT_HW_BUS_CYCLES
            PERF_COUNT_HW_STALLED_CYCLES_FRONTEND PERF_COUNT_HW_STALLED_CYCLES_BACKEND
            PERF_COUNT_HW_REF_CPU_CYCLES;
        PERF_TYPE_SOFTWARE: PERF_COUNT_SW_PAGE_FAULTS PERF_COUNT_SW_PAGE_FAULTS_MIN
            PERF_COUNT_SW_PAGE_FAULTS_MAJ PERF_COUNT_SW_CONTEXT_SWITCHES
            PERF_COUNT_SW_CPU_MIGRATIONS;
    }
};

/// Sampling whenever a thread has caused so many of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow {
    pub(super) name: &'static str,
    pub(super) period: u64,
    kind: u32,
    number: u32,
}

impl Overflow {
    /// One of [`OVERFLOW_EVENTS`], if this machine counts it for this user.
    pub fn new((name, kind, number): (&'static str, u32, u32), period: u64) -> io::Result<Self> {
        let overflow = Self { name, period, kind, number };
        Events::open(u32::MAX, Some(overflow)).map(|_| overflow)
    }
}

/// What the kernel reports.
pub enum Record<'a> {
    Sample { pid: u32, tid: u32, in_kernel: bool, state: Option<(Registers, &'a [u8])> },
    Mapped { pid: u32, mapping: Mapping<'a> },
    Named { pid: u32, tid: u32, name: &'a [u8], by_exec: bool },
    Started { pid: u32, tid: u32, parent_pid: u32, parent_tid: u32 },
    Ended { pid: u32, tid: u32 },
    Lost { records: u64 },
}

/// One event for each processor, since an inherited event cannot have a ring otherwise.
pub struct Events {
    rings: Vec<Ring>,
    last_sampled: Vec<Option<(u32, u32)>>,
    /// Whether time in system calls and page faults is sampled too.
    pub sees_kernel: bool,
    /// Whether the rings have ample room for the samples of a [`DRAIN_INTERVAL_NS`].
    pub can_wait: bool,
}

impl Events {
    /// Opens events that the calling thread's next child inherits, and that its `exec` starts.
    pub fn open(period_ns: u32, overflow: Option<Overflow>) -> io::Result<Self> {
        let cpus = proc::online_processors()?;
        // Events other than time come in bursts.
        let khz = if overflow.is_some() { 8 } else { 1_000_000_usize.div_ceil(period_ns as usize) };
        let wanted = RING_BYTES_PER_KHZ * khz;
        let mut ring_bytes = 1 << wanted.min(MAX_BYTES_OF_ALL_RINGS / cpus.len().max(1)).ilog2();
        let mut sees_kernel = true;
        loop {
            let mut event = event(period_ns, ring_bytes, sees_kernel);
            let waiting =
                DRAIN_INTERVAL_NS.div_ceil(period_ns.into()) * u64::from(event.sample_stack_user);
            let can_wait = overflow.is_none() && waiting <= ring_bytes as u64 / 4;
            if let Some(Overflow { kind, number, period, .. }) = overflow {
                event.type_ = kind;
                event.config = number.into();
                event.__bindgen_anon_1.sample_period = period;
            }
            match cpus.iter().map(|&cpu| Ring::open(event, cpu, ring_bytes)).collect() {
                Ok(rings) => {
                    let last_sampled = vec![None; cpus.len()];
                    return Ok(Self { rings, last_sampled, sees_kernel, can_wait });
                }
                Err(error) => match error.kind() {
                    ErrorKind::PermissionDenied if sees_kernel => sees_kernel = false,
                    ErrorKind::OutOfMemory if ring_bytes > MIN_RING_BYTES => ring_bytes /= 2,
                    _ => return Err(error),
                },
            }
        }
    }

    /// Each becomes readable at each sample. With it comes the process and thread of its last.
    pub fn descriptors(&self) -> impl Iterator<Item = (BorrowedFd<'_>, Option<(u32, u32)>)> {
        self.rings.iter().map(Ring::descriptor).zip(self.last_sampled.iter().copied())
    }

    /// Passes on the records so far, with their times, in order. A library may be mapped on one
    /// processor and sampled on another.
    pub fn drain(&mut self, mut read: impl FnMut(u64, Record<'_>)) {
        // Whatever led to a record of this time or earlier is in its ring by now.
        let until_ns = now_ns();
        self.rings.iter_mut().for_each(Ring::refresh);
        let front = |ring: &Ring, index: usize| {
            let is_sample = ring.word(0)? as u32 == sys::PERF_RECORD_SAMPLE;
            let time_ns =
                ring.word(if is_sample { SAMPLE_TIME } else { ring.front_size()? - 8 })?;
            (time_ns <= until_ns).then_some(Reverse((time_ns, index)))
        };
        let mut fronts: BinaryHeap<_> =
            self.rings.iter().zip(0..).filter_map(|(ring, index)| front(ring, index)).collect();
        while let Some(Reverse((time_ns, index))) = fronts.pop() {
            let ring = &mut self.rings[index];
            ring.pop(|bytes| {
                let Some(record) = parse(bytes) else { return };
                if let Record::Sample { pid, tid, .. } = record {
                    self.last_sampled[index] = Some((pid, tid));
                }
                read(time_ns, record);
            });
            fronts.extend(front(ring, index));
        }
    }
}

fn event(period_ns: u32, ring_bytes: usize, sees_kernel: bool) -> sys::perf_event_attr {
    let fields = sys::PERF_SAMPLE_TID
        | sys::PERF_SAMPLE_TIME
        | sys::PERF_SAMPLE_REGS_USER
        | sys::PERF_SAMPLE_STACK_USER;
    let mut event = sys::perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        size: size_of::<sys::perf_event_attr>() as u32,
        config: sys::PERF_COUNT_SW_TASK_CLOCK.into(),
        sample_type: fields.into(),
        sample_regs_user: REGISTER_MASK,
        sample_stack_user: MAX_STACK_BYTES.min(ring_bytes / MIN_SAMPLES_IN_RING) as u32,
        clockid: libc::CLOCK_BOOTTIME,
        ..Default::default()
    };
    event.__bindgen_anon_1.sample_period = period_ns.into();
    event.__bindgen_anon_2.wakeup_events = 1;
    event.set_use_clockid(1);
    event.set_sample_id_all(1);
    event.set_disabled(1);
    event.set_enable_on_exec(1);
    event.set_inherit(1);
    event.set_exclude_kernel((!sees_kernel).into());
    event.set_exclude_hv(1);
    event.set_mmap(1);
    event.set_mmap2(1);
    event.set_comm(1);
    event.set_comm_exec(1);
    event.set_task(1);
    event
}

fn parse(mut bytes: &[u8]) -> Option<Record<'_>> {
    let bytes = &mut bytes;
    let kind = u32::decode(bytes)?;
    let [flags, _size] = <[u16; 2]>::decode(bytes)?;
    let flags = u32::from(flags);
    if kind == sys::PERF_RECORD_LOST {
        return <[u64; 2]>::decode(bytes).map(|[_id, records]| Record::Lost { records });
    }
    let [pid, second] = <[u32; 2]>::decode(bytes)?;
    Some(match kind {
        sys::PERF_RECORD_SAMPLE => {
            let [_time, abi] = <[u64; 2]>::decode(bytes)?;
            let in_kernel =
                flags & sys::PERF_RECORD_MISC_CPUMODE_MASK == sys::PERF_RECORD_MISC_KERNEL;
            let is_64_bit = abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_64);
            let state = is_64_bit.then(|| thread_state(bytes)).flatten();
            Record::Sample { pid, tid: second, in_kernel, state }
        }
        sys::PERF_RECORD_MMAP2 => {
            let [start, length, offset, _device, inode, _generation, _protection] =
                <[u64; 7]>::decode(bytes)?;
            let path = Path::new(OsStr::from_bytes(text(bytes)));
            let addresses = start..start.saturating_add(length);
            Record::Mapped { pid, mapping: Mapping { addresses, offset, inode, path } }
        }
        sys::PERF_RECORD_COMM => {
            let by_exec = flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0;
            Record::Named { pid, tid: second, name: text(bytes), by_exec }
        }
        sys::PERF_RECORD_FORK => {
            let [tid, parent_tid] = <[u32; 2]>::decode(bytes)?;
            Record::Started { pid, tid, parent_pid: second, parent_tid }
        }
        sys::PERF_RECORD_EXIT => Record::Ended { pid, tid: u32::decode(bytes)? },
        _ => return None,
    })
}

fn text(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

fn thread_state(mut bytes: &[u8]) -> Option<(Registers, &[u8])> {
    let values = <[u64; REGISTER_COUNT]>::decode(&mut bytes)?;
    let values = &values[..];
    let registers = if cfg!(target_arch = "aarch64") {
        Registers::complete(values[32], values[..32].iter().copied())
    } else {
        let by_dwarf_number = [0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16];
        Registers::complete(values[8], by_dwarf_number.map(|index| values[index]))
    };
    // The room for the stack is followed by how much of it was filled.
    let room = u64::decode(&mut bytes)?;
    let (stack, mut rest) = bytes.split_at_checked(room as usize)?;
    let filled = if room == 0 { 0 } else { u64::decode(&mut rest)? };
    Some((registers, stack.get(..filled as usize)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(gable_testkit::seeded(512))]

        #[test]
        fn stack_is_always_within_its_record(
            kind in 1..11u64,
            words in prop::collection::vec(prop_oneof![Just(2), Just(16), any::<u64>()], 0..48),
        ) {
            let bytes: Vec<_> = [kind].iter().chain(&words).flat_map(|at| at.to_le_bytes()).collect();
            if let Some(Record::Sample { state: Some((_, stack)), .. }) = parse(&bytes) {
                prop_assert!(stack.len() + 8 * REGISTER_COUNT < bytes.len());
            }
        }
    }
}
