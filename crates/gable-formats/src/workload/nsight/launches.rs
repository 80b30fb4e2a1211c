//! The launches of such a file, which are few enough to hold: Nsight Compute replays each many times.

use std::borrow::Cow;
use std::path::Path;

use gable_model::{
    Batch, BatchVisitor, Dispatch, DispatchSource, ScanError, Warning, WarningCode, column,
};
use indexmap::{IndexMap, IndexSet};

use super::units::{factor, grouped, has_decimal_comma};
use crate::delimited::{Damage, Fields, Header, MAX_COLUMNS, Row, Table, integer, same_name, text};
use crate::workload::Error;

const BATCH_ROWS: usize = 1024;
/// 1 GB of values.
const MOST_VALUES: usize = 1 << 27;
const MODEL: &str = "device__attribute_display_name";

/// gable's column, with its metric on the page `raw` and its label on the page `details`.
const COLUMNS: [(&str, &str, &str); 16] = [
    (column::DURATION_NS, "gpu__time_duration.sum", "Duration"),
    (column::GRID_SIZE, "launch__thread_count", "Threads"),
    (column::WORKGROUP_SIZE, "launch__block_size", "Block Size"),
    (column::VECTOR_REGISTERS, "launch__registers_per_thread", "Registers Per Thread"),
    ("launch__shared_mem_per_block_static", "", "Static Shared Memory Per Block"),
    ("launch__shared_mem_per_block_dynamic", "", "Dynamic Shared Memory Per Block"),
    ("launch__sm_count", "", "# SMs"),
    ("gpc__cycles_elapsed.avg.per_second", "", "SM Frequency"),
    ("dram__cycles_elapsed.avg.per_second", "", "DRAM Frequency"),
    ("smsp__inst_executed.sum", "", "Executed Instructions"),
    (
        "nsight__compute_share",
        "sm__throughput.avg.pct_of_peak_sustained_elapsed",
        "Compute (SM) Throughput",
    ),
    (
        "nsight__memory_share",
        "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
        "Memory Throughput",
    ),
    (
        "nsight__dram_share",
        "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
        "DRAM Throughput",
    ),
    ("nsight__dram_share", "dram__throughput.avg.pct_of_peak_sustained_elapsed", ""),
    (
        "nsight__l2_share",
        "lts__throughput.avg.pct_of_peak_sustained_elapsed",
        "L2 Cache Throughput",
    ),
    (
        "nsight__occupancy",
        "sm__warps_active.avg.pct_of_peak_sustained_active",
        "Achieved Occupancy",
    ),
];

/// What formulas call a metric or a label, if they can know it.
fn column_of<'a>(name: &'a str, unit: &str) -> Option<&'a str> {
    let is_it = |(_, metric, label): &&(&str, &str, &str)| {
        !name.is_empty() && [metric, label].iter().any(|it| same_name(name, it))
    };
    match COLUMNS.iter().find(is_it) {
        // One label is that of a share and of a rate.
        Some((column, ..)) => {
            (unit == "%" || !column.starts_with(column::NSIGHT)).then_some(*column)
        }
        None => (name.contains("__") && !name.contains(':')).then_some(name),
    }
}

#[derive(Default)]
pub struct Launches {
    /// Such as `8.6`.
    pub capability: Option<String>,
    pub model: Option<String>,
    columns: Vec<String>,
    rows: Vec<(Dispatch, Vec<f64>)>,
}

/// Where the fields of a row are.
struct Layout {
    id: usize,
    kernel: usize,
    device: Option<usize>,
    capability: Option<usize>,
    /// On the page `details`: the name, the unit and the value.
    metric: Option<[usize; 3]>,
}

#[derive(Default)]
struct Reader {
    launches: Launches,
    columns: IndexSet<String>,
    rows: IndexMap<u64, (Dispatch, Vec<f64>)>,
    /// On the page `raw`, for each field: its column and its factor.
    fields: Option<Vec<Option<(usize, f64)>>>,
    has_decimal_commas: bool,
}

fn store(values: &mut Vec<f64>, column: usize, value: Option<f64>) {
    values.resize(values.len().max(column + 1), f64::NAN);
    values[column] = value.unwrap_or(values[column]);
}

impl Reader {
    fn place(&mut self, name: &str, unit: &str) -> Option<(usize, f64)> {
        let column = column_of(name, unit)?;
        let known = self.columns.get_index_of(column);
        Some((known.unwrap_or_else(|| self.columns.insert_full(column.to_owned()).0), factor(unit)))
    }

