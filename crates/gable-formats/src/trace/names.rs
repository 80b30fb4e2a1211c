//! The other names of a kernel.

/// The name of a function alone, as `--truncate-kernels` shows it: `void a::f<int>(int)` is `f`.
pub fn base_name(name: &str) -> &str {
    let name = name.strip_suffix(" const").unwrap_or(name);
    let mut depth = 0usize;
    let mut end = None;
    for (at, character) in name.char_indices().rev() {
        match (character, end) {
            (')' | '>' | ']', None) => depth += 1,
            ('(' | '<' | '[', None) => depth = depth.saturating_sub(1),
            (' ', None) => {}
            (_, None) if depth == 0 => end = Some(at + character.len_utf8()),
            (' ' | ':', Some(end)) => return &name[at + 1..end],
            _ => {}
        }
    }
    &name[..end.unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    #[test]
    fn base_name_drops_scopes_types_and_arguments() {
        for (name, base) in [
            ("void a::(anonymous namespace)::f<int, b<c>>(int, d (*)()) [clone .kd]", "f"),
            ("micro_tk(micro_globals)", "micro_tk"),
            ("a<b>::execute() const", "execute"),
            ("Cijk_Ailk_Bljk", "Cijk_Ailk_Bljk"),
            ("(odd)", "(odd)"),
        ] {
            assert_eq!(super::base_name(name), base);
        }
    }
}
