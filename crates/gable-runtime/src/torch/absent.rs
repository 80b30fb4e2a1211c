//! What stands for the records of PyTorch, on processors whose calling convention they do not know.

pub(crate) fn opener(_: &[u8]) -> Option<usize> {
    None
}

pub(crate) fn adopt(_: &std::ffi::CStr) {}

pub(crate) fn switch_operators(_: bool) {}

pub(crate) fn is_observed() -> bool {
    false
}

pub(crate) fn before_launch() {}

pub(crate) fn after_launch() {}

pub(crate) fn adopt_from_outside() -> bool {
    true
}
