//! Nsight Compute's numbers, in the units that formulas expect: bytes, nanoseconds, and rates a second.

use crate::delimited::{number, unquote};

fn nanoseconds(unit: &str) -> Option<f64> {
    Some(match unit {
        "ns" | "nsecond" => 1.0,
        "us" | "usecond" => 1e3,
        "ms" | "msecond" => 1e6,
        "s" | "second" => 1e9,
        _ => return None,
    })
}

fn prefix(unit: &str) -> f64 {
    match unit.strip_suffix("byte").or(unit.strip_suffix("hz")) {
        Some("K") => 1e3,
        Some("M") => 1e6,
        Some("G") => 1e9,
        Some("T") => 1e12,
        _ => 1.0,
    }
}

/// What a value in `unit` is multiplied by.
pub fn factor(unit: &str) -> f64 {
    let (over, under) = unit.split_once('/').unwrap_or((unit, ""));
    nanoseconds(over).unwrap_or(prefix(over))
        * nanoseconds(under).map_or(1.0 / prefix(under), |ns| 1e9 / ns)
}

/// A number whose thousands may be grouped, as in `1,234.5` or `1.234,5`. Nsight Compute gives two
/// decimals or six, so three digits after a comma are a group.
pub fn grouped(field: &[u8]) -> Option<f64> {
    let text = String::from_utf8_lossy(unquote(field));
    let is_grouped_by = |mark: char, whole: &str| {
        let mut groups = whole.trim_start_matches('-').split(mark);
        groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && first != "0")
            && groups.all(|group| group.len() == 3)
    };
    let plain = |group: char, point: char| {
        let whole = text.split(point).next()?;
        let is_sound = !whole.contains(group) || is_grouped_by(group, whole);
        let is_sound = is_sound && !text[whole.len()..].contains(group);
        is_sound.then(|| number(text.replace(group, "").replace(point, ".").as_bytes(), b','))?
    };
    plain(',', '.').or_else(|| plain('.', ','))
}

/// Whether a field shows that its file has commas for decimal marks.
pub fn has_decimal_comma(field: &[u8]) -> bool {
    let field = unquote(field);
    let decimals = field.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    decimals != 3 && field.iter().rev().nth(decimals) == Some(&b',') && grouped(field).is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn units_come_to_their_base() {
        let units = ["usecond", "Mbyte", "Kbyte/block", "cycle/nsecond", "Gbyte/s", "%", "Ghz"];
        assert_eq!(units.map(factor), [1e3, 1e6, 1e3, 1e9, 1e9, 1.0, 1e9]);
    }

    #[test]
    fn groups_are_told_from_decimals() {
        let fields = ["419,170", "1,234.50", "1.234,50", "78,38", "0,125", "1,2,3", "n/a"];
        let values = [419170.0, 1234.5, 1234.5, 78.38, 0.125].map(Some);
        assert_eq!(fields.map(|it| grouped(it.as_bytes()))[..], [&values[..], &[None; 2]].concat());
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn grouping_changes_no_number(whole in 0..u64::pow(10, 15), cents in 0..100u32) {
            let digits = whole.to_string();
            let groups = digits.as_bytes().rchunks(3).rev().map(|it| str::from_utf8(it).unwrap());
            let text = format!("{}.{cents:02}", Vec::from_iter(groups).join(","));
            prop_assert_eq!(grouped(text.as_bytes()), format!("{whole}.{cents:02}").parse().ok());
        }
    }
}
