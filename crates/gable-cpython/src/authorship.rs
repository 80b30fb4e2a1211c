//! Whose code a source file is.

use crate::compiled::is_of_inductor;

/// The directories that installed packages are in.
const PACKAGE_DIRECTORIES: [&str; 2] = ["/site-packages/", "/dist-packages/"];
/// Packages that only pass on what the user's code asks for.
const FRAMEWORKS: [&str; 5] = ["torch/", "triton/", "jax/", "jaxlib/", "tqdm/"];

/// Whose code a file is. Of the frames of a stack, the innermost of the greatest is the one to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Authorship {
    /// Python's own, a framework's, or code that one of them generated.
    Framework,
    /// Text that was run: by `python -c`, or by a framework that wrote it, as `dataclass` and Inductor do.
    Unsaved,
    /// That of another installed package.
    Package,
    /// The user's.
    User,
}

impl Authorship {
    /// That of a file, by its path.
    pub fn of(file: &str) -> Self {
        let in_package = PACKAGE_DIRECTORIES.iter().find_map(|it| Some(file.rsplit_once(it)?.1));
        let is_generated =
            file.starts_with('<') && file != "<stdin>" && !file.starts_with("<ipython")
                || is_of_inductor(file);
        match in_package {
            Some(path) if FRAMEWORKS.iter().any(|it| path.starts_with(it)) => Self::Framework,
            Some(_) => Self::Package,
            None if file == "<string>" => Self::Unsaved,
            None if is_generated
                || file.contains("/lib/python3")
                || file.contains("/lib64/python3") =>
            {
                Self::Framework
            }
            None => Self::User,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Authorship::{self, *};

    #[test]
    fn files_are_told_apart_by_their_directories() {
        for (file, authorship) in [
            ("/work/torch/train.py", User),
            ("<ipython-input-3-1a2b>", User),
            ("<string>", Unsaved),
            ("/env/lib/python3.12/site-packages/transformers/trainer.py", Package),
            ("/usr/lib/python3/dist-packages/torch/nn/functional.py", Framework),
            ("/usr/lib/python3.11/contextlib.py", Framework),
            ("<frozen importlib._bootstrap>", Framework),
            ("/cache/k7/ck7oqqgkokofdttju2ee4tgwc7wzgu3xoogdxozv2lwuimxa6c7q.py", Framework),
            ("/work/ac/cache.py", User),
        ] {
            assert_eq!(Authorship::of(file), authorship, "{file}");
        }
    }
}
