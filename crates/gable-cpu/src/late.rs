//! Giving probes to the functions of large files once samples have found them hot.
//!
//! Planning all of a library such as PyTorch's takes a minute, and a run uses little of it.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use foldhash::HashMap;
use gable_binary::Module;
use gable_collect::sampling::Hit;
use gable_model::libraries::is_standard;
use gable_rewrite::Outline;

use crate::plan::{Planner, is_python};

/// A function is hot with so many samples, and with one in so many of its file's.
const FEWEST_SAMPLES: u64 = 2;
const HOT_SHARE: u64 = 1000;
/// Python makes many short calls of the standard libraries, which probes would slow by half. So in its
/// programs they need this many samples, from other callers.
const FEWEST_BESIDE_PYTHON: u64 = 100;
/// Planning rests this many times as long as it works, since it may share a processor with the program.
const REST: u32 = 2;

/// Plans until `hits` end, and has `publish` pass on each add-on of a file.
pub fn follow(planner: &Planner, hits: Receiver<Hit>, publish: &(dyn Fn(&Module, &[u8]) + Sync)) {
    std::thread::scope(|scope| {
        let mut files = HashMap::<PathBuf, Sender<u64>>::default();
        let mut pythons = HashMap::<PathBuf, bool>::default();
        for Hit { module, address, caller } in hits {
            let is_from_python = caller.is_some_and(|caller| {
                let known = pythons.entry(caller.path().into());
                *known.or_insert_with(|| caller.binary().is_ok_and(is_python))
            });
            if is_from_python && is_standard(module.path()) {
                continue;
            } else if let Some(file) = files.get(module.path()) {
                // A file that cannot be patched has stopped listening.
                let _ = file.send(address);
            } else if planner.slots().deferred.contains(module.path()) {
                let (file, addresses) = mpsc::channel();
                let _ = file.send(address);
                files.insert(module.path().into(), file);
                scope.spawn(move || follow_file(planner, &module, &addresses, publish));
            }
        }
    });
}

fn follow_file(
    planner: &Planner,
    module: &Module,
    addresses: &Receiver<u64>,
    publish: &(dyn Fn(&Module, &[u8]) + Sync),
) {
    let Ok(binary) = module.binary() else { return };
    if is_python(binary) {
        let why = "it is Python's interpreter, and `gable report` shows the Python that it ran";
        return planner.refuse(binary, &why);
    }
    let mut outline = match Outline::new(binary) {
        Ok(outline) => outline,
        Err(why) => return planner.refuse(binary, &why),
    };
    let is_beside_python = planner.has_python() && is_standard(module.path());
    let fewest = if is_beside_python { FEWEST_BESIDE_PYTHON } else { FEWEST_SAMPLES };
    // `None` once it has been planned.
    let mut samples = HashMap::<_, Option<u64>>::default();
    let mut all = 0;
    while let Ok(first) = addresses.recv() {
        let mut hot = Vec::new();
        for address in [first].into_iter().chain(addresses.try_iter()) {
            all += 1;
            let Some(start) = outline.start_of(address) else { continue };
            let count = samples.entry(start).or_insert(Some(0));
            *count = count.map(|count| count + 1);
            if count.take_if(|count| *count >= fewest.max(all / HOT_SHARE)).is_some() {
                hot.push(start);
            }
        }
        if !hot.is_empty() {
            let start = Instant::now();
            if let Some(add_on) = planner.late_add_on(outline.around(&hot), &hot) {
                publish(module, &add_on);
            }
            std::thread::sleep(REST * start.elapsed());
        }
    }
}
