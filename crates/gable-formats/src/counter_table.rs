//! Writes `pmc_perf.csv`: one row for each dispatch, one column for each counter.

use std::io::{self, BufWriter, IntoInnerError, Write};

use gable_model::CsvRow;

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
pub struct Writer<W: Write> {
    output: BufWriter<W>,
    row: CsvRow,
}

impl<W: Write> Writer<W> {
    /// Writes the header: [`IDENTITY_COLUMNS`], and then `columns`.
    pub fn new<'a>(output: W, columns: impl IntoIterator<Item = &'a str>) -> io::Result<Self> {
        let mut table = Self { output: BufWriter::new(output), row: CsvRow::default() };
        let header =
            IDENTITY_COLUMNS.into_iter().chain(columns).fold(&mut table.row, CsvRow::field);
        header.emit(|bytes| table.output.write_all(bytes))?;
        Ok(table)
    }

    /// Writes a dispatch's identity, then its whole `numbers` and then its `values`. What is `None`
    /// or NaN is an empty field.
    pub fn row(
        &mut self,
        (id, kernel, gpu): (usize, &str, u32),
        numbers: impl IntoIterator<Item = Option<u64>>,
        values: &[f64],
    ) -> io::Result<()> {
        let row = self.row.number(id as u64).field(kernel).number(gpu);
        let row = numbers.into_iter().fold(row, CsvRow::maybe);
        for value in values {
            row.bare(&if value.is_finite() { value.to_string() } else { String::new() });
        }
        row.emit(|bytes| self.output.write_all(bytes))
    }

    /// Writes what is buffered, and gives the output back.
    pub fn finish(self) -> io::Result<W> {
        self.output.into_inner().map_err(IntoInnerError::into_error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_whole_and_unknown_is_not_zero() {
        let mut table = Writer::new(Vec::new(), ["a", "b", "c", "d", "e"]).unwrap();
        table
            .row((0, "f<\"a\", 2>", 1), [Some(0), None], &[4_294_967_296.0, f64::NAN, 0.25])
            .unwrap();
        let text = String::from_utf8(table.finish().unwrap()).unwrap();
        let expected = r#"0,"f<""a"", 2>",1,0,,4294967296,,0.25"#;
        assert_eq!(text.lines().nth(1), Some(expected));
    }
}
