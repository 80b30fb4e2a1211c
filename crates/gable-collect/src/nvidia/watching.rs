//! Samples the GPUs' counters for a process whose runtime asks for nothing.

use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use gable_cupti::Cupti;
use gable_model::{Warning, WarningKind};
use gable_wire::Recording;
use gable_wire::records::{Question, Wish};

use super::error::explain;
use super::libraries::{find_cupti, read_clock};
use super::machine::{Gpu, Machine};
use super::questions::Asked;
use super::sampling::Station;
use crate::launch::Program;

fn unsampled(cause: impl std::fmt::Display) -> Warning {
    Warning::new(WarningKind::MissingData, format!("the GPU's counters are not sampled: {cause}"))
}

/// Does `work`, and meanwhile samples every GPU for the tracks of process `pid`.
pub(crate) fn during<T>(
    (pid, program): (u32, &Program),
    recording: &Recording,
    work: impl FnOnce() -> T,
) -> (T, Vec<Warning>) {
    let prepare = || -> Result<_, Box<dyn std::error::Error>> {
        let machine = Machine::find()?;
        let cupti = find_cupti(machine.cuda_version.0, Some(program.path()))?;
        cupti.use_system_ids_and_clock(read_clock)?;
        machine.check_can_count(&cupti)?;
        Ok((machine, cupti))
    };
    match prepare() {
        Ok((machine, cupti)) => {
            sampling((&cupti, &machine.gpus), (pid, Wish::Rest), recording, work)
        }
        Err(cause) => (work(), vec![unsampled(cause)]),
    }
}

/// The same for these GPUs, as if the process had made this wish of each.
pub(super) fn sampling<T>(
    (cupti, gpus): (&Cupti, &[Gpu]),
    (pid, wish): (u32, Wish),
    recording: &Recording,
    work: impl FnOnce() -> T,
) -> (T, Vec<Warning>) {
    let image = match crate::sampling::describe(pid, recording) {
        Ok(image) => image,
        Err(cause) => return (work(), vec![unsampled(cause)]),
    };
    std::thread::scope(|scope| {
        let start = |gpu| {
            let (questions, asked) = mpsc::channel();
            let &Gpu { uuid, .. } = gpu;
            let question =
                Question { wish, pid, start_ns: image.start_ns, gpu: uuid, ..Question::default() };
            questions.send(Asked { question, socket: UnixStream::pair().ok()?.0 }).ok()?;
            Some((questions, scope.spawn(move || Station::serve(cupti, gpu, recording, asked))))
        };
        let (desks, stations): (Vec<_>, Vec<_>) = gpus.iter().filter_map(start).unzip();
        let result = work();
        drop(desks);
        let mut warnings = Vec::new();
        for losses in stations.into_iter().flat_map(|station| station.join()) {
            let (overflow, refusal) =
                losses.map_or_else(|it| (None, Some(it)), |it| (it.overflow, it.refusal));
            warnings
                .extend(overflow.into_iter().chain(refusal.as_ref().map(explain).map(unsampled)));
        }
        warnings.dedup();
        (result, warnings)
    })
}
