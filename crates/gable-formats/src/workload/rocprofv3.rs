//! What rocprofv3 writes when it is run directly: a counter file for each process and pass.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use gable_model::{Warning, WarningKind, Workload};
use rayon::prelude::*;

use super::agent::{Agent, Output};
use super::description::describe;
use super::index::Pass;
use super::layout::{self, table_stem};
use super::passes::PassReader;
use super::wide::Take;
use super::{Error, OpenOptions, long, rocpd, times};
use crate::delimited::{self, Table};

const COUNTER_FILE: &str = "counter_collection";

pub(super) fn is_counter_file(path: &Path) -> bool {
    table_stem(path).is_some_and(|stem| stem.ends_with(COUNTER_FILE)) || rocpd::is_database(path)
}

/// The counter files in a directory. Where rocprofv3 wrote both formats, the CSV files.
pub(super) fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut paths = layout::entries(directory).unwrap_or_default();
    paths.retain(|path| is_counter_file(path) && !layout::is_packed_copy(path));
    let (tables, databases): (Vec<_>, _) = paths.into_iter().partition(|p| table_stem(p).is_some());
    if tables.is_empty() { databases } else { tables }
}

/// The counter files below `root`, by run. The passes of a run are in `pass_N` or `pmc_N`.
pub(super) fn runs_below(root: &Path) -> Vec<(PathBuf, Vec<PathBuf>)> {
    let is_pass = |path: &&Path| {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let number = name.strip_prefix("pass_").or(name.strip_prefix("pmc_"));
        *path != root && number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let mut runs: Vec<(PathBuf, Vec<PathBuf>)> = Vec::new();
    for directory in layout::directories_from(root) {
        let files = files_in(&directory);
        let pass = directory.ancestors().take_while(|path| path.starts_with(root)).find(is_pass);
        let run = pass.and_then(Path::parent).unwrap_or(&directory);
        match runs.iter_mut().find(|(known, _)| known == run) {
            Some((_, known)) => known.extend(files),
            None if files.is_empty() => {}
            None => runs.push((run.to_owned(), files)),
        }
    }
    runs
}

/// `root` is what the user gave, and `directory` where `sysinfo.csv` and `roofline.csv` may be.
pub(super) fn open(
    root: &Path,
    directory: &Path,
    files: &[PathBuf],
    options: &OpenOptions,
) -> Result<Workload, Error> {
    let reader = PassReader::new(root, options);
    let read = |path: &PathBuf| match table_stem(path) {
        Some(_) => read_tables(path, &reader),
        None => rocpd::read(path, &reader.index),
    };
    let outputs: Vec<_> = files.par_iter().map(read).collect();
    let mut outputs = outputs.into_iter().collect::<Result<Vec<_>, _>>()?;
    let passes: Vec<_> = outputs.iter_mut().flat_map(|output| output.passes.drain(..)).collect();

    let sightings = passes.iter().flat_map(|pass| &pass.sightings);
    let gpus: BTreeSet<_> = sightings.map(|sighting| sighting.launch.shape.gpu).collect();
    let processes = by_process(passes, &reader);
    let (source, mut warnings) = reader.join_long(&processes, None)?;

    let output = outputs.iter().find(|output| !output.agents.is_empty()).unwrap_or(&outputs[0]);
    let mut used =
        output.agents.iter().filter(|agent| agent.id.is_some_and(|id| gpus.contains(&id)));
    let agent = used.next().or(output.agents.first());
    let fields = agent.map(|agent| agent.fields.clone()).unwrap_or_default();
    if used.any(|other| other.fields != fields) {
        let message = "the dispatches ran on GPUs of different kinds; peaks are those of GPU 0";
        warnings.push(Warning::new(WarningKind::ImplausibleValue, message));
    }
    describe(source, warnings, directory, (fields, &output.agents_path), options)
}

fn read_tables(path: &Path, reader: &PassReader<'_>) -> Result<Output, Error> {
    let prefix = table_stem(path).unwrap_or_default().trim_end_matches(COUNTER_FILE);
    let sibling = |name: &str| layout::table(&path.with_file_name(""), &format!("{prefix}{name}"));
    let (mut passes, _) = reader.read_all(&[path.to_owned()], Take::All)?;

    // Early releases give the times only in the kernel trace.
    let mut sightings = passes.iter().flat_map(|pass| &pass.sightings);
    if sightings.all(|sighting| sighting.launch.time.is_none()) {
        for trace in reader.read_all(sibling("kernel_trace").as_slice(), Take::Nothing)?.0 {
            for pass in &mut passes {
                let times = times::by_id(pass, &trace).unwrap_or_default();
                pass.sightings.iter_mut().zip(times).for_each(|(row, time)| row.launch.time = time);
            }
        }
    }
    let agents_path = sibling("agent_info");
    let agents = agents_path.as_deref().map(read_agents).transpose()?.unwrap_or_default();
    let expected = || path.with_file_name(format!("{prefix}agent_info.csv"));
    Ok(Output { passes, agents, agents_path: agents_path.unwrap_or_else(expected) })
}

fn read_agents(path: &Path) -> Result<Vec<Agent>, Error> {
    let table = Table::open(path, &["Agent_Type"])?;
    let header = table.header().clone();
    let kind = header.find(&["Agent_Type"]);
    let id = header.find(&["Logical_Node_Id", "Node_Id"]);
    let mut agents = Vec::new();
    let mut damage = None;
    table.for_each_row(|row| match row.split(&header) {
        Ok(fields) => {
            if kind.is_some_and(|at| delimited::unquote(fields[at]).eq_ignore_ascii_case(b"GPU")) {
                let values = fields.iter().map(|field| delimited::text(field).into_owned());
                let properties: Vec<_> = header.names.iter().cloned().zip(values).collect();
                agents.push(Agent::new(
                    id.and_then(|at| delimited::integer(fields[at])),
                    &properties,
                ));
            }
        }
        Err(why) => {
            damage.get_or_insert_with(|| format!("line {} {why}; restore the file", row.line));
        }
    })?;
    damage.map_or(Ok(agents), |damage| Err(Error::invalid(path, damage)))
}

/// Files with the same counters are processes of one pass. They are matched across passes by
/// their GPU, and then by the order in which they started.
fn by_process(passes: Vec<Pass>, reader: &PassReader<'_>) -> Vec<Vec<Pass>> {
    let mut numbers = HashMap::new();
    let mut numbered = Vec::new();
    for pass in passes {
        let largest = pass.sightings.iter().map(|row| row.piece).max_by_key(|piece| piece.length);
        let counters = largest.map(|piece| long::counter_set(&reader.index, piece));
        let next = numbers.len();
        numbered.push((*numbers.entry(counters).or_insert(next), pass));
    }
    numbered.sort_by_key(|(number, pass)| {
        let first = pass.sightings.first().map(|sighting| &sighting.launch);
        (*number, first.map(|launch| (launch.shape.gpu, launch.time.map(|time| time.start as u64))))
    });
    let mut processes = Vec::new();
    let mut ranks = vec![0; numbers.len()];
    for (number, pass) in numbered {
        processes.resize_with(processes.len().max(ranks[number] + 1), Vec::new);
        processes[ranks[number]].push(pass);
        ranks[number] += 1;
    }
    processes
}

/// `file` is one of rocprofv3's counter files, or a database that may be only a trace.
pub(super) fn has_counters(file: &Path) -> bool {
    !rocpd::is_database(file) || rocpd::has_counters(file)
}
