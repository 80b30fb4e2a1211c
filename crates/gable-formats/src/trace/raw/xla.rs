//! The operators of XLA, and so of JAX, which names an NVTX range after each.

use gable_model::timeline::{Origin, Process, Region, RegionKind};

/// The operator's name, and the path of the functions and scopes around it if the range has one.
fn names(range: &str) -> Option<(&str, Option<&str>)> {
    let fields = range.strip_prefix("TSL:Thunk:#")?.strip_suffix('#')?;
    // A name may hold commas.
    let (named, rest) = fields.split_once("hlo_op=")?;
    let instruction = rest.split(',').next()?;
    let path = named.strip_prefix("name=").and_then(|it| it.strip_suffix(','));
    match path.map(|path| path.trim_end_matches('/')).filter(|path| !path.is_empty()) {
        Some(path) => Some(match path.rsplit_once('/') {
            Some((scope, operator)) if !operator.contains('(') => (operator, Some(scope)),
            // A fusion has only the part of the path that its operators share, or an argument's name.
            _ => (instruction, path.contains('(').then_some(path)),
        }),
        // That is a graph of many, whose kernels have their names.
        None => (!instruction.starts_with("command_buffer")).then_some((instruction, None)),
    }
}

/// The operator that a range stands for, if any.
pub(super) fn operator(range: Region, process: &mut Process) -> Option<Region> {
    let (name, scope) = names(&process.strings[range.name])?;
    let [name, scope] = [Some(name), scope].map(|it| it.map(str::to_owned));
    let module = scope.map(|scope| process.strings.intern(&scope));
    let origin = process.origins.intern(Origin { module, ..Origin::default() });
    Some(Region { kind: RegionKind::Operator(origin), name: process.strings.intern(&name?) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ranges_of_jax_give_their_operators() {
        let named =
            "TSL:Thunk:#name=jit(step)/mlp/dot_general,hlo_op=custom-call.1,unique_hlo_op_id=7#";
        assert_eq!(names(named), Some(("dot_general", Some("jit(step)/mlp"))));
        let fusion = "TSL:Thunk:#name=jit(step)/jvp(big),hlo_op=loop_tanh_fusion#";
        assert_eq!(names(fusion), Some(("loop_tanh_fusion", Some("jit(step)/jvp(big)"))));
        assert_eq!(names("TSL:Thunk:#name=x,hlo_op=copy.1#"), Some(("copy.1", None)));
        assert_eq!(names("TSL:Thunk:#hlo_op=wrapped_tanh#"), Some(("wrapped_tanh", None)));
        assert_eq!(names("TSL:Thunk:#hlo_op=command_buffer_1#"), None);
        assert_eq!(names("TSL:XlaModule:#hlo_module=jit_step,program_id=1325#"), None);
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn any_name_is_a_part_of_its_range(fields in "(name=|hlo_op=|[,/#é]){0,8}") {
            let range = format!("TSL:Thunk:#{fields}#");
            prop_assert!(names(&range).is_none_or(|(name, _)| fields.contains(name)));
        }
    }
}
