//! The sizes that the work of a convolution or of attention depends on, and that the shapes of its
//! inputs do not tell. They are recorded in place of the strides and flags that they follow from.
//!
//! The names are those that the rules for operators' FLOPs bind.

use super::abi::{Library, Record, Value};

/// The places of a convolution's arguments.
const INPUT: usize = 0;
const WEIGHT: usize = 1;
const STRIDE: usize = 3;
const PADDING: usize = 4;
const DILATION: usize = 5;
const IS_TRANSPOSED: usize = 6;
const OUTPUT_PADDING: usize = 7;
const GROUPS: usize = 8;
/// Those of its backward pass.
const GRADIENT: usize = 0;
const BACKWARD_INPUT: usize = 1;
const BACKWARD_IS_TRANSPOSED: usize = 7;
const WANTED_GRADIENTS: usize = 10;

struct Arguments<'a> {
    library: &'a Library,
    record: Record,
}

impl Arguments<'_> {
    fn at(&self, place: usize) -> Option<Value> {
        self.library.inputs(self.record).nth(place)
    }

    fn sizes(&self, place: usize) -> Option<&[i64]> {
        Some(self.library.tensor(self.at(place)?)?.0).filter(|sizes| sizes.len() > 2)
    }

    fn number(&self, place: usize) -> Option<f64> {
        self.library.whole_number(self.at(place)?).map(|number| number as f64)
    }

    /// A list of one number stands for all axes.
    fn item(&self, place: usize, axis: usize) -> Option<f64> {
        let value = self.library.elements(self.at(place)?)?.take(axis + 1).last()?;
        self.library.whole_number(value).map(|number| number as f64)
    }

    /// The elements of a batch, apart from its channels.
    fn positions(&self, place: usize) -> Option<f64> {
        let sizes = self.sizes(place)?;
        Some(sizes[..1].iter().chain(&sizes[2..]).map(|&size| size as f64).product())
    }

    fn convolution(&self) -> Option<String> {
        let input = self.sizes(INPUT)?;
        let weight = self.sizes(WEIGHT).filter(|weight| weight.len() == input.len())?;
        let is_transposed = self.number(IS_TRANSPOSED)? != 0.0;
        let mut outputs = input[0] as f64;
        for axis in 0..input.len() - 2 {
            let length = input[axis + 2] as f64;
            let stride = self.item(STRIDE, axis).filter(|&stride| stride > 0.0)?;
            let reach = self.item(DILATION, axis)? * (weight[axis + 2] as f64 - 1.0);
            let trimmed = reach - 2.0 * self.item(PADDING, axis)?;
            outputs *= match is_transposed {
                true => (length - 1.0) * stride + trimmed + self.item(OUTPUT_PADDING, axis)? + 1.0,
                false => ((length - trimmed - 1.0) / stride).floor() + 1.0,
            };
        }
        let (positions, channels) = match is_transposed {
            true => (self.positions(INPUT)?, weight[1] as f64 * self.number(GROUPS)?),
            false => (outputs, weight[0] as f64),
        };
        Some(format!(r#"{{"positions":{positions},"outputs":{}}}"#, outputs * channels))
    }

    fn convolution_backward(&self) -> Option<String> {
        let is_transposed = self.number(BACKWARD_IS_TRANSPOSED)? != 0.0;
        let positions = self.positions(if is_transposed { BACKWARD_INPUT } else { GRADIENT })?;
        let gradients = self.item(WANTED_GRADIENTS, 0)? + self.item(WANTED_GRADIENTS, 1)?;
        Some(format!(r#"{{"positions":{positions},"gradients":{gradients}}}"#))
    }

    /// In each of its forms, `is_causal` is the first flag after the probability of dropout.
    fn attention(&self) -> Option<String> {
        let library = self.library;
        let mut rest = library.inputs(self.record).skip_while(|&value| !library.is_real(value));
        let is_causal = rest.find_map(|value| library.whole_number(value))? != 0;
        Some(format!(r#"{{"scored":{}}}"#, if is_causal { 0.5 } else { 1.0 }))
    }
}

/// As a JSON object, for an operator that has any.
pub fn of(name: &[u8], library: &Library, record: Record) -> Option<String> {
    let arguments = Arguments { library, record };
    match name.strip_prefix(b"aten::")? {
        b"convolution" | b"_convolution" => arguments.convolution(),
        b"convolution_backward" => arguments.convolution_backward(),
        name if name.starts_with(b"_scaled_dot_product_") => arguments.attention(),
        _ => None,
    }
}
