//! Numbers in fields.

use super::leading_digits::plain_integer;
use super::unquote;

/// A finite number. Where commas do not separate fields, one may be the decimal mark, and so
/// `1,234` and `1.234` are refused: either could group thousands.
#[inline]
pub fn number(field: &[u8], delimiter: u8) -> Option<f64> {
    let field = unquote(field);
    let value = match field {
        _ if delimiter == b',' => fast_float2::parse(field).ok(),
        _ if may_group_thousands(field) => None,
        _ if field.contains(&b',') => str::from_utf8(field).ok()?.replace(',', ".").parse().ok(),
        _ => fast_float2::parse(field).ok(),
    };
    value.filter(|value: &f64| value.is_finite())
}

#[inline]
fn may_group_thousands(field: &[u8]) -> bool {
    match field.strip_prefix(b"-").unwrap_or(field) {
        [whole @ .., b'.' | b',', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] => {
            whole.len() <= 3 && whole != b"0"
        }
        _ => false,
    }
}

/// A whole number, exactly. It may be written like `12.0`.
#[inline]
pub fn integer(field: &[u8]) -> Option<u64> {
    plain_integer(field).or_else(|| decorated_integer(field))
}

fn decorated_integer(field: &[u8]) -> Option<u64> {
    let digits = match unquote(field) {
        [digits @ .., b'.' | b',', b'0'] | [digits @ .., b'.' | b',', b'0', b'0'] | digits => {
            digits
        }
    };
    plain_integer(digits).or_else(|| str::from_utf8(digits).ok()?.parse().ok())
}
