//! Why a file or a function is left as it is.

/// Why a file cannot be changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs)]
pub enum Refusal {
    #[error("it is not for x86-64")]
    OtherProcessor,
    #[error("it is neither a program nor a shared library; link it first")]
    NotLinked,
    #[error("it is already instrumented; start from the original")]
    AlreadyInstrumented,
    #[error("it is linked statically, so nothing can be loaded into it; link it without -static")]
    Static,
    #[error("it is damaged or cut short: {0}")]
    Damaged(&'static str),
    #[error("it has no section that holds code; use the file as the linker wrote it")]
    NoCode,
    #[error("the loader changes its code (text relocations); compile it with -fPIC")]
    TextRelocations,
    #[error("it has {0}, which depend on where its code is; use `gable sample`")]
    AddressBound(&'static str),
    #[error("it spans more than the 2 GiB that a jump can reach; use `gable sample`")]
    TooLarge,
}

/// Why a function cannot be moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
#[expect(missing_docs)]
pub enum Skip {
    #[error("it holds bytes that are not instructions")]
    Undecodable,
    #[error("a jump leads into the middle of one of its instructions")]
    SplitInstruction,
    #[error("it depends on its own address")]
    ReadsOwnAddress,
    #[error("it calls a wrapper of the loader, which looks at its caller's address")]
    CallsLoader,
    #[error("it is not entered by a call")]
    NotCalled,
    #[error("it makes calls and has no unwind table")]
    NoUnwindTable,
    #[error("its unwind table is of an unknown form")]
    UnwindTable,
    #[error("its exception table is of an unknown form")]
    ExceptionTable,
    #[error("no jump fits at its start; see --traps")]
    NoRoom,
}
