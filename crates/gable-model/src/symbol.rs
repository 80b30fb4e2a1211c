//! Kernel and function names as people read them.

use std::borrow::Cow;

/// What ROCm's tools append to a kernel's name.
const DESCRIPTOR_SUFFIXES: [&str; 3] = [" [clone .kd]", " (.kd)", ".kd"];

/// A kernel's name without the mark of its descriptor, which ROCm's tools write in several ways.
pub fn without_descriptor(name: &str) -> &str {
    DESCRIPTOR_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// The name as its source spells it, if it is mangled C++, and without ROCm's suffix.
pub fn demangled(name: &str) -> Cow<'_, str> {
    let name = without_descriptor(name.trim_end());
    // Without this test, a C function named `f` would be read as the type `float`.
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).map_or(Cow::Borrowed(name), Cow::Owned)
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
