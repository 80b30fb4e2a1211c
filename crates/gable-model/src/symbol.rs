//! Kernel and function names as people read them.

use std::borrow::Cow;

use cpp_demangle::DemangleOptions;

/// A symbol refers back to its own parts, so 300 bytes of one can stand for gigabytes.
const MAX_NAME_BYTES: usize = 256 << 10;

/// What ROCm's tools append to a kernel's name.
const DESCRIPTOR_SUFFIXES: [&str; 3] = [" [clone .kd]", " (.kd)", ".kd"];

/// A kernel's name without the mark of its descriptor, which ROCm's tools write in several ways.
pub fn without_descriptor(name: &str) -> &str {
    DESCRIPTOR_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// Parts of the names of kernels that exchange data with other GPUs, in lower case.
const COMMUNICATION: [&str; 11] = [
    "nccl",
    "rccl",
    "nvshmem",
    "mscclpp",
    "deep_ep",
    "userbuffers",
    "cross_device_reduce",
    "symmetric_memory",
    "_shot_all_reduce",
    "multimem_all_",
    "multimem_one_shot",
];

/// Whether a kernel is one of a library for communication.
pub fn is_communication(symbol: &str) -> bool {
    let symbol = symbol.to_ascii_lowercase();
    COMMUNICATION.iter().any(|part| symbol.contains(part))
}

/// The name as its source spells it, if it is mangled C++, and without ROCm's suffix.
pub fn demangled(name: &str) -> Cow<'_, str> {
    let name = without_descriptor(name.trim_end());
    cpp_name(name, &DemangleOptions::new()).map_or(Cow::Borrowed(name), Cow::Owned)
}

/// What a symbol stands for, if it is C++ and that is of a size to show.
pub fn cpp_name(symbol: &str, options: &DemangleOptions) -> Option<String> {
    // Without this test, a C function named `f` would be read as the type `float`.
    let symbol = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok())??;
    let mut name = Bounded::default();
    symbol.structured_demangle(&mut name, options).ok().map(|()| with_literal_operators(name.0))
}

/// The demangler writes `operator"" _km` as `operator_km::operator ""`.
fn with_literal_operators(name: String) -> String {
    const TAIL: &str = "::operator \"\"";
    if !name.contains(TAIL) {
        return name;
    }
    let mend = |part: &str| {
        let head = part.strip_suffix(TAIL)?;
        let word = head.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next()?;
        let suffix = word.strip_prefix("operator")?;
        Some(format!("{}operator\"\" {suffix}", head.strip_suffix(word)?))
    };
    name.split_inclusive(TAIL).map(|part| mend(part).unwrap_or_else(|| part.into())).collect()
}

/// Text that refuses to grow past [`MAX_NAME_BYTES`].
#[derive(Default)]
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// A demangled kernel name without its return type and parameters.
pub fn without_signature(name: &str) -> &str {
    let name = name.strip_prefix("void ").unwrap_or(name).trim_end();
    if !name.ends_with(')') {
        return name;
    }
    let mut depth = 0;
    let opening = name.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    });
    opening.filter(|position| *position > 0).map_or(name, |position| &name[..position])
}

/// A demangled kernel name without its template arguments either, to put in a sentence.
pub fn short_name(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    name.trim_start_matches("void ").split(['(', '<']).next().unwrap_or_default().into()
}

/// A demangled name without the namespaces and classes before each of its words.
pub fn without_namespaces(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let mut parts = name.split("::");
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let kept = result.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        // After `>` or `)` comes a member, which means nothing without what it is a member of.
        if kept == result.len() {
            result.push_str("::")
        } else {
            result.truncate(kept)
        }
        result.push_str(part);
    }
    result
}

/// Template arguments nested deeper than `depth` become `mark`.
pub fn with_template_depth(name: &str, depth: usize, mark: &str) -> String {
    let mut result = String::new();
    let mut level = 0usize;
    for c in name.chars() {
        if c == '<' {
            result.push_str(if level == depth { mark } else { "" });
            level += 1;
        }
        if level <= depth {
            result.push(c);
        }
        if c == '>' {
            level = level.saturating_sub(1);
        }
    }
    result
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_that_doubles_with_each_argument_stays_mangled() {
        let symbol = |arguments| {
            let places = ('0'..='9').chain('A'..='Z').take(arguments);
            places.fold("_Z1f1AIiiE".to_owned(), |name, at| format!("{name}S_IS{at}_S{at}_E"))
        };
        assert_eq!(super::demangled(&symbol(1)), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
        assert!(super::demangled(&symbol(18)) == symbol(18));
    }

    #[test]
    fn collectives_are_known_by_their_library_and_not_by_their_operation() {
        assert!(super::is_communication(
            "_Z40ncclDevKernel_AllReduce_Sum_f32_RING_LL24ncclDevKernelArgs"
        ));
        assert!(super::is_communication("_ZN4vllm26cross_device_reduce_1stageI6__halfLi2EEEv"));
        assert!(!super::is_communication("_Z7softmaxI14BlockAllReduceEvPf"));
    }
}
