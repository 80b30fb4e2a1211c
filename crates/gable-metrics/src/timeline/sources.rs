//! Lines of Python, apart from the process that names them.

use std::sync::Arc;

use foldhash::HashMap;
use gable_cpython::Authorship;
use gable_model::timeline::{ContextId, Process, SourceLine, StringId};

/// A line of a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Source {
    /// The path of its file.
    pub file: Arc<str>,
    /// Its number.
    pub line: u32,
    /// The function that it is in.
    pub function: Arc<str>,
}

/// One copy of each of a process's strings that is asked for.
pub(super) struct Texts<'a> {
    process: &'a Process,
    copies: HashMap<StringId, Arc<str>>,
}

impl<'a> Texts<'a> {
    pub fn of(process: &'a Process) -> Self {
        Self { process, copies: HashMap::default() }
    }

    pub fn text(&mut self, id: StringId) -> Arc<str> {
        Arc::clone(self.copies.entry(id).or_insert_with(|| self.process.strings[id].into()))
    }

    pub fn source(&mut self, SourceLine { file, line, function }: SourceLine) -> Source {
        Source { file: self.text(file), line, function: self.text(function) }
    }
}

/// What a stack of Python is doing for its framework. Each is a file's ending and a function there.
const COMPILERS: [(&str, &str); 4] = [
    ("/torch/_dynamo/convert_frame.py", "_compile"),
    ("/torch/_inductor/compile_fx.py", "compile_fx_inner"),
    ("/triton/compiler/compiler.py", "compile"),
    ("/jax/_src/compiler.py", "compile_or_get_cached"),
];
const FETCH: (&str, &str) = ("/torch/utils/data/_utils/fetch.py", "fetch");

/// What the Python frames of a sampled stack say.
#[derive(Clone, Copy, Default)]
pub(super) struct Doing {
    /// The innermost line of those that are most the user's.
    line: Option<(Authorship, SourceLine)>,
    pub is_compiling: bool,
    /// Whether it is making a batch for a data loader. Its line is then one inside that.
    pub is_fetching: bool,
}

impl Doing {
    pub fn line(self) -> Option<SourceLine> {
        self.line.map(|(_, line)| line)
    }
}

/// That of each stack of a process.
pub(super) struct Doings(Vec<Doing>);

impl Doings {
    pub fn of(Process { contexts, strings, .. }: &Process) -> Self {
        let mut authorships = HashMap::default();
        let mut all = Vec::<Doing>::new();
        for stack in contexts.ids() {
            let mut doing = contexts.caller(stack).map(|it| all[it.index()]).unwrap_or_default();
            let frame = contexts.frame(stack);
            if let Some((file, line)) = frame.file.zip(frame.line).filter(|_| frame.is_python()) {
                let function = frame.function;
                let is = |(ending, name): (&str, &str)| {
                    &strings[function] == name && strings[file].ends_with(ending)
                };
                let authorship =
                    *authorships.entry(file).or_insert_with(|| Authorship::of(&strings[file]));
                if is(FETCH) || doing.line.is_none_or(|(outer, _)| authorship >= outer) {
                    doing.line = Some((authorship, SourceLine { file, line, function }));
                }
                doing.is_compiling |= COMPILERS.into_iter().any(is);
                doing.is_fetching |= is(FETCH);
            }
            all.push(doing);
        }
        Self(all)
    }

    pub fn has_python(&self) -> bool {
        self.0.iter().any(|doing| doing.line.is_some())
    }

    pub fn at(&self, stack: ContextId) -> Doing {
        self.0[stack.index()]
    }
}
