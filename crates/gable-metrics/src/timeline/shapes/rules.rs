//! The work of one call of an operator, from the shapes of its arguments.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gable_model::element_bytes;
use serde::Deserialize;
use serde_json::Value;

use crate::formula::{Expr, Formula, Source, Term};

/// The matrix units load rows in pieces of this size.
const ROW_BYTES: f64 = 16.0;

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Parsed(Formula);

impl TryFrom<String> for Parsed {
    type Error = crate::formula::FormulaError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Formula::parse(&Source::new("rules.yaml", text)).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    operators: Vec<String>,
    #[serde(default)]
    pub is_matrix: bool,
    #[serde(default)]
    typed_by: usize,
    #[serde(default, rename = "let")]
    bindings: Vec<(String, Parsed)>,
    flops: Parsed,
    bytes: Parsed,
    done: Option<Parsed>,
    #[serde(default)]
    rows: Vec<Parsed>,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("rules.yaml")).expect("the rules are sound")
});

/// What one call does. What its recording does not tell is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    /// Floating-point operations, as PyTorch counts them.
    pub flops: Option<f64>,
    /// Those of them that a kernel cannot skip.
    pub done_flops: Option<f64>,
    /// The bytes of reading each input once and writing each output once.
    pub bytes: Option<f64>,
    /// The size of an element.
    pub width: Option<u64>,
    /// A length that keeps the matrix units from their fastest loads, and what it should be a multiple of.
    pub misaligned: Option<(u64, u64)>,
}

/// A tensor's sizes, and the size of its elements.
type Tensor = (Vec<f64>, Option<u64>);

struct Arguments<'a> {
    tensors: Vec<Option<Tensor>>,
    settings: Vec<Vec<f64>>,
    bound: BTreeMap<&'a str, f64>,
}

fn size(sizes: &[f64]) -> f64 {
    sizes.iter().product()
}

impl Arguments<'_> {
    fn value(&self, name: &str) -> Option<f64> {
        let tensors = self.tensors.iter().flatten();
        let bytes = |(sizes, width): &Tensor| Some(size(sizes) * (*width)? as f64);
        let Some((argument, field)) = name.split_once('.') else {
            let from_end =
                |axis| tensors.clone().filter_map(move |(it, _)| it.iter().rev().nth(axis));
            let broadcast =
                |axis| from_end(axis).copied().reduce(|a, b| if a == 1.0 { b } else { a });
            return match name {
                "input_bytes" => tensors.clone().map(bytes).sum(),
                "broadcast_size" => broadcast(0).map(|_| (0..).map_while(broadcast).product()),
                _ => self.bound.get(name).copied(),
            };
        };
        if let Some(place) = argument.strip_prefix('s') {
            // One number stands for all axes.
            return match &self.settings.get(place.parse::<usize>().ok()?)?[..] {
                [one] => Some(*one),
                all => all.get(field.parse::<usize>().ok()?).copied(),
            };
        }
        let tensor =
            self.tensors.get(argument.strip_prefix('a')?.parse::<usize>().ok()?)?.as_ref()?;
        let (sizes, width) = tensor;
        match field {
            "size" => Some(size(sizes)),
            "bytes" => bytes(tensor),
            "width" => width.map(|width| width as f64),
            "rank" => Some(sizes.len() as f64),
            "last" => sizes.last().copied(),
            "last2" => sizes.iter().rev().nth(1).copied(),
            axis => sizes.get(axis.parse::<usize>().ok()?).copied(),
        }
    }

    fn evaluate(&self, expr: &Expr) -> f64 {
        let argument = |place| expr.arguments.get(place).map_or(0.0, |it| self.evaluate(it));
        match &expr.term {
            Term::Number(number) => *number,
            Term::Name(name) => self.value(name).unwrap_or(f64::NAN),
            Term::Apply(operator) => operator.apply(argument(0), argument(1), argument(2)),
            _ => f64::NAN,
        }
    }

    fn known(&self, formula: &Parsed) -> Option<f64> {
        Some(self.evaluate(&formula.0.root)).filter(|value| value.is_finite() && *value >= 0.0)
    }
}

impl Rule {
    pub fn of(operator: &str) -> Option<&'static Self> {
        let name = operator.strip_prefix("aten::")?;
        RULES.iter().find(|rule| rule.operators.iter().any(|it| it == name))
    }

    /// The texts are those of an [`Origin`](gable_model::timeline::Origin).
    pub fn work(&self, [dims, types, settings]: [Option<&str>; 3]) -> Work {
        let dims: Vec<Value> =
            dims.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let types = Vec::from_iter(types.into_iter().flat_map(|it| it.split(',')));
        let tensor = |(place, sizes): (usize, Value)| {
            let sizes: Vec<f64> = serde_json::from_value(sizes).ok()?;
            let width = types.get(place).and_then(|name| element_bytes(name));
            (!sizes.is_empty() || width.is_some()).then_some((sizes, width))
        };
        let mut arguments = Arguments {
            tensors: dims.into_iter().enumerate().map(tensor).collect(),
            settings: settings.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default(),
            bound: settings.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default(),
        };
        for (name, formula) in &self.bindings {
            let value = arguments.evaluate(&formula.0.root);
            arguments.bound.entry(name).or_insert(value);
        }
        let width = arguments.tensors.get(self.typed_by).and_then(|it| it.as_ref()?.1);
        let multiple = width.filter(|&width| width <= 2).map(|width| ROW_BYTES / width as f64);
        let mut rows = self.rows.iter().filter_map(|row| arguments.known(row).zip(multiple));
        // A short row, such as an image's three colours, cannot be padded at little cost.
        let misaligned =
            rows.find(|(length, multiple)| length > multiple && length % multiple != 0.0);
        let flops = arguments.known(&self.flops);
        let done = self.done.as_ref().map_or(Some(1.0), |done| arguments.known(done));
        Work {
            flops,
            done_flops: flops.zip(done).map(|(flops, done)| flops * done),
            bytes: arguments.known(&self.bytes),
            width,
            misaligned: misaligned.map(|(length, multiple)| (length as u64, multiple as u64)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn work(operator: &str, dims: &str, types: &str) -> Work {
        Rule::of(operator).unwrap().work([Some(dims), Some(types), None])
    }

    #[test]
    fn a_product_with_an_odd_vocabulary_is_named() {
        let found = work("aten::mm", "[[4,768],[768,50257]]", "bfloat16,bfloat16");
        assert_eq!(found.flops, Some(2.0 * 4.0 * 768.0 * 50257.0));
        assert_eq!(found.bytes, Some(2.0 * (4.0 * 768.0 + 772.0 * 50257.0)));
        assert_eq!(found.misaligned, Some((50257, 8)));
        assert_eq!(work("aten::mm", "[[4,768],[768,50304]]", "bfloat16,bfloat16").misaligned, None);
    }

    #[test]
    fn a_sum_broadcasts() {
        let found = work("aten::add", "[[5,1],[2,1,3],[]]", "float32,float32,");
        assert_eq!((found.flops, found.bytes), (Some(30.0), Some(4.0 * (5.0 + 6.0 + 30.0))));
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(64))]

        #[test]
        fn without_shapes_nothing_is_known(text in "[\\[\\],a-z]{0,12}") {
            for rule in RULES.iter() {
                let found = rule.work([Some(&text), None, Some(&text)]);
                prop_assert_eq!((found.flops, found.bytes), (None, None));
            }
        }
    }
}
