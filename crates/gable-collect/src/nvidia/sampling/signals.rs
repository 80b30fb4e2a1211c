//! What is sampled: as much of what a verdict needs as fits one pass.

use std::ffi::CStr;

use gable_cupti::metrics::Schedule;
use gable_cupti::{Cupti, Error};
use gable_model::Device;

/// How a signal is measured, and what it comes to when its unit is full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scale {
    /// A percentage of its peak.
    Share,
    /// A percentage of its peak, in the SM where that is most.
    LargestShare,
    /// Bytes, up to what DRAM can move.
    Dram,
    /// Events, about one for each cycle of each SM.
    Cycles,
}

/// What a signal is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It is shared out among the kernels.
    Work,
    /// It is the same whatever runs.
    Clock,
    /// It tells whether a window can be trusted.
    Check,
}

pub(super) struct Signal {
    /// Its column, after [`gable_model::column::SAMPLED`].
    pub name: &'static str,
    pub scale: Scale,
    pub role: Role,
    /// CUPTI's names for it. The first that the chip has room for is taken.
    counters: &'static [&'static str],
}

const fn work(name: &'static str, scale: Scale, counters: &'static [&'static str]) -> Signal {
    Signal { name, scale, role: Role::Work, counters }
}

pub(super) const BUSY: usize = 0;
pub(super) const DRAM_READ: usize = 1;
pub(super) const DRAM_WRITE: usize = 2;
pub(super) const ISSUE: usize = 3;
pub(super) const TENSOR: usize = 4;
pub(super) const SWITCHES: usize = 13;
pub(super) const OCCUPANCY: usize = 14;

/// The most needed first.
pub(super) const SIGNALS: [Signal; 19] = [
    Signal { role: Role::Check, ..work("busy_share", Scale::LargestShare, &["sm__cycles_active"]) },
    work("dram_read_rate", Scale::Dram, &["dram__bytes_read", "dram__bytes_op_read"]),
    work("dram_write_rate", Scale::Dram, &["dram__bytes_write", "dram__bytes_op_write"]),
    work("issue_share", Scale::Share, &["sm__inst_executed_realtime"]),
    work("tensor_share", Scale::Share, &["sm__pipe_tensor_cycles_active_realtime"]),
    work("alu_share", Scale::Share, &["sm__inst_executed_pipe_alu_realtime"]),
    work(
        "fma_share",
        Scale::Share,
        &[
            "sm__inst_executed_pipe_fma_realtime",
            "TPC.TriageCompute.sm__inst_executed_pipe_fma_realtime",
            "sm__inst_executed_pipe_fmalite_realtime",
        ],
    ),
    work(
        "imad_share",
        Scale::Share,
        &[
            "sm__inst_executed_pipe_fmaheavy_realtime",
            "TPC.TriageCompute.sm__inst_executed_pipe_fmaheavy_realtime",
        ],
    ),
    work(
        "fp64_share",
        Scale::Share,
        &[
            "TPC.TriageCompute.sm__pipe_fp64_cycles_active_realtime",
            "sm__pipe_fp64_cycles_active",
            "sm__inst_executed_pipe_fp64",
        ],
    ),
    work("xu_share", Scale::Share, &["sm__inst_executed_pipe_xu_realtime"]),
    work("l2_sector_rate", Scale::Cycles, &["lts__t_sectors_srcunit_tex"]),
    work("wavefront_rate", Scale::Cycles, &["l1tex__data_pipe_lsu_wavefronts"]),
    work("shared_wavefront_rate", Scale::Cycles, &["l1tex__data_pipe_lsu_wavefronts_mem_shared"]),
    Signal {
        role: Role::Check,
        ..work("switch_rate", Scale::Cycles, &["gpu__gr_cycles_active_cmd_ctxsw"])
    },
    work("occupancy", Scale::Share, &["sm__warps_active_realtime"]),
    work("conflict_rate", Scale::Cycles, &["l1tex__data_bank_conflicts_pipe_lsu_mem_shared"]),
    work(
        "l2_read_sector_rate",
        Scale::Cycles,
        &["SM_A.TriageCompute.l1tex__m_xbar2l1tex_read_sectors_realtime"],
    ),
    work(
        "l2_request_rate",
        Scale::Cycles,
        &["SM_A.TriageCompute.l1tex__m_l1tex2xbar_req_cycles_active_realtime"],
    ),
    Signal { role: Role::Clock, ..work("l2_cycle_rate", Scale::Cycles, &["lts__cycles_elapsed"]) },
];

/// A value for each of [`SIGNALS`].
pub(super) type Readings = [f64; SIGNALS.len()];

impl Scale {
    fn suffix(self) -> &'static str {
        match self {
            Self::Share => ".avg.pct_of_peak_sustained_elapsed",
            Self::LargestShare => ".max.pct_of_peak_sustained_elapsed",
            Self::Dram | Self::Cycles => ".sum",
        }
    }

    /// What CUPTI's `value` of a sample comes to in each of its nanoseconds.
    pub fn rate(self, value: f64, duration_ns: u64) -> f64 {
        match self {
            Self::Share | Self::LargestShare => value,
            Self::Dram | Self::Cycles => value / duration_ns as f64,
        }
    }

    /// About the highest rate on this device.
    pub fn full(self, device: &Device) -> f64 {
        let spec = |name| device.specs.get(name).copied().unwrap_or(f64::NAN);
        match self {
            Self::Share | Self::LargestShare => 100.0,
            Self::Dram => 2.0 * spec("max_mclk") / 1000.0 * spec("memory_bus_bits") / 8.0,
            Self::Cycles => spec("cu_per_gpu") * spec("max_sclk") / 1000.0,
        }
    }
}

