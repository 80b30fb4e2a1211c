//! The quantities that mean the same on every device, for each launch, to export beside its counters.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use gable_model::{
    Batch, BatchVisitor, DispatchSource, ScanError, Warning, WarningKind, Workload, column,
};

use crate::catalogue::Catalogue;
use crate::engine::{Binder, NormalUnit, RowProgram};
use crate::formula::Operator;

/// A function that gives a workload's dispatches with the columns of [`column::QUANTITIES`] after
/// their own, by the built-in catalogue of its device. It reads each catalogue once, for all the
/// ranks of a job. If the device has none, the quantities are unknown and a scan warns of that.
pub fn launch_quantities() -> impl Fn(Workload) -> Box<dyn DispatchSource> + Send + Sync {
    let catalogues = Mutex::new(HashMap::new());
    move |workload| {
        let arch = &workload.device.arch;
        let read = || Catalogue::built_in(arch).map(Arc::new).map_err(|error| error.to_string());
        let mut known = catalogues.lock().unwrap_or_else(PoisonError::into_inner);
        let catalogue = known.entry(arch.clone()).or_insert_with(read).clone();
        drop(known);
        match catalogue {
            Ok(catalogue) => with_quantities(workload, &catalogue),
            Err(why) => {
                let message = format!("launches have their counters, but no quantities: {why}");
                Box::new(Quantified {
                    columns: workload.source.columns().to_vec(),
                    counters: workload.source,
                    program: RowProgram::unknown(column::QUANTITIES.len()),
                    warning: Some(Warning::new(WarningKind::MissingData, message)),
                })
            }
        }
    }
}

/// A workload's dispatches with the columns of [`column::QUANTITIES`] after their own. A row that
/// stands for several calls has their total, and what its counters do not tell is NaN.
pub fn with_quantities(workload: Workload, catalogue: &Catalogue) -> Box<dyn DispatchSource> {
    let mut binder = Binder::new(catalogue, &workload, NormalUnit::PerKernel);
    // The catalogue gives each quantity for one call.
    let calls = binder.name(NormalUnit::PerKernel.quantity(), None);
    let weight = workload.source.columns().iter().position(|name| name == column::WEIGHT);
    let calls = weight.map_or(calls, |position| binder.graph.column(position));
    let nodes = column::QUANTITIES.map(|name| {
        let of_one_call = binder.name(name, None);
        binder.graph.apply(Operator::Multiply, &[of_one_call, calls])
    });
    let program = RowProgram::compile(&mut binder.graph, &nodes);
    let own = workload.source.columns().iter().cloned();
    let columns = own.chain(column::QUANTITIES.map(String::from)).collect();
    Box::new(Quantified { counters: workload.source, columns, program, warning: None })
}

struct Quantified {
    counters: Box<dyn DispatchSource>,
    columns: Vec<String>,
    program: RowProgram,
    warning: Option<Warning>,
}

impl DispatchSource for Quantified {
    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn scan(&self, wanted: &[usize], visit: BatchVisitor<'_>) -> Result<Vec<Warning>, ScanError> {
        let first_quantity = self.counters.columns().len();
        // The program reads the first columns of a batch.
        let mut read = self.program.columns().to_vec();
        let first_counter = read.len();
        read.extend(wanted.iter().filter(|&&column| column < first_quantity));
        let mut warnings = self.counters.scan(&read, &|counted| {
            let mut quantities = self.program.run(counted);
            // They are counts, which dividing by the calls and multiplying again leaves inexact.
            quantities.iter_mut().flatten().for_each(|value| *value = value.round());
            let mut batch = Batch::default();
            batch.reset(counted.index, wanted.len(), counted.dispatches.len());
            batch.dispatches.clone_from(&counted.dispatches);
            let mut next_counter = first_counter;
            for (place, &column) in wanted.iter().enumerate() {
                let values = match column.checked_sub(first_quantity) {
                    Some(quantity) => &quantities[quantity],
                    None => {
                        next_counter += 1;
                        counted.column(next_counter - 1)
                    }
                };
                batch.column_mut(place).copy_from_slice(values);
            }
            visit(&batch);
        })?;
        warnings.extend(self.warning.clone());
        Ok(warnings)
    }

    fn progress(&self) -> f64 {
        self.counters.progress()
    }

    fn starts_ns(&self) -> HashMap<(u64, u64), u64> {
        self.counters.starts_ns()
    }
}
