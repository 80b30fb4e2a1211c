//! Writes `pmc_perf.csv`: one row for each dispatch, one column for each counter.

use std::io::{self, Write};

/// The file's name in a workload directory.
pub const FILE_NAME: &str = "pmc_perf.csv";

const LAUNCH_COLUMNS: [&str; 10] = [
    "Dispatch_ID",
    "Kernel_Name",
    "GPU_ID",
    "Grid_Size",
    "Workgroup_Size",
    "LDS_Per_Workgroup",
    "Scratch_Per_Workitem",
    "Arch_VGPR",
    "Start_Timestamp",
    "End_Timestamp",
];

/// One dispatch. What is `None` or NaN is written as an empty field.
#[derive(Clone, Debug)]
pub struct Row<'a> {
    /// The kernel's name.
    pub kernel: &'a str,
    /// The device that ran it.
    pub gpu: u32,
    /// Work-items in the launch.
    pub grid_size: u64,
    /// Work-items in a workgroup.
    pub workgroup_size: u64,
    /// Bytes of LDS for each workgroup.
    pub lds_bytes: Option<u64>,
    /// Bytes of scratch for each work-item.
    pub scratch_bytes: Option<u64>,
    /// Vector registers for each work-item.
    pub registers: Option<u64>,
    /// Its start and end.
    pub span_ns: Option<(u64, u64)>,
    /// One value for each counter.
    pub values: Vec<f64>,
}

/// Writes the rows, and numbers them from 0.
pub fn write<'a>(
    output: impl Write,
    counters: &[&str],
    rows: impl Iterator<Item = Row<'a>>,
) -> io::Result<()> {
    write_numbered(output, counters, rows.enumerate())
}

/// Writes rows that keep the numbers that they had among all the program's dispatches.
pub fn write_numbered<'a>(
    output: impl Write,
    counters: &[&str],
    rows: impl Iterator<Item = (usize, Row<'a>)>,
) -> io::Result<()> {
    let mut table = csv::Writer::from_writer(output);
    table.write_record(LAUNCH_COLUMNS.iter().chain(counters))?;
    for (id, row) in rows {
        let sizes = [row.gpu.into(), row.grid_size, row.workgroup_size].map(Some);
        let (start, end) = row.span_ns.unzip();
        let facts =
            sizes.into_iter().chain([row.lds_bytes, row.scratch_bytes, row.registers, start, end]);
        let facts = facts.map(|fact| fact.map(|number| number.to_string()));
        let values = row.values.iter().map(|value| value.is_finite().then(|| value.to_string()));
        let numbers = facts.chain(values).map(Option::unwrap_or_default);
        table.write_record([id.to_string(), row.kernel.to_owned()].into_iter().chain(numbers))?;
    }
    table.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_whole_and_unknown_is_not_zero() {
        let row = Row {
            kernel: "f<\"a\", 2>",
            gpu: 1,
            grid_size: 1 << 33,
            workgroup_size: 64,
            lds_bytes: Some(0),
            scratch_bytes: None,
            registers: None,
            span_ns: None,
            values: vec![4_294_967_296.0, f64::NAN, 0.25],
        };
        let mut text = Vec::new();
        write(&mut text, &["a", "b", "c"], [row].into_iter()).unwrap();
        let text = String::from_utf8(text).unwrap();
        let expected = r#"0,"f<""a"", 2>",1,8589934592,64,0,,,,,4294967296,,0.25"#;
        assert_eq!(text.lines().nth(1), Some(expected));
    }
}
