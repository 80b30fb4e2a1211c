//! What the columns of a counter file mean, under every name that they have had.

use gable_model::column::{CALLS, LAUNCH_ID, ORIGIN};

use crate::delimited::{Header, same_name};

pub(super) const KERNEL: &[&str] = &["Kernel_Name"];
pub(super) const ID: &[&str] = &["Dispatch_ID", "Index"];
pub(super) const GPU: &[&str] = &["GPU_ID", "Agent_Id"];
pub(super) const START: &[&str] = &["Start_Timestamp", "BeginNs"];
pub(super) const END: &[&str] = &["End_Timestamp", "EndNs"];
pub(super) const SUBMITTED: &[&str] = &["DispatchNs"];
pub(super) const COUNTER_NAME: &[&str] = &["Counter_Name"];
pub(super) const COUNTER_VALUE: &[&str] = &["Counter_Value"];

/// The columns that follow the duration in [`gable_model::column::LAUNCH`], in that order.
pub(super) const SIZES: [&[&str]; 7] = [
    &["Grid_Size", "grd"],
    &["Workgroup_Size", "wgr"],
    &["LDS_Per_Workgroup", "lds", "LDS_Block_Size"],
    &["Scratch_Per_Workitem", "scr", "Scratch_Size"],
    &["Arch_VGPR", "vgpr", "VGPR_Count"],
    &["Accum_VGPR", "Accum_VGPR_Count"],
    &["SGPR", "SGPR_Count"],
];

#[rustfmt::skip]
const IGNORED: &[&str] = &[
    "Queue_ID", "queue-index", "Stream_Id", "PID", "TID", "Process_Id", "Thread_Id", "GUID", "Node",
    "Launch_ID", "Correlation_ID", "Kernel_ID", "XCC_Index", "Wave_Size", "fbar", "sig", "obj",
    "CompleteNs", "DurationNs", "duration_ns", "vector_registers", "accumulation_registers",
    "scalar_registers", "",
];

/// What every pass of a wide recording calls the running sum of its level counter.
pub(super) const ACCUMULATOR: &str = "SQ_ACCUM_PREV_HIRES";

/// The hardware blocks whose counters AMD writes in capitals.
const BLOCKS: &[&str] = &[
    "SQ", "SQC", "SQG", "TA", "TD", "TCP", "TCC", "TCA", "SPI", "CPC", "CPF", "GRBM", "GDS",
    "GL1A", "GL1C", "GL2A", "GL2C", "GCEA",
];

/// The positions and usual names of a wide file's counters: all columns with no other meaning.
/// The columns that tie a row to the timeline are read as counters are, only when they are wanted.
pub(super) fn counters(header: &Header) -> impl Iterator<Item = (usize, String)> {
    let is_counter = |name: &str| {
        let name = without_pass_suffix(name);
        let known = [KERNEL, ID, GPU, START, END, SUBMITTED, IGNORED].into_iter().chain(SIZES);
        has_block_prefix(name) || !known.flatten().any(|known| same_name(name, known))
    };
    // Other tools' process ids are those of one pass, and belong to no timeline.
    let has_origins = header.find(&[LAUNCH_ID]).is_some();
    let usual_name = move |name: &str| {
        let origin = ORIGIN.into_iter().find(|origin| has_origins && same_name(name, origin));
        origin.map(str::to_owned).or_else(|| is_counter(name).then(|| counter_name(name)))
    };
    let columns = header.names.iter().enumerate();
    columns.filter_map(move |(position, name)| Some((position, usual_name(name)?)))
}

/// Joining passes numbers the columns that repeat, as in `wave_size_3`.
pub(super) fn without_pass_suffix(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(['_', '.']).unwrap_or(name)
}

fn has_block_prefix(name: &str) -> bool {
    let block = name.split_once(['_', ' ']).map_or("", |(block, _)| block);
    BLOCKS.iter().any(|known| known.eq_ignore_ascii_case(block))
}

/// A counter's name in its vendor's letter case.
pub(super) fn counter_name(written: &str) -> String {
    if same_name(written, CALLS) {
        return CALLS.to_owned();
    }
    if written.contains("__") {
        let is_mixed = written.contains(char::is_lowercase);
        return if is_mixed { written.to_owned() } else { written.to_ascii_lowercase() };
    }
    if !has_block_prefix(written) {
        // On NVIDIA and the CPU, two underscores follow the unit that counts.
        let in_words = |(unit, rest): (&str, &str)| {
            format!("{unit}__{}", rest.trim().replace(' ', "_")).to_ascii_lowercase()
        };
        return written.split_once(' ').map_or_else(|| written.to_owned(), in_words);
    }
    let mut name = written.replace(' ', "_").to_ascii_uppercase();
    let is_reduced = ["_SUM", "_AVR", "_MIN", "_MAX"].iter().any(|suffix| name.ends_with(suffix));
    if is_reduced && !name.ends_with("_INFLIGHT_MAX") {
        let suffix = name.len() - 3;
        name[suffix..].make_ascii_lowercase();
    }
    name
}
