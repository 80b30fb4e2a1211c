//! Records when graphs are instantiated and launched.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use gable_cupti::Cupti;
use gable_cupti::callback::DriverCall;
use gable_cupti::timeline::GRAPH_LAUNCH;
use gable_wire::now_ns;
use gable_wire::records::timeline::{GraphInstantiated, GraphLaunched, GraphReused};

use crate::recorder::with_stream;

/// By the address of each executable: the id of its latest launch, if that was recorded.
static LATEST: Mutex<BTreeMap<usize, u32>> = Mutex::new(BTreeMap::new());

/// Takes the beginning or the end of a call. `is_recorded` says whether kernels are, just now.
pub(super) fn note(cupti: &Cupti, call: DriverCall<'_>, is_recorded: bool) {
    let Some(address) = call.executable().map(|executable| executable.address()) else { return };
    let latest = || LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    if call.function() != GRAPH_LAUNCH {
        latest().remove(&address);
        if let Some(graph) = cupti.graph_of(call) {
            with_stream(|stream| stream.write(&GraphInstantiated { time_ns: now_ns(), graph }));
        }
    } else if !is_recorded {
        let Some(correlation) = latest().remove(&address) else { return };
        // This saves that launch if it has finished. If it fails, the reader leaves the launch out.
        let _ = cupti.flush_finished_activity();
        with_stream(|stream| stream.write(&GraphReused { time_ns: now_ns(), correlation }));
    } else if let Some(graph) = cupti.graph_of(call) {
        let correlation = call.correlation();
        latest().insert(address, correlation);
        with_stream(|stream| {
            stream.write(&GraphLaunched { time_ns: now_ns(), correlation, graph })
        });
    }
}
