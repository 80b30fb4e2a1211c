//! One thing that was checked.

use std::fmt::Display;

/// What was found of one subject.
#[derive(Clone, Debug)]
pub struct Check {
    /// Whether all is well.
    pub state: State,
    /// What was checked, such as `CUPTI`.
    pub subject: String,
    /// What was found or, if something is wrong, the cause and the fix.
    pub finding: String,
}

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is there, or is right.
    Ok,
    /// It is not there, or cannot be used.
    Missing,
    /// It does not apply to this device.
    Skipped,
    /// A count is wrong.
    Failed,
}

/// Takes each check as it is made, since a driver may hang in the next.
pub type Listener<'a> = &'a mut dyn FnMut(Check);

impl Check {
    pub(super) fn new(state: State, subject: &str, finding: impl Display) -> Self {
        Self { state, subject: subject.to_owned(), finding: finding.to_string() }
    }

    pub(super) fn of(subject: &str, finding: Result<impl Display, impl Display>) -> Self {
        match finding {
            Ok(fact) => Self::new(State::Ok, subject, fact),
            Err(problem) => Self::new(State::Missing, subject, problem),
        }
    }
}
