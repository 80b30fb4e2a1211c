//! Verdicts on real recordings whose kernels are well understood.

use std::collections::BTreeMap;
use std::path::Path;

use gable_testkit::shared;
use serde_json::Value;

use crate::{gable, stdout_of};

fn kernels(workload: &Path) -> Vec<Value> {
    let report =
        stdout_of(gable().args(["analyze", "--format", "json", "-b", "0", "-p"]).arg(workload));
    serde_json::from_str::<Value>(&report).unwrap()["kernels"].as_array().unwrap().clone()
}

fn limiter(kernel: &Value) -> &str {
    kernel["verdict"]["limiter"].as_str().unwrap()
}

#[test]
fn a_rocblas_gemm_is_bound_by_the_matrix_units() {
    let Some(workload) = shared("corpus/formats/1.x-rocblas_gemm4096-mi200") else { return };
    let kernels = kernels(&workload);
    let fp32 =
        kernels.iter().find(|kernel| kernel["name"].as_str().unwrap().contains("_SB_")).unwrap();
    assert_eq!(fp32["flops"].as_u64(), Some(137_489_285_120));
    assert_eq!(
        (limiter(fp32), fp32["verdict"]["cause"]["rule"].as_str()),
        ("compute", Some("matrix_units"))
    );
    let quantity = |name: &str| fp32["quantities"][name].as_f64().unwrap();
    assert_eq!(
        format!("{:.2} {:.0}", quantity("dram_intensity"), quantity("flop_rate")),
        "111.89 40294"
    );
}

#[test]
fn mixbench_moves_from_memory_to_compute_once_for_each_type() {
    for gpu in ["mi200", "mi100"] {
        let Some(workload) = shared(&format!("corpus/formats/1.x-mixbench-{gpu}")) else { return };
        // The last template argument is the number of multiply-adds for each element loaded.
        let mut series: BTreeMap<String, BTreeMap<u32, String>> = BTreeMap::new();
        for kernel in kernels(&workload) {
            let Some((types, rest)) = kernel["name"].as_str().unwrap().split_once(", 256, 8u, ")
            else {
                continue;
            };
            let Ok(operations) = rest.split('u').next().unwrap().parse() else { continue };
            series
                .entry(types.to_owned())
                .or_default()
                .insert(operations, limiter(&kernel).to_owned());
        }
        series.retain(|_, limiters| limiters.len() > 1);
        assert_eq!(series.len(), 5, "{series:?}");
        for (types, limiters) in series {
            let mut phases: Vec<_> = limiters.into_values().collect();
            phases.dedup();
            assert_eq!(phases, ["memory", "compute"], "{types} on {gpu}");
        }
    }
}

#[test]
fn too_few_counters_give_unknown_and_name_those_needed() {
    let Some(workload) = shared("corpus/formats/2026-ipblocks_CPF-mi200") else { return };
    let kernel = &kernels(&workload)[0];
    assert_eq!((limiter(kernel), &kernel["flops"]), ("unknown", &Value::Null));
    assert!(
        kernel["verdict"]["missing_counters"]
            .as_array()
            .unwrap()
            .contains(&"TCC_EA_RDREQ_sum".into())
    );
}
