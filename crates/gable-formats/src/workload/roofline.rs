//! `roofline.csv`: peaks measured by a benchmark, a row for each GPU.

use std::path::Path;

use gable_model::Ceilings;

use super::Error;
use super::findings::excerpt;
use crate::delimited::{Header, Row, Table, number, same_name, text, unquote};

/// The usual letter case of the names. Others are kept as they are written.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "HBMBw", "MALLBw", "L2Bw", "L1Bw", "L0Bw", "LDSBw",
    "FP8Flops", "FP16Flops", "BF16Flops", "FP32Flops", "FP64Flops", "I8Ops", "I32Ops", "I64Ops",
    "MFMAF4Flops", "MFMAF6Flops", "MFMAF6F4Flops", "MFMAF8Flops", "MFMAF16Flops", "MFMABF16Flops",
    "MFMATF32Flops", "MFMAF32Flops", "MFMAF64Flops", "MFMAI8Ops",
    "WMMAF4Flops", "WMMAF6Flops", "WMMAF6F4Flops", "WMMAF8Flops", "WMMAF16Flops", "WMMABF16Flops",
    "WMMAF32Flops", "WMMAF64Flops", "WMMAI8Ops",
];

/// The peaks of the first GPU. Damage anywhere puts the whole file in doubt.
pub(super) fn read(path: &Path) -> Result<Ceilings, Error> {
    let table = Table::open(path, &["device", "HBMBw"])?;
    let header = table.header().clone();
    let mut first = None;
    let mut damage = None;
    table.for_each_row(|row| match parse(&row, &header) {
        Ok(ceilings) => drop(first.get_or_insert(ceilings)),
        Err(why) => drop(damage.get_or_insert_with(|| format!("line {} {why}", row.line))),
    })?;
    match (first, damage) {
        (_, Some(damage)) => Err(Error::invalid(path, damage)),
        (Some(ceilings), None) => Ok(ceilings),
        (None, None) => Err(Error::invalid(path, "line 2 is missing: it has only a header")),
    }
}

fn parse(row: &Row<'_>, header: &Header) -> Result<Ceilings, String> {
    let mut ceilings = Ceilings::new();
    let fields = row.split(header).map_err(|damage| damage.to_string())?;
    for (name, field) in header.names.iter().zip(fields) {
        let lower = name.to_ascii_lowercase();
        let is_peak = lower.ends_with("bw") || lower.ends_with("ops");
        if !is_peak || unquote(field).is_empty() {
            continue;
        }
        let complain = || format!("gives {} as {}", excerpt(name), excerpt(&text(field)));
        // Peaks have fractions, so a point is a decimal mark even in `950.125`.
        let peak = number(field, b',').or_else(|| number(field, header.delimiter));
        let peak = peak.filter(|&peak| peak >= 0.0).ok_or_else(complain)?;
        if peak > 0.0 {
            let usual = NAMES.iter().find(|usual| same_name(usual, name));
            ceilings.insert(usual.map_or_else(|| name.clone(), |&usual| usual.to_owned()), peak);
        }
    }
    Ok(ceilings)
}
