//! What each verb's help adds to its flags: examples, and which few flags `-h` shows.

use clap::Command;

/// The end of `gable --help`.
pub const WHERE_TO_START: &str = "\
Where to start:
  gable profile -- ./app   What limits each kernel. It saves counters and a timeline
  gable sample -- ./app    Where the time goes. It saves a timeline
  gable report DIR         Read either. So do analyze, compare, convert and query
  gable COMMAND -h         Its main flags, with examples; --help has all of them";

struct Guide {
    verb: &'static str,
    /// The long names of the flags that `-h` shows; all flags, if it is empty.
    main_flags: &'static str,
    /// Each command, after `gable`, with what it does.
    examples: &'static [(&'static str, &'static str)],
}

const GUIDES: &[Guide] = &[
    Guide {
        verb: "profile",
        main_flags: "output-directory overwrite html kernel dispatch range top device block rerun",
        examples: &[
            ("profile -- ./app --size 4096", "Verdicts, and a recording in workloads/app"),
            (
                "profile --output-directory out --top 3 -- ./app",
                "Count the three costliest kernels",
            ),
            ("profile --rerun -- ./app", "Exact counters, in several runs"),
            ("profile --device cpu -- ./app", "The CPU's side of a GPU program"),
        ],
    },
    Guide {
        verb: "analyze",
        main_flags: "kernel dispatch block all per-kernel explain list-metrics format html output overwrite",
        examples: &[
            ("analyze workloads/app", "The verdicts"),
            ("analyze workloads/app -k gemm -b sol", "One panel, for kernels named gemm"),
            ("analyze workloads/app --html app.html", "A page with the roofline and every table"),
        ],
    },
    Guide {
        verb: "compare",
        main_flags: "fail-above kernel block all format html output overwrite",
        examples: &[
            ("compare before after", "What changed, and whether it is noise"),
            ("compare before after --fail-above 5", "Exit with 3 if a kernel is over 5% slower"),
        ],
    },
    Guide {
        verb: "trace",
        main_flags: "output-directory output-format html overwrite raw quiet selected-regions \
                     kernel-trace marker-trace mpi-trace sample summary pid duration paused",
        examples: &[
            ("trace -- ./app --size 4096", "Everything, into traces/app"),
            ("trace --output-directory out -f pftrace -- ./app", "A file for ui.perfetto.dev"),
            ("trace --kernel-trace -S -- ./app", "Kernels alone, with a table of their times"),
        ],
    },
    Guide {
        verb: "sample",
        main_flags: "output-directory output-format html overwrite quiet freq clock sample-delay \
                     sample-duration pid duration",
        examples: &[
            ("sample -d run -- ./app --size 4096", "Sample running threads at 1 kHz"),
            ("sample -d run --clock wall -- ./app", "Waiting threads too"),
            ("sample -d run --pid 4242 --duration 10s", "A process that is running"),
            ("report run --html run.html", "Hot functions, and a flame graph"),
        ],
    },
    Guide {
        verb: "instrument",
        main_flags: "output-directory output overwrite instrument-loops function-include \
                     function-exclude function-restrict min-instructions totals",
        examples: &[
            ("instrument -d run -- ./app --size 30", "Patch it as it starts, and record its calls"),
            ("instrument -l -o app.inst -- ./app", "Write a copy that also times loops"),
            ("report run", "Calls and times, by call path"),
        ],
    },
    Guide {
        verb: "report",
        main_flags: "format top html overwrite start end",
        examples: &[
            ("report traces/app", "The summary"),
            ("report traces/app --html app.html", "With a timeline and a flame graph"),
            ("report traces/app --start 2s", "Without its first two seconds"),
        ],
    },
    Guide {
        verb: "convert",
        main_flags: "format output-directory output-file overwrite start end",
        examples: &[
            ("convert traces/app -f pftrace", "For ui.perfetto.dev"),
            ("convert traces/app -f csv json -d out", "For scripts"),
            ("convert traces/app -f parquet -d tables", "For DuckDB and Spark"),
        ],
    },
    Guide {
        verb: "query",
        main_flags: "format script start end",
        examples: &[
            ("query traces/app 'SELECT * FROM top_kernels'", "Each kernel's total"),
            ("query traces/app 'PRAGMA table_info(kernels)'", "The columns of a view"),
        ],
    },
    Guide {
        verb: "doctor",
        main_flags: "",
        examples: &[
            ("doctor", "What is here, and the fix for what is not"),
            ("doctor --self-test", "Check a GPU's counters against a known kernel"),
        ],
    },
    Guide {
        verb: "shims",
        main_flags: "",
        examples: &[("shims ~/gable", "Then put ~/gable/bin first in your PATH")],
    },
];

/// Gives a verb its examples, and hides its rarer flags from `-h`.
pub fn guided(verb: Command) -> Command {
    let Some(guide) = GUIDES.iter().find(|guide| guide.verb == verb.get_name()) else {
        return verb;
    };
    let width = guide.examples.iter().map(|(command, _)| command.len()).max().unwrap_or(0);
    let line = |(command, effect): &(&str, &str)| format!("\n  gable {command:width$}  {effect}");
    let examples = format!("Examples:{}", String::from_iter(guide.examples.iter().map(line)));
    if guide.main_flags.is_empty() {
        return verb.after_help(examples);
    }
    let main_flags: Vec<_> = guide.main_flags.split_whitespace().collect();
    let verb = verb.mut_args(|flag| {
        let is_rare = flag.get_long().is_some_and(|name| !main_flags.contains(&name));
        flag.hide_short_help(is_rare)
    });
    debug_assert!(
        main_flags.iter().all(|name| verb.get_arguments().any(|it| it.get_long() == Some(name))),
        "{} lacks one of {main_flags:?}",
        guide.verb
    );
    verb.after_help(format!("{examples}\n\nThese are the main flags; --help has all of them."))
        .after_long_help(format!("{examples}\n\n-h shows only the main flags."))
}
