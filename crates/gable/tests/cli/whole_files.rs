//! A file of results appears whole or not at all.

use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, symlink};
use std::process::Command;

use crate::usage::Desk;
use crate::{gable, stderr_of, stdout_of};

#[test]
fn a_page_that_fails_leaves_nothing_in_the_way_of_the_next_try() {
    let desk = Desk::new();
    for verb in ["analyze h100", "report run", "compare h100 h100"] {
        let line = format!("{verb} --html pages/page.html");
        // Files may have 1 kB, as if the disk filled up.
        let mut limited = Command::new("sh");
        limited.args(["-c", &format!("trap '' XFSZ; ulimit -f 2; exec \"$0\" {line}")]);
        let told = stderr_of(limited.arg(gable().get_program()).current_dir(desk.0.path()), 1);
        assert!(told.contains("cannot write pages/page.html"), "{told}");
        let pages = desk.0.path().join("pages");
        assert_eq!(fs::read_dir(&pages).unwrap().count(), 0, "{verb}");
        desk.stdout(&line);
        assert!(fs::read_to_string(pages.join("page.html")).unwrap().contains("</html>"));
        fs::remove_dir_all(pages).unwrap();
    }
}

#[test]
fn a_page_goes_through_standard_output_a_pipe_or_a_link() {
    let desk = Desk::new();
    let at = |name| desk.0.path().join(name);
    assert!(desk.stdout("report run --html /dev/stdout --overwrite").contains("</html>"));
    let mut redirected = desk.gable("compare h100 h100 -f html -o /dev/stdout --overwrite");
    stdout_of(redirected.stdout(File::create(at("redirected")).unwrap()));
    assert!(fs::read_to_string(at("redirected")).unwrap().contains("</html>"));

    stdout_of(Command::new("mkfifo").arg(at("pipe")));
    let pipe = at("pipe");
    let reader = std::thread::spawn(move || fs::read_to_string(pipe).unwrap());
    desk.stdout("report run --html pipe --overwrite");
    assert!(at("pipe").metadata().unwrap().file_type().is_fifo());
    assert!(reader.join().unwrap().contains("</html>"));

    fs::write(at("old"), "").unwrap();
    symlink("old", at("link")).unwrap();
    assert!(desk.stderr("report run --html link", 1).contains("--overwrite"));
    desk.stdout("report run --html link --overwrite");
    assert!(at("link").is_symlink() && fs::read_to_string(at("old")).unwrap().contains("</html>"));
}
