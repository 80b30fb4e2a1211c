//! Finds rocprofv3's PC samples, and reads its CSV and rocpd forms. Its JSON is a workload's too.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gable_model::{Dispatch, LaunchId, PcSample, PcSamples, ScanError};

use crate::delimited::{self, Table};
use crate::sqlite;
use crate::workload::{self, REASON_PREFIX, pc_sample_files};

const TABLES: [&str; 2] = ["pc_sampling_stochastic.csv", "pc_sampling_host_trap.csv"];
const JSON: &str = "results.json";
/// Only a sample has this key.
const SAMPLE_KEY: &[u8] = b"\"inst_index\"";
/// By their numbers in a database.
const REASONS: [&str; 10] = [
    "NONE",
    "NO_INSTRUCTION_AVAILABLE",
    "ALU_DEPENDENCY",
    "WAITCNT",
    "INTERNAL_INSTRUCTION",
    "BARRIER_WAIT",
    "ARBITER_NOT_WIN",
    "ARBITER_WIN_EX_STALL",
    "OTHER_WAIT",
    "SLEEP_WAIT",
];
/// A database has the text only of those instructions that ROCm's tools have decoded.
const SAMPLES: &str = "
    SELECT k.name, s.code_object_id, s.code_object_offset, d.instruction, d.comment,
           s.wave_issued, s.stall_reason, s.samples
    FROM (SELECT guid, dispatch_id, code_object_id, code_object_offset, wave_issued, stall_reason,
                 count(*) AS samples
          FROM rocpd_gpu_pc_sample GROUP BY 1, 2, 3, 4, 5, 6) AS s
    JOIN (SELECT DISTINCT guid, dispatch_id, name FROM kernels) AS k USING (guid, dispatch_id)
    LEFT JOIN (SELECT * FROM rocpd_disassembly_data GROUP BY guid, code_object_id, code_object_offset)
        AS d USING (guid, code_object_id, code_object_offset)";

fn has_ending(path: &Path, ending: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().ends_with(ending.as_bytes()))
}

/// The files of samples at `path`, which may be one of rocprofv3's files or their directory. Where
/// it wrote several forms, they are of the one that tells the most.
pub(super) fn find(path: &Path) -> Vec<PathBuf> {
    let of_workload = pc_sample_files(path);
    if !of_workload.is_empty() || workload::is_workload(path) {
        return of_workload;
    }
    let entries = |directory: &Path| {
        Vec::from_iter(directory.read_dir().into_iter().flatten().flatten().map(|it| it.path()))
    };
    // Its files go into a directory that is named after the machine.
    let mut files = entries(path);
    files.extend(files.clone().iter().flat_map(|below| entries(below)));
    files.push(path.to_owned());
    files.retain(|file| file.is_file());
    files.sort();
    let forms: [fn(&Path) -> bool; 3] = [
        |file| has_ending(file, JSON) && holds_key(file).unwrap_or(false),
        |file| TABLES.iter().any(|table| has_ending(file, table)),
        |file| has_ending(file, ".db") && database_has_samples(file).unwrap_or(false),
    ];
    let found = forms.map(|is_one| move |file: &&PathBuf| is_one(file));
    let mut found =
        found.into_iter().map(|is_one| Vec::from_iter(files.iter().filter(is_one).cloned()));
    found.find(|files| !files.is_empty()).unwrap_or_default()
}

fn holds_key(path: &Path) -> std::io::Result<bool> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    while file.by_ref().take(1 << 20).read_to_end(&mut bytes)? > 0 {
        if memchr::memmem::find(&bytes, SAMPLE_KEY).is_some() {
            return Ok(true);
        }
        bytes.drain(..bytes.len().saturating_sub(SAMPLE_KEY.len()));
    }
    Ok(false)
}

fn database_has_samples(path: &Path) -> Result<bool, ScanError> {
    Ok(sqlite::open_database(path)?.prepare("SELECT 1 FROM rocpd_gpu_pc_sample")?.exists([])?)
}

/// Reads one of the files that [`find`] gives. Only JSON and a database have offsets.
pub(super) fn read(path: &Path) -> Result<(PcSamples, bool), ScanError> {
    if let Some(table) = TABLES.iter().find(|table| has_ending(path, table)) {
        Ok((read_table(path, table)?, false))
    } else if has_ending(path, JSON) {
        Ok((workload::read_samples(path)?, true))
    } else {
        let read = read_database(path).map_err(|cause| format!("{}: {cause}", path.display()));
        Ok((read?, true))
    }
}

