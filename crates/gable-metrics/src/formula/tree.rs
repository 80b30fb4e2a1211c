//! A parsed formula, and what each operator computes.

use std::ops::Range;
use std::sync::Arc;

use super::source::Source;

/// A parsed formula that remembers where it was written.
#[derive(Clone, Debug)]
pub struct Formula {
    pub(crate) source: Arc<Source>,
    pub(crate) root: Arc<Expr>,
}

impl Formula {
    /// The formula as written, on one line.
    pub fn text(&self) -> String {
        let lines = self.source.text[self.root.span.clone()].lines();
        let code = lines.map(|line| line.split_once('#').map_or(line, |(code, _)| code));
        code.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    }

    /// The name, if the formula is nothing else.
    pub(crate) fn bare_name(&self) -> Option<&str> {
        self.root.name()
    }

    /// The name, if the formula is nothing else or only divides it by `norm`.
    pub(crate) fn shown_name(&self) -> Option<&str> {
        match (&self.root.term, &self.root.arguments[..]) {
            (Term::Apply(Operator::Divide), [count, divisor]) if divisor.name() == Some("norm") => {
                count.name()
            }
            _ => self.bare_name(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Expr {
    pub term: Term,
    pub arguments: Vec<Expr>,
    pub span: Range<usize>,
    /// Levels of the tree from here down.
    pub depth: usize,
}

impl Expr {
    fn name(&self) -> Option<&str> {
        match &self.term {
            Term::Name(name) => Some(name),
            _ => None,
        }
    }

    /// This expression and all below it, in reading order.
    pub fn walk(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let expr = pending.pop()?;
            pending.extend(expr.arguments.iter().rev());
            Some(expr)
        })
    }
}

#[derive(Debug)]
pub(crate) enum Term {
    Number(f64),
    /// A quantity, counter, launch column or `$specification`.
    Name(String),
    /// The counter's channel that the argument numbers.
    Channel(String),
    Unknown(Option<String>),
    /// Whether the kernel's name holds this text.
    NameHas(String),
    Apply(Operator),
    Aggregate(Statistic),
    /// The second argument is the fraction.
    Quantile,
    AllChannels,
}

/// One number from the values of many dispatches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Statistic {
    Sum,
    Count,
    Mean,
    StdDev,
    Min,
    Max,
    /// In millionths, which keeps it hashable.
    Quantile(u32),
}

impl Statistic {
    pub const Q1: Self = Self::Quantile(250_000);
    pub const MEDIAN: Self = Self::Quantile(500_000);
    pub const Q3: Self = Self::Quantile(750_000);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    And,
    Or,
    Not,
    Negate,
    /// Test, value if true, value if false.
    If,
    Min,
    Max,
    /// The fourth root of the sum of the fourth powers.
    SmoothMax,
    Mod,
    Abs,
    Floor,
    Ceil,
    Truncate,
    Round,
    FirstKnown,
    NoiseClamp,
}

impl Operator {
    /// Whether the result can be known although an argument is not.
    pub fn tolerates_unknown(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::If | Self::FirstKnown)
    }

    /// Whether the result is true or false.
    pub fn is_test(self) -> bool {
        use Operator::*;
        matches!(
            self,
            Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual | And | Or | Not
        )
    }

    /// The result for one dispatch. NaN is unknown, truth is 1 or 0, and absent arguments are 0.
    #[inline(always)]
    pub fn apply(self, a: f64, b: f64, c: f64) -> f64 {
        let truth = |holds: bool| f64::from(u8::from(holds));
        match self {
            Self::And if a == 0.0 || b == 0.0 => 0.0,
            Self::Or if a.abs() > 0.0 || b.abs() > 0.0 => 1.0,
            Self::FirstKnown if a.is_finite() => a,
            Self::FirstKnown => b,
            Self::If if a == 0.0 => c,
            Self::If if !a.is_nan() => b,
            Self::If => f64::NAN,
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::And => 1.0,
            Self::Or => 0.0,
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Less => truth(a < b),
            Self::LessOrEqual => truth(a <= b),
            Self::Greater => truth(a > b),
            Self::GreaterOrEqual => truth(a >= b),
            Self::Equal => truth(a == b),
            Self::NotEqual => truth(a != b),
            Self::Not => truth(a == 0.0),
            Self::Negate => -a,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::SmoothMax => (a * a).hypot(b * b).sqrt(),
            Self::Mod => a.rem_euclid(b),
            Self::Abs => a.abs(),
            Self::Floor => a.floor(),
            Self::Ceil => a.ceil(),
            Self::Truncate => a.trunc(),
            Self::Round => (a * 10f64.powf(b)).round_ties_even() / 10f64.powf(b),
            Self::NoiseClamp => a.max(0.0),
        }
    }
}
