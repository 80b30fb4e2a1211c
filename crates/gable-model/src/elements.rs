//! The types of tensors' elements.

/// The size of one, by PyTorch's name for its type.
pub fn element_bytes(name: &str) -> Option<u64> {
    let bits = name.trim_start_matches(|c: char| c.is_ascii_lowercase()).split('_').next()?;
    match name {
        "bool" => Some(1),
        // Two of these share an element.
        "float4_e2m1fn_x2" => Some(1),
        _ => bits.parse::<u64>().ok().map(|bits| bits / 8).filter(|&bytes| bytes > 0),
    }
}
