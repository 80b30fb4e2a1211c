//! The binary by itself, as a cluster's users meet it.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use gable_testkit::program;
use serde_json::Value;
use tempfile::TempDir;

use crate::{gable, stderr_of, stdout_of};

const NOBODY: u32 = 65534;
const LATIN_1: &[u8] = b"r\xe9sultats";

/// Calls `halve` 50 times, in the locale of its environment.
const SOURCE: &str = "#include <locale.h>
    volatile double value;
    __attribute__((noinline)) void halve(void) {
        for (int round = 0; round < 400000; round++) value = value / 2 + 1;
    }
    int main(void) {
        setlocale(LC_ALL, \"\");
        for (int call = 0; call < 50; call++) halve();
    }";

/// A copy of gable outside the checkout, and a directory to work in whose name is not UTF-8.
struct Account {
    root: TempDir,
    work: PathBuf,
}

impl Account {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let work = root.path().join(OsStr::from_bytes(LATIN_1));
        for (directory, mode) in
            [(root.path(), 0o755), (&work, 0o777), (&root.path().join("read-only"), 0o555)]
        {
            fs::create_dir_all(directory).unwrap();
            fs::set_permissions(directory, Permissions::from_mode(mode)).unwrap();
        }
        // In another process, so that no child of this one holds it open for writing.
        stdout_of(Command::new("cp").arg(env!("CARGO_BIN_EXE_gable")).arg(root.path()));
        fs::write(work.join("app.c"), SOURCE).unwrap();
        stdout_of(Command::new("cc").args(["-O1", "-g", "app.c", "-o", "app"]).current_dir(&work));
        Self { root, work }
    }

    /// Not as root, and with no variable but a locale that is not installed and one in Latin-1.
    fn gable(&self, home: Option<&str>, line: &str) -> Command {
        let mut command = Command::new(self.root.path().join("gable"));
        command.args(line.split(' ')).current_dir(&self.work).env_clear();
        command.env("LC_ALL", "tr_TR.ISO-8859-9").env("PROJECT", OsStr::from_bytes(LATIN_1));
        command.envs(home.map(|home| ("HOME", self.root.path().join(home))));
        if self.work.metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// The entry for `halve` in one list of a command's JSON.
    fn halve(&self, home: Option<&str>, line: &str, list: &str) -> Value {
        let json: Value = serde_json::from_str(&stdout_of(&mut self.gable(home, line))).unwrap();
        let found = json[list].as_array().unwrap().iter().find(|entry| entry["name"] == "halve");
        found.unwrap_or_else(|| panic!("{line}: {json}")).clone()
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_ordinary_user_needs_no_home_and_no_locale() {
    let account = Account::new();
    let record = |home, line| {
        stdout_of(account.gable(home, line).arg(OsStr::from_bytes(LATIN_1)));
    };
    let home = Some("absent/home");
    record(home, "profile --device cpu --no-roof -b flops -p counts -- ./app");
    let kernel = account.halve(home, "analyze --format json counts", "kernels");
    assert_eq!([&kernel["calls"], &kernel["flops"]], [50, 50 * 400_000 * 2]);

    let home = Some("read-only");
    record(home, "instrument -R halve -d calls -- ./app");
    assert_eq!(account.halve(home, "report -f json calls", "regions")["calls"], 50);

    record(None, "sample -d stacks -- ./app");
    let hot = account.halve(None, "report -f json stacks", "hot_functions");
    assert!(hot["self_samples"].as_u64() > Some(0));
}

/// The commands that `gable --help` lists.
fn verbs() -> Vec<String> {
    let help = stdout_of(gable().arg("--help"));
    let list = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(String::from).collect()
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let Some(bash) = program("bash") else { return };
    let complete = |words: &str| {
        let script = format!(
            "source <(\"$0\" completions bash); COMP_WORDS=(gable {words})
             COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _gable gable \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        stdout_of(Command::new(&bash).args(["-c", &script, env!("CARGO_BIN_EXE_gable")]))
    };
    assert_eq!(complete("prof"), "profile\n");
    assert_eq!(complete("compare --fail-ab"), "--fail-above\n");
    assert_eq!(complete("convert -f parq"), "parquet\n");
    for shell in ["zsh", "fish"] {
        assert!(stdout_of(gable().args(["completions", shell])).contains("fail-above"));
    }
}

#[test]
fn every_command_has_a_man_page_and_a_page_of_the_manual() {
    let directory = tempfile::tempdir().unwrap();
    let man = || {
        let mut command = gable();
        command.arg("man").arg(directory.path());
        command
    };
    stdout_of(&mut man());
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_else(|_| panic!("no {path:?}"));
    assert!(verbs().len() > 10);
    for verb in verbs() {
        let page = read(&directory.path().join(format!("man1/gable-{verb}.1")));
        assert!(page.contains(&format!(".TH gable-{verb} 1")), "{page}");
        let name = match &*verb {
            "man" | "completions" | "doctor" => "install",
            "sample" | "instrument" => "trace",
            "convert" | "query" => "scripting",
            "shims" => "rocm-tools",
            verb => verb,
        };
        let manual = read(&gable_testkit::project_root().join(format!("docs/{name}.md")));
        assert!(manual.contains(&format!("gable {verb}")), "{verb}");
    }
    assert!(read(&directory.path().join("man1/gable-compare.1")).contains(r"\-\-fail\-above"));
    assert!(stderr_of(&mut man(), 1).contains("--overwrite"));
    stdout_of(man().arg("--overwrite"));
}
