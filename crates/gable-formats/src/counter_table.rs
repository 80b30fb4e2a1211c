//! Writes `pmc_perf.csv`: one row for each dispatch, one column for each counter.

use std::io::{self, Write};

use gable_model::spreadsheet::guarded;

/// The file's name in a workload directory.
pub const FILE_NAME: &str = "pmc_perf.csv";

/// The columns with which every table begins.
pub const IDENTITY_COLUMNS: [&str; 3] = ["Dispatch_ID", "Kernel_Name", "GPU_ID"];
/// Who made a launch. `PID` and `Launch_ID` are its [`gable_model::LaunchId`] in the timeline.
pub const ORIGIN_COLUMNS: [&str; 3] = ["PID", "TID", "Launch_ID"];

/// The size of a launch on any GPU.
pub const SHAPE_COLUMNS: [&str; 5] =
    ["Grid_Size", "Workgroup_Size", "LDS_Per_Workgroup", "Scratch_Per_Workitem", "Arch_VGPR"];
/// When a dispatch ran, in nanoseconds.
pub const TIME_COLUMNS: [&str; 2] = ["Start_Timestamp", "End_Timestamp"];

/// The name of the file that holds one pass, counted from 0.
pub fn pass_file_name(pass: usize) -> String {
    format!("pmc_perf_{pass}.csv")
}

/// Writes a table with any columns.
pub struct Writer<W: Write>(csv::Writer<W>);

impl<W: Write> Writer<W> {
    /// Writes the header: [`IDENTITY_COLUMNS`], and then `columns`.
    pub fn new<'a>(output: W, columns: impl IntoIterator<Item = &'a str>) -> io::Result<Self> {
        let mut table = csv::Writer::from_writer(output);
        table.write_record(IDENTITY_COLUMNS.into_iter().chain(columns))?;
        Ok(Self(table))
    }

    /// Writes a dispatch's identity, then its whole `numbers` and then its `values`. What is `None`
    /// or NaN is an empty field.
    pub fn row(
        &mut self,
        (id, kernel, gpu): (usize, &str, u32),
        numbers: impl IntoIterator<Item = Option<u64>>,
        values: &[f64],
    ) -> io::Result<()> {
        let identity = [id.to_string(), guarded(kernel).into_owned(), gpu.to_string()];
        let numbers = numbers.into_iter().map(|number| number.map(|number| number.to_string()));
        let values = values.iter().map(|value| value.is_finite().then(|| value.to_string()));
        let fields = numbers.chain(values).map(Option::unwrap_or_default);
        Ok(self.0.write_record(identity.into_iter().chain(fields))?)
    }

    /// Writes what is buffered, and gives the output back.
    pub fn finish(self) -> io::Result<W> {
        self.0.into_inner().map_err(csv::IntoInnerError::into_error)
    }
}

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

/// Writes rows that keep the numbers that they had among all the program's dispatches.
pub fn write_numbered<'a>(
    output: impl Write,
    counters: &[&str],
    rows: impl Iterator<Item = (usize, Row<'a>)>,
) -> io::Result<()> {
    let columns = SHAPE_COLUMNS.into_iter().chain(TIME_COLUMNS).chain(counters.iter().copied());
    let mut table = Writer::new(output, columns)?;
    for (id, row) in rows {
        let (start, end) = row.span_ns.unzip();
        let sizes = [row.grid_size, row.workgroup_size].map(Some);
        let others = [row.lds_bytes, row.scratch_bytes, row.registers, start, end];
        table.row((id, row.kernel, row.gpu), sizes.into_iter().chain(others), &row.values)?;
    }
    table.finish().map(drop)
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
        write_numbered(&mut text, &["a", "b", "c"], [(0, row)].into_iter()).unwrap();
        let text = String::from_utf8(text).unwrap();
        let expected = r#"0,"f<""a"", 2>",1,8589934592,64,0,,,,,4294967296,,0.25"#;
        assert_eq!(text.lines().nth(1), Some(expected));
    }
}
