//! How values become bytes: little-endian, in the order declared, with no padding.

/// A value that can be part of a record.
pub trait Field: Sized {
    /// How many bytes [`Self::encode`] writes.
    fn size(&self) -> usize;
    /// Writes the value at the front of `bytes` and advances past it.
    fn encode(&self, bytes: &mut &mut [u8]);
    /// Reads a value from the front of `bytes` and advances past it; `None` if they run out.
    fn decode(bytes: &mut &[u8]) -> Option<Self>;
}

/// What a stream holds. Declare one with [`record!`](crate::record!).
pub trait Record: Field {
    /// Tells this record from the others; see [`crate::records`] for the ranges in use.
    const KIND: u16;
}

/// Declares records: `record! { /** Doc. */ Name = KIND { /** Doc. */ field: Type, } }`.
///
/// A field is a number, a `bool`, a [`StringId`](crate::StringId), [`Ticks`](crate::Ticks), another
/// record, a `String`, or an array, `Vec` or `Option` of those.
#[macro_export]
macro_rules! record {
    ($($(#[$meta:meta])* $name:ident = $kind:literal {
        $($(#[$field_meta:meta])* $field:ident: $type:ty,)+
    })+) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)+
        }

        impl $crate::Record for $name {
            const KIND: u16 = $kind;
        }

        impl $crate::Field for $name {
            #[inline]
            fn size(&self) -> usize {
                0 $(+ $crate::Field::size(&self.$field))+
            }

            #[inline]
            fn encode(&self, bytes: &mut &mut [u8]) {
                $($crate::Field::encode(&self.$field, bytes);)+
            }

            #[inline]
            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::Field::decode(bytes)?,)+ })
            }
        }
    )+};
}

/// Implements [`Field`] for a type that is stored as a number.
macro_rules! stored_as {
    ($type:ty, $number:ty, $to_number:expr, $from_number:expr) => {
        impl Field for $type {
            #[inline]
            fn size(&self) -> usize {
                size_of::<$number>()
            }

            #[inline]
            fn encode(&self, bytes: &mut &mut [u8]) {
                let room = std::mem::take(bytes).split_first_chunk_mut();
                let (front, rest) = room.expect("the writer makes room for `size`");
                // Without optimisation a slice's copy calls the C library, whose probes would count it.
                *front = <$number>::to_le_bytes($to_number(*self));
                *bytes = rest;
            }

            #[inline]
            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                let (front, rest) = bytes.split_first_chunk()?;
                *bytes = rest;
                Some($from_number(<$number>::from_le_bytes(*front)))
            }
        }
    };
    ($($number:ty),+) => {$(
        stored_as!($number, $number, std::convert::identity, std::convert::identity);
    )+};
}

stored_as!(u8, u16, u32, u64, i32, i64, f32, f64);
stored_as!(bool, u8, u8::from, |byte| byte != 0);
stored_as!(crate::StringId, u32, |id: crate::StringId| id.0, crate::StringId);
stored_as!(crate::Ticks, u64, |ticks: crate::Ticks| ticks.0, crate::Ticks);

impl<T: Field + Copy + Default, const N: usize> Field for [T; N] {
    fn size(&self) -> usize {
        self.iter().map(Field::size).sum()
    }

    fn encode(&self, bytes: &mut &mut [u8]) {
        self.iter().for_each(|item| item.encode(bytes));
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let mut items = [T::default(); N];
        for item in &mut items {
            *item = T::decode(bytes)?;
        }
        Some(items)
    }
}

impl<T: Field> Field for Vec<T> {
    fn size(&self) -> usize {
        size_of::<u32>() + self.iter().map(Field::size).sum::<usize>()
    }

    fn encode(&self, bytes: &mut &mut [u8]) {
        (self.len() as u32).encode(bytes);
        self.iter().for_each(|item| item.encode(bytes));
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        (0..u32::decode(bytes)?).map(|_| T::decode(bytes)).collect()
    }
}

impl<T: Field> Field for Option<T> {
    fn size(&self) -> usize {
        1 + self.as_ref().map_or(0, Field::size)
    }

    fn encode(&self, bytes: &mut &mut [u8]) {
        self.is_some().encode(bytes);
        self.iter().for_each(|value| value.encode(bytes));
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        if bool::decode(bytes)? { T::decode(bytes).map(Some) } else { Some(None) }
    }
}

impl Field for String {
    fn size(&self) -> usize {
        size_of::<u32>() + self.len()
    }

    fn encode(&self, bytes: &mut &mut [u8]) {
        self.as_bytes().to_vec().encode(bytes);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Vec::decode(bytes)?).ok()
    }
}
