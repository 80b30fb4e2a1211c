//! `ps_file_results.json`: rocprofv3's JSON with samples of the GPU's program counters.
//!
//! It has dispatches of its own, from a separate run, which stand in for those of the counter
//! passes when a workload has only samples.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::{
    Batch, BatchVisitor, Dispatch, DispatchSource, LaunchId, PcSample, PcSamples, ScanError,
    Warning, column,
};
use serde::Deserialize;
use serde::de::MapAccess;

use super::Error;
use super::layout::entries;
use crate::json_walk::{Walker, Within, each, skip, walk};

const FILE_NAME: &str = "ps_file_results.json";
pub(crate) const REASON_PREFIX: &str = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_";
const GPU_AGENT: u32 = 2;
const BATCH_ROWS: usize = 4096;

/// The files of samples in a workload's directory, largest first. A name may begin with a process's id.
pub(crate) fn pc_sample_files(directory: &Path) -> Vec<PathBuf> {
    let mut files = entries(directory).unwrap_or_default();
    files.retain(|path| path.is_file() && path.to_string_lossy().ends_with(FILE_NAME));
    files.sort_by_key(|path| Reverse(path.metadata().map_or(0, |file| file.len())));
    files
}

/// The one of them that is read.
pub(crate) fn pc_sample_file(directory: &Path) -> Option<PathBuf> {
    pc_sample_files(directory).into_iter().next()
}

/// Names those that are not.
pub(super) fn unread_samples(directory: &Path) -> Option<Warning> {
    let [read, _, ..] = &pc_sample_files(directory)[..] else { return None };
    let message = format!(
        "several processes have PC samples, and only {} is read; copy another's file to a directory \
         of its own to read that",
        read.display()
    );
    Some(Warning::new(gable_model::WarningKind::MissingData, message))
}

/// The samples in a file, counted by launch and instruction.
pub(crate) fn read_samples(path: &Path) -> Result<PcSamples, Error> {
    let mut file = Contents::read(path)?;
    let pid = file.pid;
    let launch = |dispatch| LaunchId { pid, dispatch };
    let dispatches = file.take_dispatches().into_iter();
    let launches = dispatches.map(|(dispatch, _)| (launch(dispatch.id), dispatch)).collect();
    let samples = file.counts.into_iter().map(|(key, count)| {
        let text = |texts: &[Arc<str>]| texts.get(key.text?).filter(|at| !at.is_empty()).cloned();
        PcSample {
            launch: key.dispatch.map(launch),
            code_object: key.pc.code_object_id,
            offset: key.pc.code_object_offset,
            instruction: text(&file.instructions),
            source: text(&file.comments),
            is_issued: key.is_issued,
            stall_reason: key.reason,
            count,
        }
    });
    Ok(PcSamples { launches, samples: samples.collect(), code_objects: file.code_objects })
}

impl Contents {
    /// Reads the file an element at a time.
    fn read(path: &Path) -> Result<Self, Error> {
        let mut file = Self::default();
        walk(path, &mut file, Place::Top).map_err(|cause| {
            Error::invalid(path, format!("{cause}. Record the PC samples again"))
        })?;
        if !file.has_records {
            let problem = "it is not rocprofv3's JSON: it has no buffer_records";
            return Err(Error::invalid(path, problem));
        }
        Ok(file)
    }

    fn take_dispatches(&mut self) -> Vec<(Dispatch, DispatchRecord)> {
        self.gpus.sort_unstable();
        self.dispatches.sort_by_key(|record| record.dispatch_info.dispatch_id);
        let identified = std::mem::take(&mut self.dispatches).into_iter().map(|record| {
            let DispatchInfo { dispatch_id, kernel_id, agent_id, .. } = record.dispatch_info;
            let unnamed = || format!("kernel {kernel_id}").into();
            let kernel = self.kernels.entry(kernel_id).or_insert_with(unnamed).clone();
            let gpu = self.gpus.iter().position(|(_, handle)| *handle == agent_id.handle);
            (Dispatch { id: dispatch_id, kernel, gpu: gpu.unwrap_or(0) as u64 }, record)
        });
        identified.collect()
    }
}

/// The sampled dispatches as a recording without counters.
pub(super) struct SampledDispatches {
    dispatches: Vec<(Dispatch, DispatchRecord)>,
    columns: Vec<String>,
    pid: u32,
}

