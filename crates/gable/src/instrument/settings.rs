//! Which functions get probes.

use gable_collect::instrument::{Labels, Rules, Size, Spelling};

/// A probe costs about as much as a hundred instructions.
const LEAST: Size = Size { instructions: 100, bytes: 0 };
/// A loop soon outweighs that.
const LEAST_WITH_LOOP: Size = Size { instructions: 32, bytes: 0 };

/// What to instrument. The default is what `gable instrument` does with no flags.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Which functions.
    pub rules: Rules,
    /// Whether their outermost loops get probes too.
    pub loops: bool,
    /// Whether a function with no room for a jump is entered through a breakpoint.
    pub traps: bool,
    /// Whether a program's libraries are instrumented too.
    pub libraries: bool,
    /// What the names of the regions say.
    pub labels: Labels,
    /// Whether each [`Candidate`](super::Candidate) gets its source file, which takes time.
    pub finds_sources: bool,
    /// Whether what would be a warning is an error.
    pub strict: bool,
    /// Whether files that earlier runs have patched are planned again, so that each gives its
    /// [`Update::Planned`](crate::Update::Planned).
    pub plans_afresh: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rules: Rules {
                least: LEAST,
                least_with_loop: LEAST_WITH_LOOP,
                weak: true,
                ..Rules::default()
            },
            loops: false,
            traps: false,
            libraries: true,
            labels: Labels {
                spelling: Spelling::Plain,
                file: false,
                line: false,
                result: false,
                parameters: false,
            },
            finds_sources: false,
            strict: false,
            plans_afresh: false,
        }
    }
}
