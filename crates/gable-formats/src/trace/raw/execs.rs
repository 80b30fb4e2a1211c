//! Which images belong to one process, given that ids are used again.

use std::collections::BTreeMap;

use gable_model::timeline::Identity;
use gable_wire::BIRTH_TICK_NS;

use super::RawProcess;

/// Makes processes of images that are in the order of their starts.
pub(super) fn join(images: impl Iterator<Item = RawProcess>) -> Vec<RawProcess> {
    let mut processes: Vec<RawProcess> = Vec::new();
    let mut holders = BTreeMap::<u32, usize>::new();
    for image in images {
        let holder = holders.get(&image.identity.pid).map(|&place| &mut processes[place]);
        match holder.filter(|process| process.goes_on_in(&image)) {
            Some(process) => process.append(image),
            None => {
                holders.insert(image.identity.pid, processes.len());
                processes.push(image);
            }
        }
    }
    processes
}

impl RawProcess {
    /// The sampler can only guess the birth of a process that has ended, so the births of its images
    /// may differ. But an heir to its id is born after it was last seen.
    fn goes_on_in(&self, image: &Self) -> bool {
        let seen = self.images.last().map_or(0, |last| last.start_ns / BIRTH_TICK_NS);
        image.birth == self.birth || image.birth.is_none_or(|birth| birth <= seen)
    }

    fn append(&mut self, image: Self) {
        // Without it, the image has lost the record that describes it.
        if image.birth.is_some() {
            // The sampler does not know the rank that a launcher inside gable's has given.
            let &Identity { rank, job_size, .. } =
                if image.knows_rank { &image.identity } else { &self.identity };
            self.identity = Identity { rank, job_size, ..image.identity };
        }
        self.birth = self.birth.or(image.birth);
        self.lost_records = self.lost_records.saturating_add(image.lost_records);
        self.images.extend(image.images);
    }
}

#[cfg(test)]
mod tests {
    use gable_wire::records::Process;
    use gable_wire::{ProcessImage, Recording, StreamWriter};

    use super::*;

    /// How many images each process gets of these of one id, each a start in ms and a birth.
    fn joined(images: &[(u64, Option<u64>)]) -> Vec<usize> {
        let directory = tempfile::tempdir().unwrap();
        let recording = Recording::create(directory.path(), &[]).unwrap();
        for &(start_ms, birth) in images {
            let image = ProcessImage { start_ns: start_ms * 1_000_000, pid: 7 };
            let mut stream = StreamWriter::create(&recording, image, 0).unwrap();
            if let Some(birth) = birth {
                stream.write(&Process { parent_pid: 1, birth, command: Vec::new() });
            }
        }
        let processes = RawProcess::open_all(directory.path()).unwrap();
        processes.iter().map(|process| process.images.len()).collect()
    }

    #[test]
    fn a_guessed_birth_does_not_split_a_process() {
        assert_eq!(joined(&[(1012, Some(101)), (1015, Some(100))]), [2]);
        assert_eq!(joined(&[(1015, Some(100)), (1040, Some(101)), (1045, Some(100))]), [3]);
        assert_eq!(joined(&[(1015, Some(100)), (1040, None)]), [2]);
    }

    #[test]
    fn an_heir_to_an_id_is_another_process() {
        assert_eq!(joined(&[(1012, Some(101)), (1031, Some(103)), (1035, Some(102))]), [1, 2]);
    }
}
