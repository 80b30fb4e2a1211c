//! Where a GPU's waves were when they were sampled.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::batch::Dispatch;
use crate::launch::LaunchId;

/// The PC samples of a recording.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PcSamples {
    /// The launches of the run that was sampled.
    pub launches: BTreeMap<LaunchId, Dispatch>,
    /// Its samples, in no particular order.
    pub samples: Vec<PcSample>,
    /// The files of the code objects that came from one.
    pub code_objects: BTreeMap<u64, PathBuf>,
}

/// The samples of one launch that found a wave at one instruction in one state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PcSample {
    /// The launch, if the recording says.
    pub launch: Option<LaunchId>,
    /// The code object that holds the instruction.
    pub code_object: u64,
    /// Its place there, in bytes.
    pub offset: u64,
    /// Its disassembly, if that was recorded.
    pub instruction: Option<Arc<str>>,
    /// Its file and line, if the code has debug information.
    pub source: Option<Arc<str>>,
    /// Whether the wave was issuing it. Only stochastic sampling tells.
    pub is_issued: Option<bool>,
    /// The hardware's reason for not issuing.
    pub stall_reason: Option<String>,
    /// How many samples there are.
    pub count: u64,
}

impl PcSamples {
    /// The samples of the dispatches that `is_wanted`, in order of address. It is given `None` for
    /// samples of a launch that is not listed.
    pub fn by_instruction(
        &self,
        is_wanted: impl Fn(Option<&Dispatch>) -> bool,
    ) -> Vec<InstructionSamples> {
        let mut rows = BTreeMap::new();
        for sample in &self.samples {
            let dispatch = sample.launch.and_then(|launch| self.launches.get(&launch));
            if !is_wanted(dispatch) {
                continue;
            }
            let kernel = dispatch.map(|dispatch| dispatch.kernel.clone());
            let PcSample { code_object, offset, .. } = *sample;
            let key = (code_object, offset, kernel.clone());
            let empty = || InstructionSamples { kernel, code_object, offset, ..Default::default() };
            rows.entry(key).or_insert_with(empty).add(sample);
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        for row in &mut rows {
            row.stall_reasons.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        }
        rows
    }
}

/// The samples that fell on one instruction of one kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstructionSamples {
    /// The kernel; `None` if the recording does not have the samples' dispatch.
    pub kernel: Option<Arc<str>>,
    /// The code object that holds the instruction.
    pub code_object: u64,
    /// Its place there, in bytes.
    pub offset: u64,
    /// Its disassembly, if that was recorded.
    pub instruction: Option<String>,
    /// Its file and line, if the code has debug information.
    pub source: Option<String>,
    /// How many samples there are.
    pub count: u64,
    /// How many found the wave issuing it. Only stochastic sampling tells.
    pub issued: Option<u64>,
    /// How many found the wave stalled at it.
    pub stalled: Option<u64>,
    /// The hardware's reasons for not issuing, with their counts, the most frequent first.
    pub stall_reasons: Vec<(String, u64)>,
}

impl InstructionSamples {
    fn add(&mut self, sample: &PcSample) {
        let text = |text: &Option<Arc<str>>| text.as_deref().map(str::to_owned);
        let count = sample.count;
        self.instruction = self.instruction.take().or_else(|| text(&sample.instruction));
        self.source = self.source.take().or_else(|| text(&sample.source));
        self.count += count;
        if let Some(is_issued) = sample.is_issued {
            *self.issued.get_or_insert(0) += if is_issued { count } else { 0 };
            *self.stalled.get_or_insert(0) += if is_issued { 0 } else { count };
        }
        if let Some(reason) = &sample.stall_reason {
            match self.stall_reasons.iter_mut().find(|(other, _)| other == reason) {
                Some((_, total)) => *total += count,
                None => self.stall_reasons.push((reason.clone(), count)),
            }
        }
    }
}
