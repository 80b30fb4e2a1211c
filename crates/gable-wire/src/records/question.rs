//! What the runtime asks the launcher of a profile, with one connection for each question.
//!
//! The answer is one byte, which is 1 for yes.

use std::io::{self, Read, Write};
use std::time::Duration;

use crate::recording::invalid;
use crate::{Field, record};

/// Far more than the longest name of a kernel.
const MAX_SIZE: usize = 16 << 20;

/// What a [`Question`] is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wish {
    /// To count a kernel. Only the launcher can demangle its name and match patterns.
    #[default]
    Count,
    /// To have the kernel that is about to run sampled. The answer comes once sampling has begun.
    SampleKernel,
    /// The same for a graph.
    SampleGraph,
    /// The same for a graph of short kernels, which only short samples tell apart.
    SampleFinely,
    /// To have the GPU's counters, until the connection is shut down.
    Borrow,
    /// To say that kernels are not recorded for a while, so that their samples are of no use.
    Rest,
}

impl Wish {
    /// The time between the samples of [`Self::SampleFinely`].
    pub const FINE_INTERVAL: Duration = Duration::from_micros(5);
    /// How many it takes.
    pub const FINE_SAMPLES: u32 = 1024;
}

impl Field for Wish {
    fn size(&self) -> usize {
        1
    }

    fn encode(&self, bytes: &mut &mut [u8]) {
        (*self as u8).encode(bytes);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        [
            Self::Count,
            Self::SampleKernel,
            Self::SampleGraph,
            Self::SampleFinely,
            Self::Borrow,
            Self::Rest,
        ]
        .get(usize::from(u8::decode(bytes)?))
        .copied()
    }
}

record! {
    /// A question. It is in no stream.
    Question = 44 {
        /// What it is for.
        wish: Wish,
        /// The [`ProcessImage::pid`](crate::ProcessImage::pid) of who asks.
        pid: u32,
        /// The rest of that image.
        start_ns: u64,
        /// The GPU that it is about.
        gpu: [u8; 16],
        /// For [`Wish::Count`], that of the Kokkos kernel around the launch, or empty.
        label: Vec<u8>,
        /// For [`Wish::Count`], the kernel's mangled name.
        symbol: Vec<u8>,
    }
}

impl Question {
    /// Writes it, after its size.
    pub fn send(&self, mut to: impl Write) -> io::Result<()> {
        let size = self.size() as u32;
        let mut bytes = vec![0; size.size() + self.size()];
        let mut rest = &mut bytes[..];
        size.encode(&mut rest);
        self.encode(&mut rest);
        to.write_all(&bytes)
    }

    /// Reads what [`Self::send`] wrote, and no more.
    pub fn receive(mut from: impl Read) -> io::Result<Self> {
        let mut size = [0; 4];
        from.read_exact(&mut size)?;
        let mut bytes = vec![0; (u32::from_le_bytes(size) as usize).min(MAX_SIZE)];
        from.read_exact(&mut bytes)?;
        Self::decode(&mut &bytes[..]).ok_or_else(|| invalid("it is no question"))
    }
}
