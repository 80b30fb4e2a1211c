//! Keeps a spreadsheet from running users' text, in a way that a reader can undo.

use std::borrow::Cow;

/// The text behind an apostrophe, if a spreadsheet would take it for a formula. Text that already
/// has that form gets another, so that [`unguarded`] can always take one off.
pub fn guarded(text: &str) -> Cow<'_, str> {
    if looks_like_formula(text) { format!("'{text}").into() } else { text.into() }
}

/// The reverse of [`guarded`].
pub fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| looks_like_formula(rest)).unwrap_or(text)
}

fn looks_like_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn no_text_is_left_to_run_and_all_comes_back(text in "[-=+@' \ta]{0,4}") {
            let written = guarded(&text);
            prop_assert!(!written.trim_start().starts_with(['=', '+', '-', '@']));
            prop_assert_eq!(unguarded(&written), &text);
        }
    }
}
