//! Choosing the line of source to show for a place in the code.

use std::path::Path;

use gable_model::code::SourceLine;
use gable_model::libraries::is_others_source;

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub function: &'a str,
    pub line: Option<(&'a str, u32)>,
}

/// The lines of those `frames` that have one.
pub fn chain<'a>(frames: impl Iterator<Item = Frame<'a>>) -> Vec<SourceLine> {
    let line = |Frame { function, line }| {
        let (file, line) = line?;
        Some(SourceLine { file: file.to_owned(), line, function: Some(function.to_owned()) })
    };
    frames.filter_map(line).collect()
}

/// The innermost of `frames` that is in the user's source, or else the innermost.
pub fn describe<'a>(frames: impl Iterator<Item = Frame<'a>> + Clone) -> String {
    let is_own = |frame: &Frame<'_>| frame.line.is_some_and(|(file, _)| !is_others_source(file));
    match frames.clone().find(is_own).or(frames.clone().next()) {
        Some(Frame { line: Some((file, line)), .. }) => {
            let file = Path::new(file);
            let here = std::env::current_dir().unwrap_or_default();
            format!("{}:{line}", file.strip_prefix(here).unwrap_or(file).display())
        }
        Some(Frame { function, .. }) => format!("{function}{}", gable_model::WITHOUT_LINES),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_the_user_is_preferred_to_one_of_a_header() {
        let header =
            Frame { function: "operator[]", line: Some(("/usr/include/c++/12/vector", 9)) };
        let own = Frame { function: "solve", line: Some(("/work/solve.cpp", 42)) };
        let bare = Frame { function: "exp", line: None };
        assert_eq!(describe([header, own].into_iter()), "/work/solve.cpp:42");
        assert_eq!(describe([header, bare].into_iter()), "/usr/include/c++/12/vector:9");
        assert!(describe([bare].into_iter()).starts_with("exp (built without -g"));
    }
}
