//! PyTorch's names: of the types of elements, and of modules.

/// The size of an element, by the name of its type.
pub fn element_bytes(name: &str) -> Option<u64> {
    let bits = name.trim_start_matches(|c: char| c.is_ascii_lowercase()).split('_').next()?;
    match name {
        "bool" => Some(1),
        // Two of these share an element.
        "float4_e2m1fn_x2" => Some(1),
        _ => bits.parse::<u64>().ok().map(|bits| bits / 8).filter(|&bytes| bytes > 0),
    }
}

/// One name for the like modules of a list: `blocks.*.norm` for `blocks.3.norm`.
pub fn module_pattern(path: &str) -> String {
    let mut parts = Vec::from_iter(path.split('.'));
    let index = parts.iter_mut().find(|part| part.parse::<u32>().is_ok());
    index.into_iter().for_each(|index| *index = "*");
    parts.join(".")
}
