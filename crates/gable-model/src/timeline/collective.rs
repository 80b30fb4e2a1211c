//! What a framework says of an exchange between ranks.

use super::strings::StringId;

/// One rank's part in a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collective {
    /// Such as `allreduce`.
    pub name: StringId,
    /// The larger of what it takes and what it gives.
    pub bytes: Option<u64>,
    /// The name of the group of ranks.
    pub group: Option<StringId>,
    /// How many they are.
    pub ranks: Option<u32>,
}
