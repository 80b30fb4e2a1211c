//! The code that `torch.compile` makes.

/// Whether `torch.compile` has generated a file. Its cache may be anywhere, but names each file after
/// a hash, in a directory named after a part of that.
pub fn is_of_inductor(file: &str) -> bool {
    let mut names = file.rsplit('/');
    let hash = names.next().and_then(|name| name.strip_prefix('c')?.strip_suffix(".py"));
    let directory = names.next().filter(|name| name.len() == 2);
    hash.zip(directory)
        .is_some_and(|(hash, directory)| hash.len() == 51 && hash.starts_with(directory))
}

/// Whether an operator of this name runs such code.
pub fn is_compiled_region(name: &[u8]) -> bool {
    name.starts_with(b"Torch-Compiled Region") || name.starts_with(b"CompiledFunction")
}
