//! The memory that an interpreter is in.

/// That of this process, or of another.
pub trait Memory {
    /// Fills `bytes` from `address` on, unless they cannot all be read.
    fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()>;

    /// The `N` bytes of a field. Nothing has fields at address 0.
    #[inline]
    fn field<const N: usize>(&self, object: u64, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(object.checked_add(offset).filter(|_| object != 0)?, &mut bytes)?;
        Some(bytes)
    }

    /// A field that is a pointer or a size.
    #[inline]
    fn word(&self, object: u64, offset: u64) -> Option<u64> {
        self.field(object, offset).map(u64::from_le_bytes)
    }

    /// A field that is an `int`.
    #[inline]
    fn int(&self, object: u64, offset: u64) -> Option<i32> {
        self.field(object, offset).map(i32::from_le_bytes)
    }
}