/// The signals that a chip can give at once, as places in [`SIGNALS`], and their schedule.
pub(super) fn choose<'a>(
    cupti: &'a Cupti,
    chip: &CStr,
) -> Result<(Vec<usize>, Schedule<'a>), Error> {
    let mut chosen = Vec::new();
    let mut counters = Vec::new();
    let mut schedule = None;
    for (place, signal) in SIGNALS.iter().enumerate() {
        for counter in signal.counters {
            counters.push(format!("{counter}{}", signal.scale.suffix()));
            let names = Vec::from_iter(counters.iter().map(String::as_str));
            let found = Schedule::for_sampler(cupti, chip, &names)?;
            if let Some(found) = found.filter(|found| found.passes() == Ok(1)) {
                chosen.push(place);
                schedule = Some(found);
                break;
            }
            counters.pop();
        }
    }
    let has_essentials = [BUSY, DRAM_READ, DRAM_WRITE].iter().all(|place| chosen.contains(place));
    let schedule = schedule.filter(|_| has_essentials).ok_or_else(|| Error {
        code: 0,
        message: format!("{} has no sampler for its counters", chip.to_string_lossy()),
    })?;
    Ok((chosen, schedule))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_places_name_their_signals() {
        let places = [BUSY, DRAM_READ, DRAM_WRITE, ISSUE, TENSOR, SWITCHES, OCCUPANCY];
        let names = "busy_share dram_read_rate dram_write_rate issue_share tensor_share \
            switch_rate occupancy";
        assert!(places.map(|place| SIGNALS[place].name).into_iter().eq(names.split(' ')));
    }

    #[test]
    fn every_generation_gives_what_a_verdict_on_memory_needs_and_hopper_gives_all() {
        let Some(installations) = gable_testkit::nvidia_packages() else { return };
        // CUPTI 12.6 does not know Blackwell, and 13.5 needs a driver: 13.0 must come before it.
        let mut files = installations.iter().map(|it| it.join("nvidia/cu13/lib/libcupti.so.13"));
        let cupti = Cupti::open(&files.find(|file| file.exists()).unwrap()).unwrap();
        let names = |chip| {
            Vec::from_iter(choose(&cupti, chip).unwrap().0.iter().map(|&it| SIGNALS[it].name))
        };
        assert_eq!(names(c"GH100").len(), SIGNALS.len());
        for chip in [c"GA100", c"AD102", c"GB100", c"GB202"] {
            assert!(names(chip).contains(&"l2_sector_rate"), "{chip:?}");
        }
    }
}
