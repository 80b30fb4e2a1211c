//! The names of Fortran's procedures, as GNU, LLVM, Intel and NVIDIA spell them in symbols.

/// Splits off the ending of an outlined region, such as `._omp_fn.0`.
fn split(symbol: &str) -> (&str, &str) {
    symbol.split_at(symbol.find('.').unwrap_or(symbol.len()))
}

/// `module::procedure`, or the main program's name, if the symbol can only be Fortran's.
pub fn demangled(symbol: &str) -> Option<String> {
    let (name, ending) = split(symbol);
    let is_folded =
        |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_ascii_uppercase());
    let gnu = || name.strip_prefix("__")?.split_once("_MOD_");
    let intel = || name.strip_suffix('_')?.split_once("_mp_");
    let parts = match gnu().or_else(intel) {
        _ if ["MAIN__", "MAIN_", "_QQmain"].contains(&name) => {
            return Some(format!("MAIN{ending}"));
        }
        Some((module, procedure)) => vec![module, procedure],
        // A capital letter begins each part: a module, a submodule, a host, and the procedure.
        None => name.strip_prefix("_Q")?.strip_prefix(SCOPES)?.split(SCOPES).collect(),
    };
    parts.iter().all(|part| is_folded(part)).then(|| parts.join("::") + ending)
}

const SCOPES: [char; 4] = ['M', 'S', 'F', 'P'];

/// The name that an external procedure would have.
pub fn without_underscore(symbol: &str) -> Option<String> {
    let (name, ending) = split(symbol);
    Some(name.strip_suffix('_').filter(|name| !name.is_empty())?.to_owned() + ending)
}

pub fn is_source(path: &str) -> bool {
    let extension = path.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase();
    ["f", "for", "fpp", "f77", "f90", "f95", "f03", "f08", "f18", "cuf"].contains(&&*extension)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_names_are_read_and_those_of_c_are_left() {
        for symbol in ["__mesh_MOD_relax", "mesh_mp_relax_", "_QMmeshPrelax"] {
            assert_eq!(demangled(symbol).as_deref(), Some("mesh::relax"));
        }
        assert_eq!(demangled("MAIN__._omp_fn.1").as_deref(), Some("MAIN._omp_fn.1"));
        for symbol in ["__libc_start_main", "_QBar", "__A_MOD_B", "relax_", "_Q"] {
            assert_eq!(demangled(symbol), None);
        }
    }
}
