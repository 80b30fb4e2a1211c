//! Stands for the rest of this directory on processors that have no probes.

pub(crate) enum Edge {
    Named,
    Anywhere,
    Fork,
    Join,
    Call,
}

pub(crate) fn start() {}

pub(crate) fn forget() {}

pub(crate) fn cross(_: Edge) -> Option<gable_wire::Ticks> {
    None
}

pub(crate) fn join_team(_leader: u32) {}

pub(crate) fn adopt(function: usize, argument: usize) -> (usize, usize) {
    (function, argument)
}

pub(crate) fn finish() {}
