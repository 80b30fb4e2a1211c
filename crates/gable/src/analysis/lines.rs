//! Gives kernels their lines and instructions, from the code that a recording has kept.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use gable_collect::nvidia::disassemble;
use gable_metrics::analysis::{Kernel, Lines};
use gable_model::code::SampledCode;
use gable_model::{Warning, WarningKind, demangled, without_descriptor};
use rayon::prelude::*;

/// The code of a recording, which is read when it is first asked for.
pub(crate) struct Code {
    parts: Arc<gable_formats::Recording>,
    read: OnceLock<Result<SampledCode, String>>,
}

fn key(name: &str) -> String {
    demangled(without_descriptor(name)).into_owned()
}

impl Code {
    pub fn new(parts: &Arc<gable_formats::Recording>) -> Self {
        Self { parts: Arc::clone(parts), read: OnceLock::new() }
    }

    /// The first of the `kernels`, so many as are to be `disassembled`, get the text of their
    /// instructions too. Gives what went wrong.
    pub fn add_lines<'a>(
        &self,
        kernels: impl Iterator<Item = &'a mut Kernel>,
        disassembled: usize,
    ) -> Vec<Warning> {
        let code = match self.read.get_or_init(|| self.parts.code().map_err(|it| it.to_string())) {
            Ok(code) if code.kernels.is_empty() => return Vec::new(),
            Ok(code) => code,
            Err(why) => {
                let message = format!("the lines of kernels are unknown: {why}");
                return vec![Warning::new(WarningKind::DamagedInput, message)];
            }
        };
        let by_name: HashMap<_, _> =
            code.kernels.iter().map(|(name, it)| (key(name), it)).collect();
        let known = kernels.filter_map(|kernel| Some((*by_name.get(&key(&kernel.name))?, kernel)));
        let failures = Vec::from_iter(known).into_par_iter().enumerate().map(
            |(place, (functions, kernel))| {
                let mut own = (place < disassembled).then(|| functions.clone());
                let failure =
                    own.iter_mut().flatten().find_map(|function| disassemble(function).err());
                if let Some(lines) = Lines::of(own.as_ref().unwrap_or(functions), code) {
                    kernel.set_lines(lines);
                }
                failure
            },
        );
        let failure = failures.collect::<Vec<_>>().into_iter().flatten().next();
        let message = failure.map(|why| format!("some instructions are not disassembled: {why}"));
        Vec::from_iter(message.map(|message| Warning::new(WarningKind::MissingData, message)))
    }
}
