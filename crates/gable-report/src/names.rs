//! Kernel names made short enough to show, and harmless to show.

use std::borrow::Cow;
use std::collections::HashMap;

use gable_model::{demangled, with_template_depth, without_namespaces, without_signature};
use serde_json::{Value, json};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The level at which a name is shown as recorded.
pub const AS_RECORDED: u8 = 5;

/// Text with control characters spelt out, so that it cannot move a terminal's cursor.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A name that is short enough for a sentence.
pub(crate) fn short(name: &str) -> String {
    const WIDTH: usize = 48;
    shortened(&[name], WIDTH).concat()
}

/// The name at a `--kernel-verbose` level: 5 as recorded; 4 to 1 without namespaces and with 3 to 0
/// levels of template arguments; 0 the function's name alone.
pub fn at_level(name: &str, level: u8) -> Cow<'_, str> {
    if level >= AS_RECORDED {
        return Cow::Borrowed(name);
    }
    let name = with_template_depth(
        &without_namespaces(&demangled(name)),
        usize::from(level.saturating_sub(1)),
        "",
    );
    Cow::Owned(if level == 0 { without_signature(&name).to_owned() } else { name })
}

/// Each name in at most `width` columns. Names that differ still differ.
pub fn shortened(names: &[&str], width: usize) -> Vec<String> {
    let mut distinct = names.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    let full: Vec<String> =
        distinct.iter().map(|name| printable(&demangled(name)).into_owned()).collect();
    let mut short: Vec<String> = full.iter().map(|name| fitted(name, width)).collect();

    for group in collisions(&short) {
        let mut spellings: Vec<String> =
            group.iter().map(|index| without_namespaces(&full[*index])).collect();
        if !collisions(&spellings).is_empty() {
            spellings = group.iter().map(|index| full[*index].clone()).collect();
        }
        for (index, name) in group.iter().zip(showing_differences(&spellings, width)) {
            short[*index] = name;
        }
    }
    for group in collisions(&short) {
        for index in group {
            let number = format!(" #{}", index + 1);
            short[index] = head(&short[index], width.saturating_sub(number.len())) + &number;
        }
    }
    names
        .iter()
        .filter_map(|name| Some(short[distinct.binary_search(name).ok()?].clone()))
        .collect()
}

/// Gives up the least telling parts first: the return type, parameters, namespaces, inner templates.
fn fitted(name: &str, width: usize) -> String {
    let without_type = name.strip_prefix("void ").unwrap_or(name);
    if let Some(whole) =
        [without_type, without_signature(name)].into_iter().find(|form| form.width() <= width)
    {
        return whole.to_owned();
    }
    let plain = without_namespaces(without_signature(name));
    let mut forms =
        [usize::MAX, 3, 2, 1].into_iter().map(|depth| with_template_depth(&plain, depth, "<…>"));
    forms
        .find(|form| form.width() <= width)
        .unwrap_or_else(|| head(&with_template_depth(&plain, 1, "<…>"), width))
}

/// The groups of positions that hold the same text.
fn collisions(names: &[String]) -> Vec<Vec<usize>> {
    let mut positions: HashMap<&str, Vec<usize>> = HashMap::new();
    for (position, name) in names.iter().enumerate() {
        positions.entry(name).or_default().push(position);
    }
    positions.into_values().filter(|group| group.len() > 1).collect()
}

/// The start of each name, then the place where it parts from the name most like it.
fn showing_differences(names: &[String], width: usize) -> Vec<String> {
    const CONTEXT: usize = 8;
    let names: Vec<&str> =
        names.iter().map(|name| name.strip_prefix("void ").unwrap_or(name)).collect();
    let mut sorted = names.clone();
    sorted.sort_unstable();
    let show = |name: &&str| {
        let place = sorted.partition_point(|other| other < name);
        let neighbours = [place.checked_sub(1), Some(place + 1)]
            .into_iter()
            .filter_map(|index| sorted.get(index?));
        let shared = neighbours
            .map(|other| name.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count())
            .max();
        let parting = name.floor_char_boundary(shared.unwrap_or(0));
        if name[..parting].width() + CONTEXT / 2 < width {
            return head(name, width);
        }
        let earliest = name.floor_char_boundary(parting.saturating_sub(CONTEXT.min(width / 4)));
        let word = name[earliest..parting]
            .rfind([' ', '<', '(', '_', ':'])
            .map_or(earliest, |offset| earliest + offset + 1);
        let function = name.find(['<', '(']).map_or(width, |end| end + 2);
        let start = head(name, function.min(width / 2));
        let rest = head(&name[word..], width - start.width());
        start + &rest
    };
    names.iter().map(show).collect()
}

