//! Opening files and choosing their functions.

use std::path::Path;

use anyhow::{Context, bail};
use gable_binary::Binary;
use gable_collect::instrument::{self, Decision, Plan};
use gable_rewrite::{Applier, Entries};

use super::settings::Settings;
use crate::progress::{Progress, Update};

/// Plans files, and tells of each.
pub struct Planner {
    pub probes: instrument::Settings,
    strict: bool,
    progress: Progress,
}

impl Planner {
    /// `environment` has the defaults to keep in a rewritten file, each `KEY=VALUE`.
    pub fn new(settings: &Settings, environment: Vec<String>, progress: &Progress) -> Self {
        let probes = instrument::Settings {
            rules: settings.rules.clone(),
            loops: settings.loops,
            entries: if settings.traps { Entries::JumpsOrTraps } else { Entries::Jumps },
            labels: settings.labels.clone(),
            environment,
            needs_sources: settings.finds_sources,
        };
        Self { probes, strict: settings.strict, progress: progress.clone() }
    }

    pub fn plan<'a>(&self, binary: &'a Binary, applier: Applier) -> anyhow::Result<Plan<'a>> {
        let file = binary.path();
        let work = || Plan::new(binary, &self.probes, applier);
        let plan = self.progress.during("Instrumenting", work).with_context(|| refusal(file))?;
        self.progress.send(Update::Planned { file, plan: &plan });
        let included = &self.probes.rules.functions;
        for candidate in &plan.candidates {
            let mut patterns = included.include.iter().chain(&included.restrict);
            let is_missed =
                matches!(candidate.decision, Decision::Unsafe(_) | Decision::Overlapping);
            if is_missed && patterns.any(|pattern| pattern.is_match(&candidate.name)) {
                self.warn(format!(
                    "{:?} is not instrumented: {}",
                    candidate.name, candidate.decision
                ))?;
            }
        }
        Ok(plan)
    }

    pub fn warn(&self, message: String) -> anyhow::Result<()> {
        if self.strict {
            bail!("{message}; without -e this is a warning");
        }
        self.progress.warn_that(message);
        Ok(())
    }
}

pub fn refusal(path: &Path) -> String {
    format!("cannot instrument {}", path.display())
}

pub fn open(path: &Path) -> anyhow::Result<Binary> {
    let is_script = || {
        let mut start = [0; 2];
        std::fs::File::open(path)
            .and_then(|mut at| std::io::Read::read_exact(&mut at, &mut start))
            .is_ok()
            && start == *b"#!"
    };
    if path.is_file() && is_script() {
        bail!("{}: it is a script, and not an ELF file; name its interpreter first", refusal(path));
    }
    let binary = Binary::open(path).with_context(|| refusal(path))?;
    gable_rewrite::check(&binary).with_context(|| refusal(path))?;
    Ok(binary)
}
