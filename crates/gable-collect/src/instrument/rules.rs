//! Which functions get probes. The first rule that applies decides.

use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

use gable_binary::Binary;
use gable_rewrite::Skip;
use regex::Regex;

/// A function, and what came of it.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Its demangled name.
    pub name: String,
    /// Its name with the labels that were asked for, if it was chosen.
    pub label: String,
    /// Its source file, if that was looked for and found.
    pub source: Option<String>,
    /// Its address in the file.
    pub address: u64,
    /// How large it is.
    pub size: Size,
    /// Whether other code enters it in the middle.
    pub overlaps: bool,
    /// Whether it is instrumented, and why.
    pub decision: Decision,
    /// The names of its loops that have probes.
    pub loops: Vec<String>,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The libraries that the runtime itself calls.
static FOUNDATIONS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(ld|libc|libdl|libpthread|lib(a|hwa|l|m|t|ub)san|libclang_rt)[.-]"));
/// Those of languages, GPUs and parallel models, whose work is known by its callers or by regions.
static RUNTIMES: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"^lib(m|mvec|rt|util|resolv|nss_\w+|stdc\+\+|c\+\+(abi)?|gcc_s|unwind|gfortran|quadmath|",
        r"g?omp|iomp5|cuda|cudart|cupti|nvidia|nvperf_\w+|amdhip64|hsa|rocprof\w*)[.-]"
    ))
});
/// These begin a region and return, so their calls would overlap it.
static TOOL_HOOKS: LazyLock<Regex> = LazyLock::new(|| regex(r"^Kokkos::(Profiling|Tools)::"));
static STANDARD: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^<?(std|core|alloc|__gnu_cxx)::|^__cxa_|^(non-)?virtual thunk|^\{(non-)?virtual|^_GLOBAL__sub_",
    )
});

/// How large a function is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Size {
    pub instructions: u64,
    pub bytes: u64,
}

/// Regular expressions for names.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    /// What matches is taken, whatever its size.
    pub include: Vec<Regex>,
    /// What matches is left out.
    pub exclude: Vec<Regex>,
    /// If there are any, what matches is taken and all else is left out.
    pub restrict: Vec<Regex>,
}

/// Which functions to take.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// For the demangled name.
    pub functions: Patterns,
    /// For the path of the source file, and for that of the program or library.
    pub modules: Patterns,
    /// The least size of a function without a loop.
    pub least: Size,
    /// The least size of one with a loop.
    pub least_with_loop: Size,
    /// Whether to take those that call through a pointer, whatever their size.
    pub dynamic_callsites: bool,
    /// Whether to take those that are also entered in the middle.
    pub overlapping: bool,
    /// Whether to take weak symbols, as templates and inline functions are.
    pub weak: bool,
    /// Whether to take the templates of the standard library.
    pub standard_library: bool,
}

/// Whether a function gets probes, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs)]
pub enum Decision {
    Large,
    Named,
    CallsPointer,
    Small,
    Excluded,
    Weak,
    Internal,
    Overlapping,
    Unsafe(Skip),
}

impl Decision {
    /// Whether it gets them.
    pub fn is_taken(self) -> bool {
        matches!(self, Self::Large | Self::Named | Self::CallsPointer)
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Large => "it is large enough",
            Self::Named => "it was asked for by name",
            Self::CallsPointer => "it calls through a pointer",
            Self::Small => "it is too small",
            Self::Excluded => "a pattern leaves it out",
            Self::Weak => "its symbol is weak",
            Self::Internal => "it belongs to a language's or a tool's runtime",
            Self::Overlapping => "other code enters it in the middle (see --allow-overlapping)",
            Self::Unsafe(skip) => return skip.fmt(f),
        })
    }
}

fn any_match(patterns: &[Regex], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.is_match(text))
}

fn is_in_module(patterns: &[Regex], file: &Path, candidate: &Candidate) -> bool {
    any_match(patterns, &file.to_string_lossy())
        || candidate.source.as_ref().is_some_and(|source| any_match(patterns, source))
}

impl Rules {
    /// Whether a library that a program has loaded is worth planning.
    pub fn wants_library(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let path = path.to_string_lossy();
        let is_named =
            any_match(&self.modules.include, &path) || any_match(&self.modules.restrict, &path);
        !FOUNDATIONS.is_match(&name)
            && !any_match(&self.modules.exclude, &path)
            && (is_named || !RUNTIMES.is_match(&name))
    }

    /// Whether the file is one that the runtime calls, and so can have no probes.
    pub fn is_foundation(path: &Path) -> bool {
        FOUNDATIONS.is_match(&path.file_name().unwrap_or_default().to_string_lossy())
    }

    pub(super) fn has_module_patterns(&self) -> bool {
        let Patterns { include, exclude, restrict } = &self.modules;
        !(include.is_empty() && exclude.is_empty() && restrict.is_empty())
    }

    /// What rules a function out before its code is looked at.
    pub(super) fn exclusion(&self, binary: &Binary, candidate: &Candidate) -> Option<Decision> {
        let name = &candidate.name;
        let file = binary.path();
        let functions = &self.functions;
        let modules = &self.modules;
        let is_outside = (!functions.restrict.is_empty() && !any_match(&functions.restrict, name))
            || (!modules.restrict.is_empty() && !is_in_module(&modules.restrict, file, candidate));
        if (candidate.address == binary.entry() && !binary.is_static()) || TOOL_HOOKS.is_match(name)
        {
            Some(Decision::Internal)
        } else if is_outside
            || any_match(&functions.exclude, name)
            || is_in_module(&modules.exclude, file, candidate)
        {
            Some(Decision::Excluded)
        } else {
            None
        }
    }

    pub(super) fn choose(
        &self,
        file: &Path,
        candidate: &Candidate,
        is_weak: bool,
        has_loop: bool,
        calls_pointer: bool,
    ) -> Decision {
        let functions = &self.functions;
        let modules = &self.modules;
        let size = candidate.size;
        let least = if has_loop { self.least_with_loop } else { self.least };
        let is_restricted = !functions.restrict.is_empty() || !modules.restrict.is_empty();
        let is_named = any_match(&functions.include, &candidate.name)
            || is_in_module(&modules.include, file, candidate);
        let decision = if is_restricted || is_named || candidate.name == "main" {
            Decision::Named
        } else if !self.standard_library && STANDARD.is_match(&candidate.name) {
            Decision::Internal
        } else if self.dynamic_callsites && calls_pointer {
            Decision::CallsPointer
        } else if is_weak && !self.weak {
            Decision::Weak
        } else if size.instructions < least.instructions || size.bytes < least.bytes {
            Decision::Small
        } else {
            Decision::Large
        };
        if decision.is_taken() && candidate.overlaps && !self.overlapping {
            Decision::Overlapping
        } else {
            decision
        }
    }
}
