//! Numbers with three significant digits and a unit that suits their size.

const PREFIXES: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];

/// Three significant digits, or two below 1, and all digits before the point.
pub fn significant(number: f64) -> String {
    match number.abs() {
        0.0 => "0".to_owned(),
        ..0.0001 => format!("{number:.1e}"),
        size @ ..0.9995 => format!("{number:.*}", (1.0 - size.log10().floor()) as usize),
        ..9.995 => format!("{number:.2}"),
        ..99.95 => format!("{number:.1}"),
        _ => format!("{number:.0}"),
    }
}

/// With a decimal prefix, such as `1.23 GB`.
pub fn scaled(number: f64, unit: &str) -> String {
    let mut number = number;
    let mut prefix = 0;
    while number.abs() >= 999.5 && prefix + 1 < PREFIXES.len() {
        number /= 1000.0;
        prefix += 1;
    }
    let digits =
        if prefix == 0 && number.fract() == 0.0 { number.to_string() } else { significant(number) };
    format!("{digits} {}{unit}", PREFIXES[prefix]).trim_end().to_owned()
}

/// Such as `812 ns`, `3.41 ms` or `75.0 s`.
pub fn duration(ns: f64) -> String {
    match ns.abs() {
        ..999.5 => format!("{ns:.0} ns"),
        ..999.5e3 => format!("{} µs", significant(ns / 1e3)),
        ..999.5e6 => format!("{} ms", significant(ns / 1e6)),
        _ => format!("{} s", significant(ns / 1e9)),
    }
}

/// Whole percents, with a decimal below 10 and near 100. A small share is not rounded to nothing.
pub fn percent(percent: f64) -> String {
    match percent.abs() {
        0.0 => "0%".to_owned(),
        ..0.05 => if percent > 0.0 { "<0.1%" } else { ">-0.1%" }.to_owned(),
        ..9.95 | 99.5..99.95 | 100.05..100.5 => format!("{percent:.1}%"),
        _ => format!("{percent:.0}%"),
    }
}

/// Such as `1 kernel` or `3 dispatches`.
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A value in one of the catalogue's units.
pub fn with_unit(number: f64, unit: &str) -> String {
    match unit {
        "Percent" => percent(number),
        "ns" => duration(number),
        "Bytes" => scaled(number, "B"),
        "Bytes/s" => scaled(number, "B/s"),
        "FLOPs" => scaled(number, "FLOP"),
        "IOPs" => scaled(number, "IOP"),
        "GB/s" | "GFLOP/s" | "GIOP/s" => scaled(number * 1e9, &unit[1..]),
        "threads" if number == 1.0 => "one thread".to_owned(),
        "G/s" => format!("{} billion a second", significant(number)),
        "FLOPs/Byte" => format!("{} FLOP/B", significant(number)),
        _ if number.fract() == 0.0 => format!("{number} {unit}").trim_end().to_owned(),
        _ => format!("{} {unit}", significant(number)).trim_end().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        assert_eq!(with_unit(999.6, "GB/s"), "1.00 TB/s");
        assert_eq!(with_unit(40_294.0, "GFLOP/s"), "40.3 TFLOP/s");
        assert_eq!(with_unit(999_600.0, "ns"), "1.00 ms");
        assert_eq!(with_unit(512.0, "Bytes"), "512 B");
    }

    #[test]
    fn small_values_are_not_shown_as_zero() {
        assert_eq!(percent(0.004), "<0.1%");
        assert_eq!(
            [-0.004, 99.6, 100.0, 100.3].map(percent),
            [">-0.1%", "99.6%", "100%", "100.3%"]
        );
        assert_eq!(significant(0.00123), "0.0012");
        assert_eq!(significant(0.0000123), "1.2e-5");
    }
}