    /// The error is the rest of a sentence about the line.
    fn add(&mut self, row: Row<'_>, header: &Header, layout: &Layout) -> Result<(), String> {
        let fields = Vec::from_iter(Fields::new(row.bytes, header.delimiter));
        // A metric's row leaves out the fields of rules.
        let needed = layout.metric.map_or(header.names.len(), |[.., value]| value + 1);
        match row.split(header) {
            Err(Damage::TooFewFields(count, _)) if count >= needed => {}
            outcome => drop(outcome.map_err(|damage| damage.to_string())?),
        }
        let field = |place: usize| fields.get(place).map_or(Cow::Borrowed(""), |it| text(it));
        if layout.metric.is_none() && self.fields.is_none() {
            if !field(layout.id).is_empty() {
                return Err("is not below a row of units".to_owned());
            }
            let places = header.names.iter().enumerate();
            self.fields =
                Some(places.map(|(place, name)| self.place(name, &field(place))).collect());
            return Ok(());
        }
        let id = integer(field(layout.id).replace(',', "").as_bytes()).ok_or("has no ID")?;
        let capability = layout.capability.map(|place| field(place).into_owned());
        if *self.launches.capability.get_or_insert_with(|| capability.clone().unwrap_or_default())
            != capability.unwrap_or_default()
        {
            return Err("is of another kind of GPU than the first".to_owned());
        }
        let one = layout
            .metric
            .map(|[name, unit, value]| (self.place(&field(name), &field(unit)), value));
        let (_, values) = self.rows.entry(id).or_insert_with(|| {
            let gpu = layout.device.and_then(|place| field(place).parse().ok()).unwrap_or(0);
            (Dispatch { id, kernel: field(layout.kernel).trim().into(), gpu }, Vec::new())
        });
        let all = self.fields.iter().flatten().copied().zip(0..);
        for (column, place) in all.chain(one) {
            let Some(((column, factor), field)) = column.zip(fields.get(place)) else { continue };
            self.has_decimal_commas |= has_decimal_comma(field);
            store(values, column, grouped(field).map(|value| value * factor));
        }
        if self.launches.model.is_none() {
            self.launches.model = header.find(&[MODEL]).map(|place| field(place).into_owned());
        }
        Ok(())
    }
}

impl Launches {
    pub fn read(table: Table, path: &Path) -> Result<(Self, Vec<Warning>), Error> {
        let invalid =
            |problem: &str| Error::Invalid { path: path.to_owned(), problem: problem.into() };
        let header = table.header().clone();
        let find = |name| header.find(&[name]);
        let metric = || Some([find("Metric Name")?, find("Metric Unit")?, find("Metric Value")?]);
        let (id, kernel) =
            find("ID").zip(find("Kernel Name")).ok_or_else(|| invalid("has no column ID"))?;
        let layout =
            Layout { id, kernel, device: find("Device"), capability: find("CC"), metric: metric() };
        let mut reader = Reader::default();
        let mut first_fault = None;
        let mut faults = 0;
        let is_too_large = table.try_for_each_row(|row| {
            // Its own log lines, such as `==PROF== Disconnected`.
            if let Some(Err(fault)) =
                (!row.bytes.starts_with(b"==")).then(|| reader.add(row, &header, &layout))
            {
                faults += 1;
                first_fault.get_or_insert_with(|| format!("line {} {fault}", row.line));
            }
            let columns = reader.columns.len();
            match columns > MAX_COLUMNS || reader.rows.len() * columns > MOST_VALUES {
                true => std::ops::ControlFlow::Break(()),
                false => std::ops::ControlFlow::Continue(()),
            }
        })?;
        let advice = "export it again with: LC_ALL=C ncu --import REPORT --csv --page raw";
        if is_too_large.is_some() {
            return Err(invalid(
                "has too many values; export fewer launches with ncu's --launch-count",
            ));
        } else if reader.has_decimal_commas {
            return Err(invalid(&format!(
                "has decimal commas, so a number such as 1.234 is ambiguous; {advice}"
            )));
        } else if reader.rows.is_empty() {
            let cause = first_fault.unwrap_or_else(|| "holds no launch".to_owned());
            return Err(invalid(&format!("{cause}; {advice}")));
        }
        let warning = first_fault.map(|fault| {
            let message = format!("{} {fault}; rows left out: {faults}", path.display());
            Warning::of(WarningCode::DamagedTable, message)
        });
        Ok((reader.finish(), Vec::from_iter(warning)))
    }

    /// The greatest value of a column.
    pub fn greatest(&self, name: &str) -> Option<f64> {
        let column = self.columns.iter().position(|it| it == name)?;
        self.rows.iter().filter_map(|(_, values)| values.get(column).copied()).reduce(f64::max)
    }
}

impl Reader {
    fn finish(mut self) -> Launches {
        let parts = ["static", "dynamic"]
            .map(|part| self.columns.get_index_of(&format!("launch__shared_mem_per_block_{part}")));
        let [shared, duration] = [column::LDS_PER_WORKGROUP, column::DURATION_NS]
            .map(|name| self.columns.insert_full(name.to_owned()).0);
        for (_, values) in self.rows.values_mut() {
            values.resize(self.columns.len(), f64::NAN);
            values[shared] = parts
                .iter()
                .map(|part| part.map_or(f64::NAN, |it| values[it]))
                .sum::<f64>()
                .round();
            values[duration] = values[duration].round();
        }
        let columns = self.columns.into_iter().collect();
        Launches { columns, rows: self.rows.into_values().collect(), ..self.launches }
    }
}

impl DispatchSource for Launches {
    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn scan(&self, wanted: &[usize], visit: BatchVisitor<'_>) -> Result<Vec<Warning>, ScanError> {
        let mut batch = Batch::default();
        for (index, rows) in self.rows.chunks(BATCH_ROWS).enumerate() {
            batch.reset(index, wanted.len(), rows.len());
            for (row, (dispatch, values)) in rows.iter().enumerate() {
                batch.dispatches.push(dispatch.clone());
                (0..)
                    .zip(wanted)
                    .for_each(|(place, &column)| batch.set(place, row, values[column]));
            }
            visit(&batch);
        }
        Ok(Vec::new())
    }

    fn progress(&self) -> f64 {
        1.0
    }
}
