//! Going through a JSON file an element at a time, whatever its size.

use std::fmt;
use std::io::{BufReader, Read};
use std::marker::PhantomData;
use std::path::Path;

use serde::Deserialize;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor,
};

use crate::delimited::Input;

/// What to do at each key of the objects that a walk enters.
pub trait Walker: Sized {
    /// Says which object a key is in.
    type Place: Copy;

    /// Takes the value of `key` from `object`: with [`Within`], with [`each`], whole, or to [`skip`].
    fn key<'de, A: MapAccess<'de>>(
        &mut self,
        place: Self::Place,
        key: &str,
        object: &mut A,
    ) -> Result<(), A::Error>;
}

/// Walks the file from its top, which is at `place`.
pub fn walk<W: Walker>(path: &Path, walker: &mut W, place: W::Place) -> serde_json::Result<()> {
    let text: Box<dyn Read> = Input::open(path).map_err(serde_json::Error::io)?.text;
    let mut json = serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, text));
    Within(walker, place).deserialize(&mut json)?;
    json.end()
}

/// Ends a walk early. The walker keeps its own note of why.
pub fn stop<T, E: serde::de::Error>() -> Result<T, E> {
    Err(E::custom("stopped"))
}

pub fn skip<'de, A: MapAccess<'de>>(object: &mut A) -> Result<(), A::Error> {
    object.next_value::<IgnoredAny>().map(drop)
}

/// Takes a value that is an array, and visits its elements.
pub fn each<'de, A: MapAccess<'de>, T: DeserializeOwned>(
    object: &mut A,
    mut visit: impl FnMut(T),
) -> Result<(), A::Error> {
    each_while(object, |element| {
        visit(element);
        true
    })
}

/// The same, but the walk stops when `visit` returns false.
pub fn each_while<'de, A: MapAccess<'de>, T: DeserializeOwned>(
    object: &mut A,
    visit: impl FnMut(T) -> bool,
) -> Result<(), A::Error> {
    object.next_value_seed(Each(visit, PhantomData))
}

/// Enters an object, or each object of an array.
pub struct Within<'a, W: Walker>(pub &'a mut W, pub W::Place);

impl<'de, W: Walker> DeserializeSeed<'de> for Within<'_, W> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de, W: Walker> Visitor<'de> for Within<'_, W> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            self.0.key(self.1, &key, &mut object)?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        while array.next_element_seed(Within(self.0, self.1))?.is_some() {}
        Ok(())
    }
}

struct Each<F, T>(F, PhantomData<T>);

impl<'de, F: FnMut(T) -> bool, T: Deserialize<'de>> DeserializeSeed<'de> for Each<F, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de, F: FnMut(T) -> bool, T: Deserialize<'de>> Visitor<'de> for Each<F, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> Result<(), A::Error> {
        while let Some(element) = array.next_element()? {
            if !(self.0)(element) {
                return stop();
            }
        }
        Ok(())
    }
}
