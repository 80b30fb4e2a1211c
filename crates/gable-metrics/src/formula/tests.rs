use proptest::prelude::*;

use super::parser::MAX_DEPTH;
use super::*;

fn parse(text: &str) -> Result<Formula, FormulaError> {
    Formula::parse(&Source::new("test.gable", text))
}

/// The value of a formula that has only numbers in it.
fn value(expr: &Expr) -> f64 {
    let argument = |index: usize| expr.arguments.get(index).map_or(0.0, value);
    match expr.term {
        Term::Number(number) => number,
        Term::Apply(operator) => operator.apply(argument(0), argument(1), argument(2)),
        _ => f64::NAN,
    }
}

#[test]
fn operators_bind_as_in_python() {
    let cases = [
        ("1 + 2 * 3", 7.0),
        ("8 / 4 / 2", 1.0),
        ("10 - 4 - 3", 3.0),
        ("-2 * 3 + 1", -5.0),
        ("1 - -1", 2.0),
        ("2.5e-1 * 4", 1.0),
        ("not 1 > 2 and 3 > 2", 1.0),
        ("1 or 0 and 0", 1.0),
        ("1 + 1 if 0 else 2 if 0 else 3", 3.0),
        ("ROUND(2.5) + round(3.5) + round(0.125, 2)", 6.12),
        ("mod(-1, 8)", 7.0),
        ("0 and none", 0.0),
        ("none or 1", 1.0),
        ("first_known(1 / 0, 5)", 5.0),
    ];
    for (text, expected) in cases {
        assert_eq!(value(&parse(text).unwrap().root), expected, "{text}");
    }
}

#[test]
fn errors_point_at_the_text() {
    let message = parse("100 * (HITS /\n  * TOTAL)").unwrap_err().to_string();
    assert!(message.contains("test.gable:2:3"), "{message}");
    assert!(message.contains("2 |   * TOTAL)\n  |   ^"), "{message}");

    for (text, cause) in [
        ("sqrt(2)", "no function `sqrt`"),
        ("1 < 2 < 3", "`and` between"),
        ("1.2.3", "not a number"),
        ("1e999", "not a number"),
        ("2 × 3", "means nothing"),
        ("(1 + 2", "expected `)`"),
        ("", "expected a number"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn depth_is_limited_however_it_is_reached() {
    assert!(parse(&vec!["1"; MAX_DEPTH].join("+")).is_ok());
    for text in
        ["(".repeat(100_000), "- ".repeat(100_000), "abs(".repeat(100_000), "1+".repeat(100_000)]
    {
        let message = parse(&text).unwrap_err().to_string();
        assert!(message.contains("levels deep") && message.len() < 1000, "{message}");
    }
}

/// Fully bracketed text and its value, computed without the parser.
fn arithmetic() -> impl Strategy<Value = (String, f64)> {
    (1..1000u32).prop_map(|number| (number.to_string(), f64::from(number))).prop_recursive(
        5,
        30,
        2,
        |inner| {
            (inner.clone(), 0..3usize, inner).prop_map(|((left, a), operator, (right, b))| {
                (
                    format!("({left} {} {right})", ["+", "-", "*"][operator]),
                    [a + b, a - b, a * b][operator],
                )
            })
        },
    )
}

proptest! {
    #![proptest_config(gable_testkit::seeded(500))]

    #[test]
    fn arithmetic_has_its_value((text, expected) in arithmetic()) {
        prop_assert_eq!(value(&parse(&text).unwrap().root), expected);
    }

    #[test]
    fn any_text_parses_to_itself_or_names_its_place(text in r#"( |\n|if|else|not|min|none|A|\$b|é|1|e|[-+*/<=(),.\[\]"]){0,12}"#) {
        match parse(&text) {
            Ok(formula) => prop_assert_eq!(formula.text(), text.split_whitespace().collect::<Vec<_>>().join(" ")),
            Err(error) => prop_assert!(error.to_string().contains("test.gable"), "{error}"),
        }
    }
}
