//! `profile --plan`: the passes that a profile would take.

use std::io::{self, Write};

use gable::profile::Plan;
use serde_json::json;

use super::flags::Format;
use crate::output;

pub fn print(arch: &str, plan: &Plan, format: Format) -> io::Result<()> {
    output::to_stdout(|out| match format {
        Format::Text => write_text(out, arch, plan),
        Format::Json => {
            let listed = |passes: &[Vec<String>]| -> Vec<_> {
                passes.iter().map(|counters| json!({ "counters": counters })).collect()
            };
            let document = json!({
                "arch": arch,
                "passes": listed(&plan.passes),
                "matrix_passes": listed(&plan.matrix_passes),
                "unavailable": plan.unavailable,
            });
            writeln!(out, "{document:#}")
        }
    })
}

fn write_text(out: &mut dyn Write, arch: &str, plan: &Plan) -> io::Result<()> {
    let counters = plan.passes.concat().len();
    let passes = plan.passes.len();
    let s = if counters == 1 { "" } else { "s" };
    let es = if passes == 1 { "" } else { "es" };
    writeln!(
        out,
        "{arch}: {counters} counter{s} in {passes} pass{es}; --rerun takes a run for each, and one for times"
    )?;
    for (index, counters) in plan.passes.iter().chain(&plan.matrix_passes).enumerate() {
        let condition = if index < passes { "" } else { ", if a kernel uses the matrix units" };
        writeln!(out, "\npass {}{condition}", index + 1)?;
        write_names(out, counters)?;
    }
    if !plan.unavailable.is_empty() {
        writeln!(out, "\nnot on this chip")?;
        write_names(out, &plan.unavailable)?;
    }
    Ok(())
}

fn write_names(out: &mut dyn Write, names: &[String]) -> io::Result<()> {
    let layout = textwrap::Options::new(output::width()).break_words(false);
    let layout = layout.initial_indent("  ").subsequent_indent("  ");
    writeln!(out, "{}", textwrap::fill(&names.join(" "), layout))
}