impl SampledDispatches {
    /// `None` if the file lists no dispatch.
    pub fn read(path: &Path) -> Result<Option<Self>, Error> {
        let mut file = Contents::read(path)?;
        let dispatches = file.take_dispatches();
        let columns = [
            column::DURATION_NS,
            column::GRID_SIZE,
            column::WORKGROUP_SIZE,
            column::PID,
            column::LAUNCH_ID,
        ];
        let columns = columns.map(String::from).into();
        Ok((!dispatches.is_empty()).then_some(Self { dispatches, columns, pid: file.pid }))
    }
}

impl DispatchSource for SampledDispatches {
    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn scan(&self, wanted: &[usize], visit: BatchVisitor<'_>) -> Result<Vec<Warning>, ScanError> {
        let mut batch = Batch::default();
        for (index, rows) in self.dispatches.chunks(BATCH_ROWS).enumerate() {
            batch.reset(index, wanted.len(), rows.len());
            for (row, (dispatch, record)) in rows.iter().enumerate() {
                batch.dispatches.push(dispatch.clone());
                let values = record.values(self.pid);
                wanted.iter().zip(0..).for_each(|(from, to)| batch.set(to, row, values[*from]));
            }
            visit(&batch);
        }
        Ok(Vec::new())
    }

    fn progress(&self) -> f64 {
        1.0
    }

    fn starts_ns(&self) -> std::collections::HashMap<(u64, u64), u64> {
        let all = self.dispatches.iter();
        all.map(|(one, record)| ((one.id, one.gpu), record.start_timestamp)).collect()
    }
}

#[derive(Default)]
struct Contents {
    has_records: bool,
    /// 0 if the file does not say.
    pid: u32,
    counts: HashMap<Key, u64>,
    dispatches: Vec<DispatchRecord>,
    kernels: HashMap<u64, Arc<str>>,
    /// The node and the handle of each.
    gpus: Vec<(u64, u64)>,
    instructions: Vec<Arc<str>>,
    comments: Vec<Arc<str>>,
    code_objects: BTreeMap<u64, PathBuf>,
}

/// All that tells two samples apart.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    dispatch: Option<u64>,
    pc: Pc,
    /// Its place among the instructions and the comments.
    text: Option<usize>,
    is_issued: Option<bool>,
    reason: Option<String>,
}

#[derive(Clone, Copy)]
enum Place {
    Top,
    Process,
    Part,
}

impl Walker for Contents {
    type Place = Place;

