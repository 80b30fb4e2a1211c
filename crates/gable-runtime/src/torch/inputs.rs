//! The shapes and types of an operator's arguments, as text. No value is kept.

use std::fmt::Write;

use super::abi::{Library, Record, Value};

/// A longer list, as an optimizer has of all parameters, is shown as empty. So does `torch.profiler`.
const LONGEST_LIST: usize = 30;

/// By the number of a `c10::ScalarType`.
const TYPES: [&str; 30] = [
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
    "complex32",
    "complex64",
    "complex128",
    "bool",
    "qint8",
    "quint8",
    "qint32",
    "bfloat16",
    "quint4x2",
    "quint2x4",
    "bits1x8",
    "bits2x4",
    "bits4x2",
    "bits8",
    "bits16",
    "float8_e5m2",
    "float8_e4m3fn",
    "float8_e5m2fnuz",
    "float8_e4m3fnuz",
    "uint16",
    "uint32",
    "uint64",
];

/// They are empty for an operator that PyTorch gave no arguments of.
#[derive(Default)]
pub struct Inputs {
    pub dims: String,
    pub types: String,
    pub sizes: Option<String>,
}

impl Inputs {
    pub fn clear(&mut self) {
        self.dims.clear();
        self.types.clear();
        self.sizes = None;
    }

    pub fn read(&mut self, name: &[u8], library: &Library, record: Record) {
        self.clear();
        let inputs = library.inputs(record);
        if inputs.len() > 0 {
            array(&mut self.dims, inputs, |dims, value| {
                self.types.extend(argument(dims, library, value).map(type_name));
                self.types.push(',');
            });
            self.types.pop();
            self.sizes = super::sizes::of(name, library, record);
        }
    }
}

fn type_name(number: u16) -> &'static str {
    TYPES.get(usize::from(number)).unwrap_or(&"other")
}

fn array<T>(
    text: &mut String,
    items: impl Iterator<Item = T>,
    mut add: impl FnMut(&mut String, T),
) {
    text.push('[');
    for (index, item) in items.enumerate() {
        text.extend((index > 0).then_some(','));
        add(text, item);
    }
    text.push(']');
}

fn sizes(dims: &mut String, sizes: &[i64]) {
    array(dims, sizes.iter(), |dims, size| _ = write!(dims, "{size}"));
}

/// Writes the sizes of a tensor or of a list of them, and gives the type of the first.
fn argument(dims: &mut String, library: &Library, value: Value) -> Option<u16> {
    // Autograd passes a missing tensor as one that has no elements and a type after all others.
    let is_defined =
        |&(own, number): &(&[i64], u16)| own != [0] || usize::from(number) < TYPES.len();
    if let Some((own, number)) = library.tensor(value).filter(is_defined) {
        sizes(dims, own);
        return Some(number);
    }
    let mut first = None;
    let elements = library.elements(value).filter(|list| list.len() <= LONGEST_LIST);
    let tensors = elements.into_iter().flatten().filter_map(|element| library.tensor(element));
    array(dims, tensors, |dims, (own, number)| {
        sizes(dims, own);
        first.get_or_insert(number);
    });
    first
}
