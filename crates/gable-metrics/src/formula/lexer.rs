//! Cuts catalogue text into tokens.

use std::ops::Range;

use super::{FormulaError, Source};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    Number(f64),
    /// A name or keyword; a specification keeps its `$`.
    Word(&'a str),
    Symbol(&'static str),
    /// What stood between double quotes.
    Text(&'a str),
    /// What followed `-- ` on its line.
    Description(&'a str),
    End,
}

/// Longer symbols come first, so that `<=` is not read as `<`.
const SYMBOLS: [&str; 16] =
    ["<=", ">=", "==", "!=", "<", ">", "=", "+", "-", "*", "/", "(", ")", "[", "]", ","];

/// The first token at or after `position`, and the bytes it covers.
pub(super) fn next_token(
    source: &Source,
    position: usize,
) -> Result<(Token<'_>, Range<usize>), FormulaError> {
    let mut rest = &source.text[position..];
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if !rest.starts_with('#') {
            break;
        }
        rest = &rest[first_line(rest).len()..];
    }
    let start = source.text.len() - rest.len();
    let fail = |length: usize, message: &str| Err(source.error(start..start + length, message));

    let (token, length) = match rest.chars().next() {
        None => (Token::End, 0),
        Some('"') => match first_line(&rest[1..]).split_once('"') {
            Some((text, _)) => (Token::Text(text), text.len() + 2),
            None => return fail(1, "this quote is not closed on its line"),
        },
        Some('-') if rest.starts_with("-- ") => {
            let line = first_line(rest);
            (Token::Description(line[2..].trim()), line.len())
        }
        Some('0'..='9' | '.') => {
            let length = number_length(rest);
            match rest[..length].parse::<f64>() {
                Ok(number) if number.is_finite() => (Token::Number(number), length),
                _ => return fail(length, "this is not a number"),
            }
        }
        Some('a'..='z' | 'A'..='Z' | '_' | '$') => {
            let length = 1 + word_length(&rest[1..]);
            (Token::Word(&rest[..length]), length)
        }
        Some(other) => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            Some(symbol) => (Token::Symbol(symbol), symbol.len()),
            None => return fail(other.len_utf8(), "this character means nothing in a formula"),
        },
    };
    Ok((token, start..start + length))
}

fn first_line(text: &str) -> &str {
    text.split_once('\n').map_or(text, |(line, _)| line)
}

fn word_length(text: &str) -> usize {
    text.bytes()
        .take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'))
        .count()
}

fn number_length(text: &str) -> usize {
    let length = word_length(text);
    let has_signed_exponent =
        text[..length].ends_with(['e', 'E']) && text[length..].starts_with(['+', '-']);
    if has_signed_exponent { length + 1 + word_length(&text[length + 1..]) } else { length }
}
