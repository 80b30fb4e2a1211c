//! Which regions were open on a thread at any time, in a form that runs can compare.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use gable_model::timeline::StringId;

/// The names of the regions around a moment, as the sum of a hash of each name and its depth. A sum
/// lets regions end in any order. The default is no region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Enclosure(u64);

struct Change {
    from_ns: u64,
    enclosure: Enclosure,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct OpenRegion {
    end_ns: Reverse<u64>,
    hash: u64,
}

#[derive(Default)]
struct Track {
    changes: Vec<Change>,
    open: BinaryHeap<OpenRegion>,
}

/// A region on a thread.
pub struct Region {
    pub name: StringId,
    pub thread: u32,
    pub ns: Range<u64>,
}

/// A moment of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub thread: u32,
    pub ns: u64,
}

/// Those of one run.
#[derive(Default)]
pub struct Enclosures(HashMap<u32, Track>);

impl Enclosures {
    /// The regions must come in the order in which they began.
    pub fn new(regions: impl Iterator<Item = Region>) -> Self {
        let mut tracks = HashMap::<_, Track>::default();
        for Region { name, thread, ns } in regions {
            let track = tracks.entry(thread).or_default();
            track.close_until(ns.start);
            let hash = FixedState::default().hash_one((name, track.open.len()));
            track.open.push(OpenRegion { end_ns: Reverse(ns.end), hash });
            track.change(ns.start, hash);
        }
        tracks.values_mut().for_each(|track| track.close_until(u64::MAX));
        Self(tracks)
    }

    pub fn at(&self, Moment { thread, ns }: Moment) -> Enclosure {
        let changes = self.0.get(&thread).map_or(&[][..], |track| &track.changes);
        let earlier = &changes[..changes.partition_point(|change| change.from_ns <= ns)];
        earlier.last().map(|change| change.enclosure).unwrap_or_default()
    }

    /// The first moment of each enclosure.
    pub fn first_moments(&self) -> HashMap<Enclosure, Moment> {
        let mut firsts = HashMap::<_, Moment>::default();
        for (&thread, track) in &self.0 {
            let lasting =
                track.changes.array_windows().filter(|[at, next]| at.from_ns < next.from_ns);
            for [change, _] in lasting {
                let moment = Moment { thread, ns: change.from_ns };
                let first = firsts.entry(change.enclosure).or_insert(moment);
                *first = std::cmp::min_by_key(*first, moment, |moment| moment.ns);
            }
        }
        firsts
    }
}

impl Track {
    fn change(&mut self, from_ns: u64, by: u64) {
        let Enclosure(sum) = self.changes.last().map(|last| last.enclosure).unwrap_or_default();
        self.changes.push(Change { from_ns, enclosure: Enclosure(sum.wrapping_add(by)) });
    }

    fn close_until(&mut self, ns: u64) {
        while let Some(&OpenRegion { end_ns: Reverse(end_ns), hash }) = self.open.peek()
            && end_ns <= ns
        {
            self.open.pop();
            self.change(end_ns, hash.wrapping_neg());
        }
    }
}

#[cfg(test)]
mod tests {
    use gable_model::timeline::Strings;

    use super::*;

    #[test]
    fn moments_are_alike_if_the_same_names_enclose_them_in_the_same_order() {
        let mut names = Strings::default();
        let regions =
            [("a", 0..10), ("b", 2..4), ("b", 10..20), ("a", 12..22), ("a", 30..40), ("b", 32..34)];
        let regions = regions.map(|(name, ns)| Region { name: names.intern(name), thread: 1, ns });
        let enclosures = Enclosures::new(regions.into_iter());
        let at = |ns| enclosures.at(Moment { thread: 1, ns });
        assert_eq!([at(5), at(33), at(25)], [at(0), at(3), Enclosure::default()]);
        assert!(![at(0), at(11), at(13), at(21)].contains(&at(3)));
        assert_eq!(enclosures.at(Moment { thread: 2, ns: 3 }), Enclosure::default());
        assert_eq!(enclosures.first_moments()[&at(33)], Moment { thread: 1, ns: 2 });
    }
}
