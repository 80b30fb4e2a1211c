//! NVIDIA's reports are in formats of their own, which only its tools can export.

use std::ffi::OsStr;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

/// The rest of a sentence about the report: why it could not be exported, and how to do that.
type Refusal = String;

fn run(command: &mut Command, product: &str, by_hand: &str) -> Result<(), Refusal> {
    let tool = command.get_program().display().to_string();
    let trouble = match command.stdin(Stdio::null()).stderr(Stdio::piped()).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => {
            let said = String::from_utf8_lossy(&output.stderr);
            format!("{tool} failed ({})", said.trim().lines().last().unwrap_or("without a message"))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => format!("{tool} is not in PATH"),
        Err(error) => format!("{tool} did not start ({error})"),
    };
    Err(format!("is a report of {product}, and {trouble}; export it with: {by_hand}"))
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}

/// A path that no tool takes for a flag.
fn plain(path: &Path) -> std::path::PathBuf {
    Path::new(".").join(path)
}

pub fn nsight_systems(report: &Path, database: &Path) -> Result<(), Refusal> {
    let mut command = Command::new("nsys");
    command.args(["export", "--type", "sqlite", "--output"]).args([database, &plain(report)]);
    run(&mut command, "Nsight Systems", &format!("nsys export --type sqlite {}", quoted(report)))
}

pub fn nsight_compute(report: &Path, table: File) -> Result<(), Refusal> {
    const FLAGS: [&str; 5] = ["--csv", "--page", "raw", "--print-units", "base"];
    let mut command = Command::new("ncu");
    command.args([OsStr::new("--import"), plain(report).as_os_str()]).args(FLAGS);
    let [report, saved] = [report, &report.with_extension("csv")].map(quoted);
    let by_hand = format!("ncu --import {report} {} > {saved}", FLAGS.join(" "));
    run(command.env("LC_ALL", "C").stdout(table), "Nsight Compute", &by_hand)
}
