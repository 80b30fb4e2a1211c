//! What a misspelt name may have meant.

const NAMED: usize = 3;

/// Such as `there is no counter SQ_WAVE; the nearest are SQ_WAVES, SQ_WAVE_CYCLES and SQ_WAIT_ANY`.
pub fn no_such<'a>(noun: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wanted = name.to_lowercase();
    let likeness = |known: &str| strsim::jaro_winkler(&wanted, &known.to_lowercase());
    let mut known = Vec::from_iter(known.into_iter().map(|it| (likeness(it), it)));
    known.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    known.dedup();
    let nearest = Vec::from_iter(known.into_iter().take(NAMED).map(|(_, name)| name));
    let hint = match nearest.split_last() {
        None => String::new(),
        Some((only, [])) => format!("; the nearest is {only}"),
        Some((last, others)) => format!("; the nearest are {} and {last}", others.join(", ")),
    };
    format!("there is no {noun} {name}{hint}")
}
