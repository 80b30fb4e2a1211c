//! Saves samples and counts of instructions, with the modules that the launcher needs to read them.

use std::{fs, io};

use gable_cupti::code::{Values, with_module};
use gable_wire::records::{CodeValues, PcPeriod};

use super::untimed;
use crate::recorder::{recording, with_stream};

const VALUES_IN_RECORD: usize = 2048;

/// `period` is that of samples. Counts have none.
pub(super) fn save(all: &Values, period: Option<PcPeriod>) {
    let Some(recording) = recording() else { return };
    for (&(module, ref symbol), values) in &all.functions {
        let path = CodeValues::module_path(recording.directory(), module);
        let write = |cubin: &[u8]| -> io::Result<()> {
            // Other processes may be writing the same module.
            let own = path.with_added_extension(std::process::id().to_string());
            fs::write(&own, cubin).and_then(|()| fs::rename(&own, &path))
        };
        if !path.exists() {
            // The launcher names the kernels whose module it lacks.
            let _ = with_module(module, write);
        }
        with_stream(|stream| {
            let function = stream.intern(symbol);
            let lacks_start = period.is_some() && untimed::lacks_start(all, values);
            for values in values.chunks(VALUES_IN_RECORD) {
                stream.write(&CodeValues {
                    module,
                    function,
                    period,
                    lacks_start,
                    names: all.names.clone(),
                    values: values.into(),
                });
            }
        });
    }
}
