//! A number, or the reason why there is none.

use std::fmt;
use std::sync::Arc;

use crate::formula::Operator;

/// A finite number, or the reason why there is none.
pub type Value = Result<f64, Unknown>;

/// Why a value cannot be given.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Unknown {
    /// The recording lacks these counters.
    Counters(Arc<[String]>),
    /// The recording lacks this specification of the device.
    Specification(Arc<str>),
    /// This peak was not measured.
    Ceiling(Arc<str>),
    /// The formula divides by zero.
    ZeroDivisor,
    /// No selected dispatch has all that the formula needs.
    NoDispatch,
    /// The catalogue says why.
    Stated(Arc<str>),
}

impl Unknown {
    pub(crate) fn stated(reason: &str) -> Self {
        Self::Stated(reason.into())
    }

    /// One reason for a value that lacks both. Missing counters add up, so that users learn all
    /// that they must collect; a stated reason wins, since no counter would help.
    pub(crate) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Counters(first), Self::Counters(second)) => {
                let mut all = [&first[..], &second[..]].concat();
                all.sort_unstable();
                all.dedup();
                Self::Counters(all.into())
            }
            (stated @ Self::Stated(_), _) | (_, stated @ Self::Stated(_)) => stated,
            (first, second) => first.min(second),
        }
    }
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMED: usize = 3;
        match self {
            Self::Counters(names) if names.len() > NAMED => {
                write!(
                    f,
                    "not recorded: {} and {} more",
                    names[..NAMED].join(", "),
                    names.len() - NAMED
                )
            }
            Self::Counters(names) => write!(f, "not recorded: {}", names.join(", ")),
            Self::Specification(name) => write!(f, "the device's {name} is not known"),
            Self::Ceiling(name) => write!(f, "the ceiling {name} was not measured"),
            Self::ZeroDivisor => f.write_str("the divisor is zero"),
            Self::NoDispatch => f.write_str("no dispatch has a value"),
            Self::Stated(reason) => f.write_str(reason),
        }
    }
}

pub(super) fn finite(number: f64) -> Value {
    if number.is_finite() { Ok(number) } else { Err(Unknown::ZeroDivisor) }
}

/// Applies an operator to values that may be unknown.
pub(super) fn apply(operator: Operator, arguments: &[&Value]) -> Value {
    let number = |index: usize| {
        arguments.get(index).map_or(0.0, |value| *value.as_ref().unwrap_or(&f64::NAN))
    };
    if let (Operator::If, [Ok(test), then, otherwise]) = (operator, arguments) {
        return if *test == 0.0 { (*otherwise).clone() } else { (*then).clone() };
    }
    finite(operator.apply(number(0), number(1), number(2))).map_err(|zero_divisor| {
        let mut reasons = arguments.iter().filter_map(|value| value.as_ref().err()).cloned();
        // One alternative is enough, and the first is the preferred one.
        let reason = if operator == Operator::FirstKnown {
            reasons.next()
        } else {
            reasons.reduce(Unknown::and)
        };
        reason.unwrap_or(zero_divisor)
    })
}
