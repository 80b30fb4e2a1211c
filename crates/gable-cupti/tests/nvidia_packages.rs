//! Our declarations against NVIDIA's own headers and libraries, none of which needs a GPU.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use gable_cupti::callback::LAUNCH_FUNCTIONS;
use gable_cupti::metrics::Schedule;
use gable_cupti::{Cupti, FILE_NAMES, layout};
use gable_testkit::{nvidia_packages, program};

/// The directories `nvidia/*/<child>` of one installation.
fn directories(installation: &Path, child: &str) -> Vec<PathBuf> {
    let packages = std::fs::read_dir(installation.join("nvidia")).unwrap();
    packages
        .map(|package| package.unwrap().path().join(child))
        .filter(|path| path.is_dir())
        .collect()
}

fn find(installation: &Path, child: &str, names: &[&str]) -> PathBuf {
    let directories = directories(installation, child);
    let mut files =
        directories.iter().flat_map(|parent| names.iter().map(|name| parent.join(name)));
    files.find(|file| file.exists()).unwrap()
}

/// C++ that compiles only if the headers agree with every declaration.
fn assertions(activity_header: &str) -> String {
    let mut source = "#include <cstddef>\n#include <cupti.h>\n#include <cupti_target.h>\n\
        #include <cupti_profiler_host.h>\n#include <cupti_range_profiler.h>\n\
        #include <cupti_pmsampling.h>\n#include <cupti_pcsampling.h>\n\
        #include <cupti_sass_metrics.h>\n"
        .to_owned();
    for structure in layout::PARAMETERS.iter().chain(layout::RECORDS) {
        // Older versions of a record move to another header, so this is the one that is delivered.
        let mut versions = (1..100).rev().map(|n| structure.name.replace('#', &n.to_string()));
        let current = versions.find(|name| activity_header.contains(&format!("}} {name};")));
        let name = current.as_deref().unwrap_or(structure.name);
        for layout::Field { name: field, offset, size } in structure.fields {
            writeln!(source, "static_assert(offsetof({name}, {field}) == {offset});").unwrap();
            writeln!(source, "static_assert(sizeof({name}::{field}) == {size});").unwrap();
        }
    }
    for (name, value) in layout::CONSTANTS {
        writeln!(source, "static_assert({name} == {value});").unwrap();
    }
    source
}

#[test]
fn layouts_and_constants_match_the_headers() {
    let (Some(installations), Some(compiler)) = (nvidia_packages(), program("c++")) else { return };
    let check = |installation: &Path| {
        let scratch = tempfile::tempdir().unwrap();
        let file = scratch.path().join("layouts.cpp");
        let header = find(installation, "include", &["cupti_activity.h"]);
        std::fs::write(&file, assertions(&std::fs::read_to_string(header).unwrap())).unwrap();
        let mut command = Command::new(&compiler);
        command.args(["-std=c++17", "-fsyntax-only"]).arg(&file);
        for include in directories(installation, "include") {
            command.arg("-isystem").arg(include);
        }
        let output = command.output().unwrap();
        assert!(
            output.status.success(),
            "{command:?}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
    };
    std::thread::scope(|scope| installations.iter().for_each(|it| _ = scope.spawn(|| check(it))));
}

#[test]
fn the_real_library_schedules_counters_and_names_callbacks() {
    let Some(installations) = nvidia_packages() else { return };
    // One version's helper libraries keep their names for the life of the process.
    let cupti = Cupti::open(&find(&installations[0], "lib", &FILE_NAMES)).unwrap();
    let passes = |counters: &[&str]| {
        Schedule::new(&cupti, c"GH100", counters).unwrap().map(|plan| plan.passes().unwrap())
    };
    let instrumented = "sm__sass_thread_inst_executed_op_ffma_pred_on.sum";
    assert_eq!(passes(&["dram__bytes_read.sum", "dram__bytes_write.sum"]), Some(1));
    assert_eq!(passes(&["dram__bytes_read.sum", instrumented]), Some(2));
    assert_eq!(passes(&["no__such_counter.sum"]), None);

    let names = (1..).map_while(|id| cupti.callback_name(layout::CUPTI_CB_DOMAIN_DRIVER_API, id));
    let names: Vec<_> = names.map(|name| name.to_str().unwrap()).collect();
    assert!(LAUNCH_FUNCTIONS.iter().all(|function| names.contains(function)), "{names:?}");
}
