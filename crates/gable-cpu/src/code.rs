//! The lines and instructions of the costliest kernels, for the annotated view of their source.
//!
//! Instructions have their exact counts. Lines have samples too where those fell in the program's
//! own code, since a copy with probes has no lines.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use gable_formats::code::keep_sources;
use gable_model::code::{Counts, Function, Instruction, SampledCode, SourceLine, Stall};
use gable_model::timeline::{StringId, Strings};

use crate::samples::{Evidence, Site, State};
use crate::tally::Tally;

/// Reading the lines of all kernels of a large program would delay its first screen.
pub const MOST_KERNELS: usize = 30;
/// A kernel's samples are used if it has this many, and this share of them have lines.
const FEWEST_SAMPLES: u64 = 30;
const LEAST_SHARE_WITH_LINES: f64 = 0.9;
const NO_LINES: &str = "it has no line table; compile it with -g";

/// The code of a profile, as it is gathered.
#[derive(Default)]
pub struct Code {
    code: SampledCode,
    /// For each source file, the program or library that was built from it.
    binaries: BTreeMap<String, PathBuf>,
}

impl Code {
    pub fn add(
        &mut self,
        kernel: StringId,
        (evidence, sites): (&Evidence, &[Site]),
        counts: Option<&mut Tally>,
        names: &mut Strings,
    ) {
        let mut function = Function::default();
        let mut places = BTreeMap::new();
        let mut add =
            |chain: Vec<SourceLine>, binary: Option<&PathBuf>, instruction: Instruction| {
                for (line, binary) in chain.iter().flat_map(|line| Some(line).zip(binary)) {
                    self.binaries.entry(line.file.clone()).or_insert_with(|| binary.clone());
                }
                let source = function.intern(&mut places, chain);
                function.instructions.push(Instruction { source, ..instruction });
            };
        for counted in counts.map(|it| it.instructions(kernel, names)).unwrap_or_default() {
            let instruction = Instruction {
                offset: Some(counted.address),
                text: Some(counted.text),
                counts: Some(Counts { executed: counted.executed, ..Counts::default() }),
                ..Instruction::default()
            };
            add(counted.chain, Some(&counted.binary), instruction);
        }
        let running = evidence.by_site().map(|(site, count)| (&sites[site], count));
        let mut running = Vec::from_iter(running.filter(|(site, _)| site.state == State::Running));
        running.sort_by_key(|(site, _)| &site.chain);
        let all: u64 = running.iter().map(|(_, count)| count).sum();
        let in_copies: u64 = running.iter().filter(|(site, _)| site.is_copy).map(|it| it.1).sum();
        if all >= FEWEST_SAMPLES && (all - in_copies) as f64 >= LEAST_SHARE_WITH_LINES * all as f64
        {
            for alike in running.chunk_by(|a, b| a.0.chain == b.0.chain) {
                let stalls = vec![Stall(None, alike.iter().map(|(_, count)| count).sum(), None)];
                let Site { chain, file, .. } = alike[0].0;
                add(chain.clone(), file.as_ref(), Instruction { stalls, ..Instruction::default() });
            }
        }
        function.why_no_lines = function.sources.is_empty().then(|| NO_LINES.to_owned());
        if !function.instructions.is_empty() {
            self.code.kernels.insert(names[kernel].to_owned(), vec![function]);
        }
    }

    pub fn finish(mut self, keeps_source: bool) -> SampledCode {
        let built = |path: &str| self.binaries.get(path)?.metadata().ok()?.modified().ok();
        let has_changed = |path: &str, modified: SystemTime, _: &[u8]| Some(modified) > built(path);
        keep_sources(&mut self.code, keeps_source, has_changed);
        self.code
    }
}
