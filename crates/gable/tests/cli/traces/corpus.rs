//! Traces that rocprofv3 and rocprof recorded on AMD hardware. The values were computed from
//! their rows with other tools.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{convert, query, report, sum};

fn corpus(path: &str) -> Option<PathBuf> {
    gable_testkit::shared(&format!("corpus/traces/{path}"))
}

/// Dispatches, names and total; the start of the top kernel's name, its calls and its total.
type KernelFacts = (u64, usize, u64, &'static str, u64, u64);

#[track_caller]
fn assert_kernels(report: &Value, (rows, names, total_ns, top, calls, top_ns): KernelFacts) {
    let first = &report["kernels"][0];
    let kernels = &report["kernels"];
    let found =
        (sum(kernels, "calls"), kernels.as_array().unwrap().len(), sum(kernels, "total_ns"));
    assert_eq!(found, (rows, names, total_ns), "{top}");
    assert!(first["name"].as_str().unwrap().starts_with(top), "{first}");
    assert_eq!((&first["calls"], &first["total_ns"]), (&json!(calls), &json!(top_ns)));
}

#[test]
fn kernel_totals_are_right_as_recorded_and_after_conversion() {
    let prefill = "void mul_mat_q<(ggml_type)12, 128,";
    let decode = "void mul_mat_vec_q<(ggml_type)13, 1,";
    let cases: [(&str, KernelFacts); 6] = [
        ("v3-stats-gfx950", (45, 19, 1995814, "flash_attn_func_kernel_0", 9, 839765)),
        ("v3-graph-gfx1151/prefill_kernel_trace.csv", (1128, 27, 66066571, prefill, 131, 30831252)),
        ("v3-graph-gfx1151/decode_kernel_trace.csv", (144, 17, 1857381, decode, 10, 807978)),
        ("v3-old-csv-gfx942", (70, 16, 100263874, "micro_tk(micro_globals)", 12, 43129931)),
        ("v3-markers", (3, 1, 18476, "kernel(float*, unsigned long)", 3, 18476)),
        (
            "v1-kernels-gfx90a",
            (1004, 4, 2610787312, "void laplacian_kernel<double>(", 1001, 2608618986),
        ),
    ];
    for (case, facts) in cases {
        let Some(path) = corpus(case) else { return };
        let direct = report([&path]);
        assert_kernels(&direct, facts);
        assert_eq!(direct["warnings"], json!([]), "{case}");
        let converted = convert(&path, "-f rocpd json csv");
        for file in ["out_results.db", "out_results.json", "out_kernel_trace.csv"] {
            assert_eq!(
                report([converted.path().join(file)])["kernels"],
                direct["kernels"],
                "{case} {file}"
            );
        }
    }
}

#[test]
fn packed_json_of_a_training_run() {
    let Some(path) = corpus("v3-json-mi350x") else { return };
    let database = convert(&path, "-f rocpd");
    let facts = (43915, 80, 4441741378, "ncclDevKernel_Generic_1(", 1310, 4158756678);
    assert_kernels(&report([database.path()]), facts);
    let sql = "SELECT (SELECT count(*) FROM rocpd_info_agent) AS agents, count(DISTINCT stream_id) AS streams FROM kernels";
    assert_eq!(query(database.path(), sql), json!([{"agents": 10, "streams": 567}]));
}

#[test]
fn statistics_are_those_of_rocprofv3_byte_for_byte() {
    let Some(path) = corpus("v3-stats-gfx950") else { return };
    let ours = convert(&path, "-f csv --stats --csv-layout rocprofv3 -o discover");
    for file in ["kernel_stats", "domain_stats", "agent_info"] {
        let text = |directory: &std::path::Path| {
            fs::read_to_string(directory.join(format!("discover_{file}.csv"))).unwrap()
        };
        assert_eq!(text(ours.path()), text(&path), "{file}");
    }
    let header = |directory: &std::path::Path| {
        let text = fs::read_to_string(directory.join("discover_kernel_trace.csv")).unwrap();
        text.lines().next().unwrap().to_owned()
    };
    assert_eq!(header(ours.path()), header(&path));
}

#[test]
fn graph_launches_are_recovered_from_correlation_ids() {
    let Some(path) = corpus("v3-graph-gfx1151") else { return };
    let files =
        |run: &str| ["kernel", "hip_api"].map(|file| path.join(format!("{run}_{file}_trace.csv")));
    let prefill = report(files("prefill"));
    assert_eq!((sum(&prefill["api_calls"], "calls"), &prefill["graph_launches"]), (5, &json!(3)));
    assert_eq!(sum(&report(files("decode"))["api_calls"], "calls"), 920);
    let sql = "SELECT stack_id, kernel_dispatch_count AS kernels,
                   (SELECT max(graph_node_id) FROM kernels k WHERE k.stack_id = g.stack_id AND k.guid = g.guid) AS last
               FROM graph_launches g WHERE stack_id IN (57328, 64168) ORDER BY 1";
    let launches = json!([
        {"stack_id": 57328, "kernels": 1123, "last": 1122},
        {"stack_id": 64168, "kernels": 24, "last": 23},
    ]);
    assert_eq!(query(&path, sql), launches);
}

#[test]
fn counters_can_be_queried() {
    let cases = [
        ("v3-graph-gfx1151/decode_stall_counter_collection.csv", "Wavefronts", 340, 34, 65225.0),
        ("v3-counters-gfx950", "SQ_INSTS_LDS", 724, 362, 580.0),
        ("v3-counters-gfx950", "SQ_LDS_BANK_CONFLICT", 724, 362, 568.0),
    ];
    for (case, counter, rows, dispatches, total) in cases {
        let Some(path) = corpus(case) else { return };
        let sql = format!(
            "SELECT count(*) AS rows, (SELECT count(*) FROM kernels) AS dispatches,
                 total(value) FILTER (WHERE counter_name = '{counter}') AS total FROM counters_collection"
        );
        assert_eq!(
            query(&path, &sql),
            json!([{"rows": rows, "dispatches": dispatches, "total": total}])
        );
    }
}

#[test]
fn old_agent_files_and_markers() {
    let (Some(old), Some(markers)) = (corpus("v3-old-csv-gfx942"), corpus("v3-markers")) else {
        return;
    };
    let sql = "SELECT count(*) AS agents, sum(type = 'GPU' AND extdata ->> 'cu_count' = 304) AS gpus FROM rocpd_info_agent";
    assert_eq!(query(&old, sql), json!([{"agents": 10, "gpus": 8}]));
    let regions = &report([&markers])["regions"];
    assert_eq!(
        (sum(regions, "calls"), &regions[0]["name"], &regions[0]["total_ns"]),
        (5, &json!("outer"), &json!(56464273))
    );
    let sql = "SELECT m.name, count(*) AS kernels FROM kernels JOIN markers m USING (stack_id) GROUP BY 1";
    assert_eq!(query(&markers, sql), json!([{"name": "launch", "kernels": 3}]));
}

#[test]
fn samples_from_the_manual() {
    let Some(path) = corpus("v3-doc-samples") else { return };
    for (file, view, rows) in [
        ("memory_copy_trace", "memory_copies", 4),
        ("memory_allocation_trace", "memory_allocations", 4),
        ("scratch_memory_trace", "scratch_memory WHERE size IS NULL", 2),
        ("marker_api_trace", "markers", 5),
        ("hip_trace", "regions", 17),
        ("hsa_api_trace", "regions", 10),
        ("rccl_trace", "regions", 21),
        ("rocpd-to-csv", "regions", 13),
    ] {
        let found =
            query(&path.join(format!("{file}.csv")), &format!("SELECT count(*) AS n FROM {view}"));
        assert_eq!(found[0]["n"], rows, "{file}");
    }
    assert_eq!(sum(&report([path.join("memory_copy_trace.csv")])["copies"], "total_ns"), 329162);
}

#[test]
fn rocprof_v1_gives_its_own_statistics_from_either_file() {
    let Some(path) = corpus("v1-hip-trace") else { return };
    for input in [path.join("results.db"), path.join("results.json"), path.clone()] {
        let report = report([&input]);
        assert_kernels(&report, (1, 1, 5280, "elementwise_kernel", 1, 5280));
        assert_eq!(
            (sum(&report["copies"], "calls"), sum(&report["copies"], "total_ns")),
            (6, 671961 + 14720)
        );
        let mut theirs = csv::Reader::from_path(path.join("results.hip_stats.csv")).unwrap();
        let theirs =
            theirs.records().map(|row| row.unwrap().iter().take(3).collect::<Vec<_>>().join(" "));
        let ours = report["api_calls"].as_array().unwrap().iter();
        let ours = ours.map(|call| {
            format!("{} {} {}", call["name"].as_str().unwrap(), call["calls"], call["total_ns"])
        });
        assert_eq!(ours.collect::<Vec<_>>(), theirs.collect::<Vec<_>>());
        assert_eq!(report["warnings"], json!([]));
    }
}
