//! Finds passes in which the hardware counted nothing, as when another profiler had the counters.

use super::Error;
use super::index::{Index, Layout, Pass, Piece};
use crate::delimited::{self, Fields};

/// Counters that are above zero whenever a kernel runs.
const WITNESSES: [&str; 14] = [
    "GRBM_COUNT",
    "GRBM_GUI_ACTIVE",
    "SQ_CYCLES",
    "SQ_BUSY_CYCLES",
    "SQ_BUSY_CU_CYCLES",
    "SQ_WAVES",
    "SQ_WAVE_CYCLES",
    "SQ_INSTS",
    "SQ_ACTIVE_INST_ANY",
    "SQ_IFETCH",
    "SPI_CSN_WAVE",
    "TCC_CYCLE_sum",
    "TCP_GATE_EN1_sum",
    "CPC_CPC_STAT_BUSY",
];

/// Whether every value of a pass is zero, although one of its counters cannot be.
pub(super) fn is_dead(pass: &Pass, index: &Index) -> Result<bool, Error> {
    for sighting in &pass.sightings {
        if !is_zero(sighting.piece, &index.layout(sighting.piece.layout), index)? {
            return Ok(false);
        }
    }
    let Some(first) = pass.sightings.first() else { return Ok(false) };
    let names = index.counters();
    let is_witness = |&(_, counter): &(u32, u32)| WITNESSES.contains(&&*names[counter as usize]);
    Ok(index.layout(first.piece.layout).counters.iter().any(is_witness))
}

/// A piece without counters is not.
fn is_zero(piece: Piece, layout: &Layout, index: &Index) -> Result<bool, Error> {
    if layout.counters.is_empty() {
        return Ok(false);
    }
    let mut bytes = vec![0; piece.length as usize];
    index.read(layout, piece.offset, &mut bytes)?;
    let Some(delimiter) = layout.delimiter else { return Ok(bytes.iter().all(|&byte| byte == 0)) };
    let fields = Vec::from_iter(Fields::new(&bytes, delimiter));
    let value = |position: u32| delimited::number(fields.get(position as usize)?, delimiter);
    Ok(layout.counters.iter().all(|&(position, _)| value(position) == Some(0.0)))
}
