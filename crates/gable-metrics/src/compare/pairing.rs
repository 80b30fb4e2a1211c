//! Which kernel of one run is which of another, when tools spell their names differently.

use std::collections::HashMap;

use gable_model::{demangled, without_signature};

/// For each name of `base`, its place in `new`.
///
/// Names are tried as recorded, then demangled, then without their parameters, which some tools
/// leave out, and operators without the library that ran them. A form that fits two kernels of one run pairs neither.
pub(super) fn partners(base: &[&str], new: &[&str]) -> Vec<Option<usize>> {
    let forms: [fn(&str) -> String; 4] = [
        str::to_owned,
        |name| without_spaces(&demangled(name)),
        |name| without_spaces(without_signature(&demangled(name))),
        without_library,
    ];
    let mut partners = vec![None; base.len()];
    let mut is_taken = vec![false; new.len()];
    for form in forms {
        let mut holders: HashMap<String, [Vec<usize>; 2]> = HashMap::new();
        for index in (0..base.len()).filter(|index| partners[*index].is_none()) {
            holders.entry(form(base[index])).or_default()[0].push(index);
        }
        for index in (0..new.len()).filter(|index| !is_taken[*index]) {
            holders.entry(form(new[index])).or_default()[1].push(index);
        }
        for [in_base, in_new] in holders.into_values() {
            if let (&[in_base], &[in_new]) = (&in_base[..], &in_new[..]) {
                partners[in_base] = Some(in_new);
                is_taken[in_new] = true;
            }
        }
    }
    partners
}

/// `aten::cudnn_convolution` and `aten::miopen_convolution` are one operator.
fn without_library(name: &str) -> String {
    const LIBRARIES: [&str; 6] = ["cudnn", "miopen", "mkldnn", "native", "flash", "efficient"];
    let Some(operator) = name.strip_prefix("aten::") else { return name.to_owned() };
    let words = operator.split('_').filter(|word| !word.is_empty() && !LIBRARIES.contains(word));
    let in_place = if operator.ends_with('_') { "_" } else { "" };
    format!("aten::{}{in_place}", Vec::from_iter(words).join("_"))
}

/// Demanglers disagree on `> >`, `T *` and the return type.
fn without_spaces(name: &str) -> String {
    name.strip_prefix("void ").unwrap_or(name).split_whitespace().collect()
}

#[cfg(test)]
mod tests {
    use super::partners;

    #[test]
    fn spellings_of_one_kernel_are_paired() {
        let base = ["_Z7vecCopyPdS_i.kd", "void f<a<int> >(int*) [clone .kd]", "scale(int)", "old"];
        let new = ["scale", "f<a<int>>(int *)", "vecCopy(double*, double*, int)", "fresh"];
        assert_eq!(partners(&base, &new), [Some(2), Some(1), Some(0), None]);
    }

    #[test]
    fn an_operator_is_paired_whichever_library_ran_it() {
        let base = ["aten::cudnn_batch_norm", "aten::_flash_attention_forward", "aten::add"];
        let new = ["aten::add_", "aten::_efficient_attention_forward", "aten::miopen_batch_norm"];
        assert_eq!(partners(&base, &new), [Some(2), Some(1), None]);
    }

    #[test]
    fn overloads_and_instances_stay_apart() {
        assert_eq!(partners(&["f(int)", "f(float)"], &["f(float)", "f(int)"]), [Some(1), Some(0)]);
        assert_eq!(partners(&["f(int)", "f(float)"], &["f"]), [None, None]);
        assert_eq!(partners(&["f<1>(int)"], &["f<2>(int)"]), [None]);
    }
}
