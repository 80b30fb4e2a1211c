//! How the launcher gives the runtime a patch for a file that the program has loaded.
//!
//! The runtime sends the file's path to the socket in [`SOCKET_SETTING`], and reads back the path
//! of an add-on, or nothing. An add-on is an ELF file whose offsets follow its addresses. The
//! runtime maps it within reach of the loaded file, and then applies its [`Edits`].
//!
//! The answer may instead be the path of the [`LATE_LIST`]. The file's add-ons then come while it runs.

use crate::record;

/// The setting that holds the path of the launcher's socket.
pub const SOCKET_SETTING: &str = "patch-socket";

/// The name of a file to which the launcher appends the path of an original and then that of an
/// add-on for it, each with a zero byte after it.
pub const LATE_LIST: &str = "late";

/// The type of the program header that gives a patch's writable data, in an add-on and in a
/// rewritten file alike.
pub const DATA_SEGMENT: u32 = 0x6762_6c01;
/// The type of the program header that gives an add-on's [`Edits`].
pub const EDITS_SEGMENT: u32 = 0x6762_6c02;
/// The type of the program header that gives a patch's [`Trap`]s. The runtime sets them, so a
/// rewritten file that runs by itself has none.
pub const TRAPS_SEGMENT: u32 = 0x6762_6c03;
/// The setting, with any value, under which the runtime expects traps from the program's start.
pub const TRAPS_SETTING: &str = "patch-traps";

record! {
    /// A jump that replaces some of the original's code.
    Edit = 0xff00 {
        /// Where, as the file numbers its addresses.
        address: u64,
        /// What must be there.
        old: Vec<u8>,
        /// A short jump within the original, or a long one to where the add-on asks to be.
        new: Vec<u8>,
    }

    /// An entry with no room for a jump.
    Trap = 0xff02 {
        /// Where, as the file numbers its addresses.
        address: u64,
        /// How far the function's copy is before the first trap in the segment.
        copy_before: u64,
    }

    /// What ties an add-on to its original.
    Edits = 0xff01 {
        /// The offsets in the add-on of its 32-bit distances to the original.
        outward: Vec<u32>,
        /// In the order in which they are safe to make.
        edits: Vec<Edit>,
    }
}