    fn key<'de, A: MapAccess<'de>>(
        &mut self,
        place: Place,
        key: &str,
        object: &mut A,
    ) -> Result<(), A::Error> {
        match (place, key) {
            (Place::Top, "rocprofiler-sdk-tool") => {
                object.next_value_seed(Within(self, Place::Process))
            }
            (Place::Process, "buffer_records")
                if std::mem::replace(&mut self.has_records, true) =>
            {
                Err(serde::de::Error::custom("it holds several processes, whose ids would mix"))
            }
            (Place::Process, "buffer_records" | "strings") => {
                object.next_value_seed(Within(self, Place::Part))
            }
            (Place::Process, "metadata") => {
                object.next_value().map(|metadata: Metadata| self.pid = metadata.pid)
            }
            (Place::Process, "agents") => each(object, |agent: Agent| {
                self.gpus
                    .extend((agent.kind == GPU_AGENT).then_some((agent.node_id, agent.id.handle)));
            }),
            (Place::Process, "kernel_symbols") => each(object, |symbol: Symbol| {
                self.kernels.insert(symbol.kernel_id, symbol.formatted_kernel_name.into());
            }),
            (Place::Part, "kernel_dispatch") => each(object, |one| self.dispatches.push(one)),
            (Place::Process, "code_objects") => each(object, |one: CodeObject| {
                self.code_objects.extend(one.file().map(|file| (one.code_object_id, file)));
            }),
            (Place::Part, "pc_sample_instructions") => {
                each(object, |one: String| self.instructions.push(one.into()))
            }
            (Place::Part, "pc_sample_comments") => {
                each(object, |one: String| self.comments.push(one.into()))
            }
            (Place::Part, "pc_sample_stochastic" | "pc_sample_host_trap") => {
                each(object, |sample: Sample| *self.counts.entry(sample.key()).or_default() += 1)
            }
            _ => skip(object),
        }
    }
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    pid: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CodeObject {
    code_object_id: u64,
    uri: String,
}

impl CodeObject {
    fn file(&self) -> Option<PathBuf> {
        let path = self.uri.strip_prefix("file://")?.split('#').next()?;
        Some(percent_encoding::percent_decode_str(path).decode_utf8().ok()?.as_ref().into())
    }
}

#[derive(Deserialize)]
struct Sample {
    record: SampleRecord,
    /// Negative where the address is in no code object.
    inst_index: Option<i64>,
}

impl Sample {
    fn key(self) -> Key {
        let SampleRecord { pc, dispatch_id, wave_issued, snapshot } = self.record;
        let reason = snapshot.and_then(|snapshot| snapshot.stall_reason);
        Key {
            dispatch: dispatch_id,
            pc,
            text: self.inst_index.and_then(|index| index.try_into().ok()),
            is_issued: wave_issued.map(|issued| issued != 0),
            reason: reason.map(|reason| reason.trim_start_matches(REASON_PREFIX).to_owned()),
        }
    }
}

#[derive(Deserialize)]
struct SampleRecord {
    pc: Pc,
    dispatch_id: Option<u64>,
    wave_issued: Option<u8>,
    snapshot: Option<Snapshot>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Pc {
    code_object_id: u64,
    code_object_offset: u64,
}

#[derive(Deserialize)]
struct Snapshot {
    stall_reason: Option<String>,
}

#[derive(Deserialize)]
struct DispatchRecord {
    start_timestamp: u64,
    end_timestamp: u64,
    dispatch_info: DispatchInfo,
}

impl DispatchRecord {
    /// In the order of [`SampledDispatches::columns`].
    fn values(&self, pid: u32) -> [f64; 5] {
        let ns = self.end_timestamp.saturating_sub(self.start_timestamp);
        let size = |size: Option<Size>| size.map_or(f64::NAN, |Size { x, y, z }| x * y * z);
        let info = &self.dispatch_info;
        let duration_ns = if ns > 0 { ns as f64 } else { f64::NAN };
        [
            duration_ns,
            size(info.grid_size),
            size(info.workgroup_size),
            pid.into(),
            info.dispatch_id as f64,
        ]
    }
}

#[derive(Deserialize)]
struct DispatchInfo {
    dispatch_id: u64,
    kernel_id: u64,
    agent_id: Handle,
    grid_size: Option<Size>,
    workgroup_size: Option<Size>,
}

#[derive(Clone, Copy, Deserialize)]
struct Size {
    x: f64,
    y: f64,
    z: f64,
}

#[derive(Clone, Copy, Deserialize)]
struct Handle {
    handle: u64,
}

#[derive(Deserialize)]
struct Agent {
    id: Handle,
    #[serde(rename = "type")]
    kind: u32,
    node_id: u64,
}

#[derive(Deserialize)]
struct Symbol {
    kernel_id: u64,
    formatted_kernel_name: String,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FILE: &str = r#"{"rocprofiler-sdk-tool": [{"buffer_records": {
        "kernel_dispatch": [{"start_timestamp": 5, "end_timestamp": 9,
            "dispatch_info": {"dispatch_id": 1, "kernel_id": 2, "agent_id": {"handle": 3}}}],
        "pc_sample_host_trap": [{"inst_index": 0,
            "record": {"dispatch_id": 1, "pc": {"code_object_id": 4, "code_object_offset": 8}}}]},
        "strings": {"pc_sample_instructions": ["s_nop"]}}]}"#;

    proptest! {
        #![proptest_config(gable_testkit::seeded(200))]

        #[test]
        fn other_numbers_lose_no_sample(which in 0..9usize, number in "-?[0-9]{1,21}") {
            let (place, _) = FILE.match_indices(|c: char| c.is_ascii_digit()).nth(which).unwrap();
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, [&FILE[..place], &number, &FILE[place + 1..]].concat()).unwrap();
            match read_samples(file.path()) {
                Ok(samples) => prop_assert_eq!(samples.by_instruction(|_| true)[0].count, 1),
                Err(error) => prop_assert!(error.to_string().contains(" at line "), "{error}"),
            }
        }
    }
}
