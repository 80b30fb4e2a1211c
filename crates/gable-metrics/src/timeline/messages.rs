//! MPI's messages, by peer and by size.

use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{Activity, Api, Call, Event, Process, StringId};

use super::sources::Texts;

/// The calls of one rank that have one name, one peer and like sizes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Messages {
    /// The function.
    pub name: Arc<str>,
    /// The rank that called it.
    pub rank: Option<u32>,
    /// The rank at the other end. A collective has none.
    pub peer: Option<u32>,
    /// The least power of four that none of them exceeds, or 0 if they are empty.
    pub most_bytes: u64,
    /// Their sum.
    pub traffic: Traffic,
}

/// What some calls moved, and the time inside them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Traffic {
    pub calls: u64,
    pub bytes: u64,
    pub total_ns: u64,
}

impl Traffic {
    /// Adds other calls.
    pub fn merge(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
    }
}

fn size_class(bytes: u64) -> u64 {
    let bits = u64::BITS - bytes.saturating_sub(1).leading_zeros();
    1u64.checked_shl(bits.next_multiple_of(2)).unwrap_or(u64::MAX) * u64::from(bytes > 0)
}

#[derive(Default)]
pub(super) struct MessageWatch(HashMap<(StringId, Option<u32>, u64), Traffic>);

impl MessageWatch {
    /// Takes an event of any kind.
    pub fn add(&mut self, event: &Event) {
        if let Activity::Call(Call { api: Api::Mpi, name, bytes: Some(bytes), peer }) =
            event.activity
        {
            let traffic = Traffic { calls: 1, bytes, total_ns: event.duration_ns() };
            self.0.entry((name, peer, size_class(bytes))).or_default().merge(traffic);
        }
    }

    pub fn finish(self, process: &Process) -> Vec<Messages> {
        let mut texts = Texts::of(process);
        let rank = process.identity.rank;
        let all = self.0.into_iter().map(|((name, peer, most_bytes), traffic)| Messages {
            name: texts.text(name),
            rank,
            peer,
            most_bytes,
            traffic,
        });
        let mut all = Vec::from_iter(all.filter(|it| !it.name.starts_with("MPI_File_")));
        all.sort_by(|a, b| (a.peer, &a.name, a.most_bytes).cmp(&(b.peer, &b.name, b.most_bytes)));
        all
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_class_ends_at_a_power_of_four() {
        let found = [0, 1, 2, 4, 5, 1024, 1025, u64::MAX].map(super::size_class);
        assert_eq!(found, [0, 1, 4, 4, 16, 1024, 4096, u64::MAX]);
    }
}