/// As much of the text as fits, with `…` if that is not all.
pub(crate) fn head(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 1;
    let fitting = text.chars().take_while(|c| {
        used += c.width().unwrap_or(0);
        used <= width
    });
    fitting.chain(['…']).take(width).collect()
}

/// The sizes of the first arguments that are tensors, such as `[16, 512] [512]`.
pub(crate) fn tensor_dims(dims: &str) -> Option<String> {
    /// With a bias, that is both factors of a product.
    const SHOWN_TENSORS: usize = 3;
    let arguments: Vec<Vec<Value>> = serde_json::from_str(dims).ok()?;
    let tensors = arguments.iter().filter(|sizes| sizes.first().is_some_and(Value::is_number));
    let texts = Vec::from_iter(
        tensors.take(SHOWN_TENSORS).map(|sizes| json!(sizes).to_string().replace(',', ", ")),
    );
    (!texts.is_empty()).then(|| texts.join(" "))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn levels_drop_namespaces_and_then_template_arguments() {
        let name = "void ns::k<A<B<C<D<int> > >, 2u>, 256>(A<int>, float*) [clone .kd]";
        let expected = [
            "k",
            "void k(A, float*)",
            "void k<A, 256>(A<int>, float*)",
            "void k<A<B, 2u>, 256>(A<int>, float*)",
            "void k<A<B<C >, 2u>, 256>(A<int>, float*)",
            name,
        ];
        assert_eq!([0, 1, 2, 3, 4, 5].map(|level| at_level(name, level)), expected);
        assert_eq!(at_level("_Z13reduce_kernelIdLi256EEvPKT_PS0_m", 0), "reduce_kernel");
    }

    #[test]
    fn names_that_differ_late_show_where() {
        let name = |functor| {
            format!(
                "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, float, float, at::native::{functor}<float> > >(int)"
            )
        };
        let short = shortened(&[&name("MulFunctor"), &name("DivFunctor")], 44);
        assert!(
            short[0].starts_with("vectorized_") && short[0].contains("MulFunctor"),
            "{short:?}"
        );
        assert!(short[1].contains("DivFunctor"), "{short:?}");
    }

    #[test]
    fn escape_codes_and_formulas_stay_text() {
        assert_eq!(printable("a\x1b[2Jb\n"), "a\\u{1b}[2Jb\\n");
        let mut record = Vec::new();
        let formula = crate::csv_writer::Field::Text("=cmd|' /C calc'!A0");
        crate::csv_writer::write_record(&mut record, [formula]).unwrap();
        assert_eq!(record, b"'=cmd|' /C calc'!A0\n");
    }

    #[test]
    fn a_shortened_name_selects_its_kernel_and_not_its_sibling() {
        let names = ["Mul", "Div"].map(|functor| {
            format!(
                "void at::native::(anonymous namespace)::elementwise<4, at::native::Binary<float, at::{functor}<float> >, std::array<char*, 3ul> >(int, at::Tensor*)"
            )
        });
        let names = names.each_ref().map(String::as_str);
        for width in 12..160 {
            for (own, short) in shortened(&names, width).iter().enumerate() {
                let pattern = gable_model::KernelPattern::new(short);
                assert!(pattern.matches(names[own]), "{short}");
                let tells_apart = short.contains(["Mul", "Div"][own]);
                assert!(!tells_apart || !pattern.matches(names[1 - own]), "{short}");
            }
        }
        for level in 0..AS_RECORDED {
            let short = shortened(&[&at_level(names[0], level)], 50).concat();
            assert!(gable_model::KernelPattern::new(&short).matches(names[0]), "{short}");
        }
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(200))]

        #[test]
        fn shortened_names_fit_and_stay_distinct(names in prop::collection::btree_set("(void )?(a|é|界|::|<|>|\\(|\\)|, ){0,60}", 1..12), width in 12..60usize) {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            let short = shortened(&names, width);
            prop_assert!(short.iter().all(|name| name.width() <= width), "{short:?}");
            prop_assert!(collisions(&short).is_empty(), "{short:?}");
        }
    }
}