/// Gives `visit` the named columns of each row, with `None` for one that the file lacks.
fn for_each_row<const N: usize>(
    path: &Path,
    names: [&str; N],
    mut visit: impl FnMut([Option<&[u8]>; N]),
) -> Result<(), ScanError> {
    let table = Table::open(path, &names[..1])?;
    let header = table.header().clone();
    let columns = names.map(|name| header.find(&[name]));
    let damage = table.try_for_each_row(|row| match row.split(&header) {
        Ok(fields) => {
            visit(columns.map(|column| Some(fields[column?])));
            ControlFlow::Continue(())
        }
        Err(why) => ControlFlow::Break(format!("line {} {why}", row.line)),
    })?;
    damage.map_or(Ok(()), |why| Err(format!("{}: {why}; restore the file", path.display()).into()))
}

fn read_table(path: &Path, ending: &str) -> Result<PcSamples, ScanError> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let kernels = path.with_file_name(format!("{}kernel_trace.csv", name.trim_end_matches(ending)));
    if !kernels.is_file() {
        let why = "does not say which kernels its samples are of; record with --kernel-trace too";
        return Err(format!("{} {why}", path.display()).into());
    }
    let text = |field: Option<&[u8]>| {
        Some(Arc::<str>::from(delimited::text(field?).trim())).filter(|text| !text.is_empty())
    };
    let number = |field: Option<&[u8]>| delimited::integer(field?);
    let mut names = BTreeMap::new();
    for_each_row(&kernels, ["Dispatch_Id", "Kernel_Name"], |[dispatch, name]| {
        names.extend(number(dispatch).zip(text(name)));
    })?;
    let mut counts = BTreeMap::<_, u64>::new();
    let columns = [
        "Dispatch_Id",
        "Instruction",
        "Instruction_Comment",
        "Wave_Issued_Instruction",
        "Stall_Reason",
    ];
    for_each_row(path, columns, |[dispatch, instruction, source, issued, reason]| {
        let kernel = number(dispatch).and_then(|dispatch| names.get(&dispatch)).cloned();
        let key = (kernel, text(instruction), text(source), number(issued), text(reason));
        *counts.entry(key).or_default() += 1;
    })?;
    let samples =
        counts.into_iter().map(|((kernel, instruction, source, issued, reason), count)| {
            let stall_reason =
                reason.map(|reason| reason.trim_start_matches(REASON_PREFIX).to_owned());
            let is_issued = issued.map(|issued| issued != 0);
            (
                kernel,
                PcSample {
                    instruction,
                    source,
                    is_issued,
                    stall_reason,
                    count,
                    ..PcSample::default()
                },
            )
        });
    Ok(by_kernel(samples))
}

fn read_database(path: &Path) -> Result<PcSamples, ScanError> {
    let database = sqlite::open_database(path)?;
    let mut statement = database.prepare(SAMPLES)?;
    let samples = statement.query_map([], |row| {
        let text = |column| {
            let text: Option<String> = row.get(column)?;
            Ok::<_, rusqlite::Error>(text.filter(|text| !text.is_empty()).map(Arc::<str>::from))
        };
        let number = |column| row.get::<_, Option<i64>>(column);
        let reason = |number: i64| {
            REASONS.get(number as usize).map_or(number.to_string(), |it| (*it).into())
        };
        let sample = PcSample {
            launch: None,
            code_object: number(1)?.unwrap_or(0) as u64,
            offset: number(2)?.unwrap_or(0) as u64,
            instruction: text(3)?,
            source: text(4)?,
            is_issued: number(5)?.map(|issued| issued != 0),
            stall_reason: number(6)?.map(reason),
            count: number(7)?.unwrap_or(0) as u64,
        };
        Ok((text(0)?, sample))
    })?;
    Ok(by_kernel(samples.collect::<Result<Vec<_>, _>>()?))
}

/// One launch stands for all those of a kernel.
fn by_kernel(samples: impl IntoIterator<Item = (Option<Arc<str>>, PcSample)>) -> PcSamples {
    let mut all = PcSamples::default();
    let mut launches = BTreeMap::new();
    for (kernel, sample) in samples {
        let launch = kernel.map(|kernel| {
            let dispatch = launches.len() as u64;
            *launches.entry(kernel).or_insert(LaunchId { pid: 0, dispatch })
        });
        all.samples.push(PcSample { launch, ..sample });
    }
    let dispatch = |(kernel, launch): (_, LaunchId)| {
        (launch, Dispatch { id: launch.dispatch, kernel, gpu: 0 })
    };
    all.launches = launches.into_iter().map(dispatch).collect();
    all
}
