//! Stacks that Python has written out as text.

/// One entry of a traceback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TracebackEntry<'a> {
    /// The path of its file.
    pub file: &'a str,
    /// The number that its line had.
    pub line: u32,
    /// The function that it is in.
    pub function: &'a str,
    /// That line without its indentation, or nothing if Python had no source.
    pub text: &'a str,
}

impl<'a> TracebackEntry<'a> {
    /// Those of a traceback, outermost first.
    pub fn all(traceback: &'a str) -> impl Iterator<Item = Self> {
        let next_lines = traceback.lines().skip(1).chain([""]);
        traceback.lines().zip(next_lines).filter_map(|(heading, next)| {
            let text = if Self::of_heading(next).is_none() { next.trim() } else { "" };
            Some(Self { text, ..Self::of_heading(heading)? })
        })
    }

    fn of_heading(heading: &'a str) -> Option<Self> {
        let (file, rest) = heading.trim().strip_prefix("File \"")?.rsplit_once("\", line ")?;
        let (line, function) = rest.split_once(", in ")?;
        Some(Self { file, line: line.parse().ok()?, function, text: "" })
    }

    /// The number that its line has in `source`, which may have been edited since. `None` if the
    /// line is gone, or has moved and is not the only one like it.
    pub fn line_in(&self, source: &str) -> Option<u32> {
        let lines = source.lines().zip(1..).filter(|(text, _)| text.trim() == self.text);
        let alike = Vec::from_iter(lines.map(|(_, number)| number));
        match alike[..] {
            _ if self.text.is_empty() => None,
            [only] => Some(only),
            _ => alike.contains(&self.line).then_some(self.line),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn entries_have_the_first_line_of_their_source_if_there_is_one() {
        let traceback = "Gradient addition node due to multiple use around:\n  \
            File \"<string>\", line 1, in <module>\n  \
            File \"/a \"b\"/model.py\", line 12, in forward\n    y = f(\n        ^^\n";
        let entries = TracebackEntry::all(traceback).map(|it| (it.file, it.line, it.text));
        let expected = [("<string>", 1, ""), ("/a \"b\"/model.py", 12, "y = f(")];
        assert_eq!(Vec::from_iter(entries), expected);
    }

    #[test]
    fn a_line_is_followed_through_edits_unless_that_is_a_guess() {
        let entry = TracebackEntry { file: "", line: 2, function: "", text: "x = f(x)" };
        let sources =
            ["a\n x = f(x)\nx = f(x)", "\r\n\r\nx = f(x)\r\n", "\n\nx = f(x)\nx = f(x)", "a"];
        assert_eq!(sources.map(|source| entry.line_in(source)), [Some(2), Some(3), None, None]);
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn any_entry_is_a_part_of_its_text(text in "(File \"|\", line |, in |[0-9é \n]){0,16}") {
            for entry in TracebackEntry::all(&text) {
                prop_assert!([entry.file, entry.function, entry.text].iter().all(|it| text.contains(it)));
                prop_assert!(entry.line_in(&text).is_some() != entry.text.is_empty());
            }
        }
    }
}
