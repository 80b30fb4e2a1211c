//! Saves samples and counts of instructions, with the modules that the launcher needs to read them.

use std::{fs, io};

use gable_cupti::Cupti;
use gable_cupti::code::Values;
use gable_wire::records::{CodeValues, PcPeriod};

use crate::recorder::{recording, with_stream};

const VALUES_IN_RECORD: usize = 2048;

/// `period` is that of samples. Counts have none.
pub(super) fn save(cupti: &Cupti, Values { names, functions }: Values, period: Option<PcPeriod>) {
    let Some(recording) = recording() else { return };
    for ((module, symbol), values) in functions {
        let path = CodeValues::module_path(recording.directory(), module);
        let write = |cubin: &[u8]| -> io::Result<()> {
            // Other processes may be writing the same module.
            let own = path.with_added_extension(std::process::id().to_string());
            fs::write(&own, cubin).and_then(|()| fs::rename(&own, &path))
        };
        if !path.exists() {
            // The launcher names the kernels whose module it lacks.
            let _ = cupti.with_module(module, write);
        }
        with_stream(|stream| {
            let function = stream.intern(&symbol);
            for values in values.chunks(VALUES_IN_RECORD) {
                let names = names.clone();
                stream.write(&CodeValues {
                    module,
                    function,
                    period,
                    names,
                    values: values.into(),
                });
            }
        });
    }
}
