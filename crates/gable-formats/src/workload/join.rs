//! Finding the same dispatch in each pass.

use std::hash::Hash;

use foldhash::HashMap;

use super::JoinType;
use super::findings::{Findings, Topic, excerpt};
use super::index::{Pass, Sighting};

/// What must be equal for two sightings to be of one dispatch: the kernel, and perhaps its grid.
type Key = (u32, Option<u64>);

fn key(sighting: &Sighting, join: JoinType) -> Key {
    let shape = &sighting.launch.shape;
    (shape.function, shape.sizes[0].filter(|_| join == JoinType::Grid))
}

/// For each dispatch of `lead`, its sighting in `other`, where that is beyond doubt.
pub(super) fn pair<'a>(
    lead: &Pass,
    other: &'a Pass,
    join: JoinType,
    findings: &Findings,
) -> Vec<Option<&'a Sighting>> {
    let ours = &lead.sightings;
    let theirs = &other.sightings;
    if in_step(ours, theirs, join) {
        return theirs.iter().map(Some).collect();
    }
    let partners = by_id(ours, theirs, join).unwrap_or_else(|| by_occurrence(ours, theirs, join));
    note_unpaired(lead, other, &partners, findings);
    partners.into_iter().map(|partner| Some(&theirs[partner?])).collect()
}

/// Whether both passes launched the same kernels in the same order, counting from any base.
fn in_step(ours: &[Sighting], theirs: &[Sighting], join: JoinType) -> bool {
    let shift = |(a, b): (&Sighting, &Sighting)| a.launch.id.wrapping_sub(b.launch.id);
    let first = ours.iter().zip(theirs).next().map(shift);
    let agree = |(a, b)| key(a, join) == key(b, join) && Some(shift((a, b))) == first;
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(agree)
}

/// Pairs by id, provided that ids mean the same in both passes, as they do when rows were lost.
fn by_id(ours: &[Sighting], theirs: &[Sighting], join: JoinType) -> Option<Vec<Option<usize>>> {
    let positions = |sightings: &[Sighting]| {
        let ids = sightings.iter().map(|sighting| sighting.launch.id);
        let positions: HashMap<u64, usize> = ids.zip(0..).collect();
        (positions.len() == sightings.len()).then_some(positions)
    };
    let positions = positions(ours).and(positions(theirs))?;
    let partners: Vec<_> = ours.iter().map(|our| positions.get(&our.launch.id).copied()).collect();
    let pairs = ours.iter().zip(&partners).filter_map(|(our, at)| Some((our, &theirs[(*at)?])));
    let agree = pairs.clone().all(|(our, their)| key(our, join) == key(their, join));
    // Some profilers count from 0 in one file and from 1 in another.
    let base = |sightings: &[Sighting]| sightings.iter().map(|sighting| sighting.launch.id).min();
    let is_subset = pairs.count() == ours.len().min(theirs.len());
    (agree && (is_subset || base(ours) == base(theirs))).then_some(partners)
}

fn by_occurrence(ours: &[Sighting], theirs: &[Sighting], join: JoinType) -> Vec<Option<usize>> {
    let key = |sighting| key(sighting, join);
    pair_by_occurrence(ours.iter().map(key), theirs.iter().map(key))
}

/// For each launch of one run, its position in another: the nth with its key, if both runs have
/// that key equally often. Otherwise nothing tells which launch is the odd one out.
pub fn pair_by_occurrence<K: Hash + Eq>(
    ours: impl ExactSizeIterator<Item = K>,
    theirs: impl Iterator<Item = K>,
) -> Vec<Option<usize>> {
    let mut partners = vec![None; ours.len()];
    let mut groups = HashMap::<K, [Vec<usize>; 2]>::default();
    ours.enumerate().for_each(|(position, key)| groups.entry(key).or_default()[0].push(position));
    theirs.enumerate().for_each(|(position, key)| groups.entry(key).or_default()[1].push(position));
    for [ours, theirs] in groups.into_values().filter(|[a, b]| a.len() == b.len()) {
        ours.into_iter().zip(theirs).for_each(|(our, their)| partners[our] = Some(their));
    }
    partners
}

fn note_unpaired(lead: &Pass, other: &Pass, partners: &[Option<usize>], findings: &Findings) {
    let describe = |sighting: &Sighting| {
        format!("dispatch {} of {}", sighting.launch.id, excerpt(&sighting.launch.shape.kernel))
    };
    let lead_name = lead.path.file_name().unwrap_or_default().display();
    if let Some(first) = partners.iter().position(Option::is_none) {
        let count = partners.iter().filter(|partner| partner.is_none()).count();
        let following = partners[first..].iter().flatten().next().map(|&at| &other.sightings[at]);
        let (place, near) = match following {
            Some(following) => ("should follow a row", Some(following)),
            None => ("should be followed by a row", other.sightings.last()),
        };
        findings.note(Topic::Unpaired, &other.path, near.map_or(1, |near| near.piece.line), || {
            let missing = &lead.sightings[first];
            format!(
                "{place} for {} ({lead_name} line {}); this pass's counters are unknown for {count} \
                 of {} dispatches",
                describe(missing),
                missing.piece.line,
                partners.len()
            )
        });
    }
    let mut is_spare = vec![true; other.sightings.len()];
    partners.iter().flatten().for_each(|&at| is_spare[at] = false);
    if let Some(first) = is_spare.iter().position(|&spare| spare) {
        let spare = &other.sightings[first];
        let count = is_spare.iter().filter(|&&s| s).count();
        findings.note(Topic::Unpaired, &other.path, spare.piece.line, || {
            format!(
                "has {}, which has no certain match in {lead_name}; {count} of this pass's {} \
                 dispatches are left out",
                describe(spare),
                is_spare.len()
            )
        });
    }
}
