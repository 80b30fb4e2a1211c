//! How long a profiled rank waited for the others.

use gable_formats::trace::raw::RawProcess;
use gable_model::timeline::{MpiTime, Source, WaitWatch};
use gable_wire::Recording;

/// That of the process that was longest in MPI. `None` if no call was recorded, or some were lost.
pub fn mpi_time(recording: &Recording) -> Option<MpiTime> {
    // On a full disk, times follow from the earlier readings.
    let _ = recording.compare_clocks();
    let of_process = |source: RawProcess| {
        let trace = source.ordered().ok()?;
        let mut watch = WaitWatch::default();
        trace.for_each(|event| _ = watch.add(&trace.process, event)).ok()?;
        watch.finish(trace.census.extent_ns?)
    };
    let processes = RawProcess::open_all(recording.directory())
        .ok()
        .filter(|_| recording.failure().is_none())?;
    processes.into_iter().filter_map(of_process).max_by_key(|time| time.duration_ns)
}
