//! Folded stacks, which most flame graph tools read: `main;solve;relax 42`.

use std::path::PathBuf;

use gable_model::ScanError;
use gable_model::timeline::Sampled;

use crate::trace::write::{Part, Writer};
use crate::whole_file::Staged;

pub struct FoldedWriter {
    path: PathBuf,
    sampled: Sampled,
}

impl FoldedWriter {
    pub fn new(path: PathBuf) -> Self {
        Self { path, sampled: Sampled::default() }
    }
}

impl Writer for FoldedWriter {
    fn add(&mut self, part: &Part<'_>) -> Result<(), ScanError> {
        self.sampled.merge(&Sampled::of(part.trace)?);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>, ScanError> {
        let Self { path, sampled } = *self;
        if sampled.total.samples == 0 {
            return Err(super::no_samples(&path));
        }
        let mut file = Staged::create(path)?;
        let mut line = String::new();
        let mut ends = vec![0];
        for (depth, node) in sampled.paths() {
            ends.truncate(depth + 1);
            line.truncate(ends[depth]);
            line.extend((depth > 0).then_some(';'));
            // The format cannot quote its separators, and Rust's arrays are written `[u8; 4]`.
            line.extend(sampled.strings[sampled.tree.key(node).name].chars().map(|at| match at {
                ';' => ',',
                _ if at.is_control() => ' ',
                _ => at,
            }));
            ends.push(line.len());
            let samples = sampled.tree[node].own.samples;
            if samples > 0 {
                file.write(format!("{line} {samples}\n").as_bytes())?;
            }
        }
        Ok(vec![file.finish()?])
    }
}
