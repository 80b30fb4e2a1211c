//! No file of a crate imports, directly or through others, a file that imports it.
//!
//! A file imports the one that defines an item which it names by a path. Re-exports are followed,
//! and tests are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

type Names = Vec<String>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// What its `use` declarations bind, by name.
    bindings: BTreeMap<String, Names>,
    /// The modules of which it takes or offers every item.
    globs: Vec<Names>,
    /// The paths that it names, other than to offer them.
    paths: Vec<Names>,
    words: BTreeSet<String>,
    defined: BTreeSet<String>,
}

/// The modules of one crate, by their path from its root.
#[derive(Default)]
struct Crate(BTreeMap<Names, Module>);

impl Crate {
    fn read(root: &Path) -> Self {
        let mut modules = Self::default();
        modules.add(Vec::new(), root.into(), root.parent().unwrap());
        modules
    }

    fn add(&mut self, name: Names, file: PathBuf, directory: &Path) {
        let tokens: TokenStream = fs::read_to_string(&file).unwrap().parse().unwrap();
        let mut module = Module { file, ..Module::default() };
        let mut children = Vec::new();
        module.scan(tokens, &mut children);
        for child in children {
            let inner = directory.join(&child);
            let file = [inner.with_extension("rs"), inner.join("mod.rs")]
                .into_iter()
                .find(|it| it.exists());
            file.into_iter().for_each(|file| {
                self.add([&name[..], std::slice::from_ref(&child)].concat(), file, &inner)
            });
        }
        self.0.insert(name, module);
    }

    /// The module that defines what `path` means in `from`, and whether it is that module itself.
    fn resolve(&self, from: &Names, path: &[String], depth: usize) -> Option<(Names, bool)> {
        let Some((first, rest)) = path.split_first() else { return Some((from.clone(), true)) };
        let child = [&from[..], std::slice::from_ref(first)].concat();
        let module = self.0.get(from).filter(|_| depth < 16)?;
        match first.as_str() {
            "crate" => self.resolve(&Vec::new(), rest, depth),
            "super" => self.resolve(&from.split_last()?.1.to_vec(), rest, depth),
            "self" => self.resolve(from, rest, depth),
            _ if self.0.contains_key(&child)
                && !(rest.is_empty() && module.defined.contains(first)) =>
            {
                self.resolve(&child, rest, depth)
            }
            _ if module.defined.contains(first) => Some((from.clone(), false)),
            _ => match module.bindings.get(first) {
                Some(bound) => self.resolve(from, &[&bound[..], rest].concat(), depth + 1),
                None => module
                    .globs
                    .iter()
                    .find_map(|glob| self.resolve(from, &[&glob[..], path].concat(), depth + 4)),
            },
        }
    }

    fn imports(&self, name: &Names) -> BTreeSet<Names> {
        let module = &self.0[name];
        let words = module.words.iter().map(|word| vec![word.clone()]);
        let bound = words.filter(|word| module.bindings.contains_key(&word[0]));
        let found = module
            .paths
            .iter()
            .cloned()
            .chain(bound)
            .filter_map(|path| self.resolve(name, &path, 0));
        found
            .filter(|(other, is_module)| other != name && !is_module)
            .map(|(other, _)| other)
            .collect()
    }

    /// Each set of files that all reach each other.
    fn circles(&self) -> BTreeSet<BTreeSet<PathBuf>> {
        let imports = BTreeMap::from_iter(self.0.keys().map(|name| (name, self.imports(name))));
        let reach = |start: &Names| {
            let mut reached = BTreeSet::new();
            let mut open = Vec::from_iter(&imports[start]);
            while let Some(next) = open.pop() {
                if reached.insert(next) {
                    open.extend(&imports[next]);
                }
            }
            reached
        };
        let reached = BTreeMap::from_iter(self.0.keys().map(|name| (name, reach(name))));
        let circle = |name: &Names| {
            let mutual = reached[name].iter().filter(|other| reached[**other].contains(name));
            BTreeSet::from_iter(mutual.map(|other| self.0[*other].file.clone()))
        };
        self.0.keys().map(circle).filter(|files| !files.is_empty()).collect()
    }
}

impl Module {
    fn scan(&mut self, tokens: TokenStream, children: &mut Vec<String>) {
        let mut tokens = tokens.into_iter().peekable();
        let mut path = Names::new();
        let mut previous = String::new();
        let mut colons = 0;
        while let Some(token) = tokens.next() {
            let text =
                if let TokenTree::Group(_) = token { String::new() } else { token.to_string() };
            match token {
                TokenTree::Group(group)
                    if previous == "#" && group.stream().to_string() == "cfg (test)" =>
                {
                    let is_end = |token: &TokenTree| match token {
                        TokenTree::Group(body) => body.delimiter() == Delimiter::Brace,
                        other => other.to_string() == ";",
                    };
                    tokens.find(is_end);
                }
                TokenTree::Group(group) => self.scan(group.stream(), children),
                TokenTree::Ident(_)
                    if text == "use" && tokens.peek().is_some_and(|it| it.to_string() != "<") =>
                {
                    self.bind(
                        Names::new(),
                        tokens.by_ref().take_while(|it| it.to_string() != ";").collect(),
                    );
                }
                TokenTree::Ident(_) if previous == "mod" => children.push(text.clone()),
                TokenTree::Ident(_) => {
                    if ["struct", "enum", "fn", "trait", "type", "const", "static"]
                        .contains(&&*previous)
                    {
                        self.defined.insert(text.clone());
                    }
                    if colons != 2 {
                        self.paths
                            .extend(Some(std::mem::take(&mut path)).filter(|it| it.len() > 1));
                        self.words.extend((previous != ".").then(|| text.clone()));
                    }
                    path.push(text.clone());
                }
                _ => {}
            }
            colons = if text == ":" { colons + 1 } else { 0 };
            previous = text;
        }
        self.paths.extend(Some(path).filter(|it| it.len() > 1));
    }

    /// Takes the tree of a `use` declaration, which follows `prefix`.
    fn bind(&mut self, prefix: Names, tree: Vec<TokenTree>) {
        for item in tree.split(|token| token.to_string() == ",").filter(|item| !item.is_empty()) {
            let words = Vec::from_iter(
                item.iter().filter(|it| matches!(it, TokenTree::Ident(_))).map(ToString::to_string),
            );
            let named =
                words.iter().take_while(|word| *word != "as").filter(|word| *word != "self");
            let path = Vec::from_iter(prefix.iter().chain(named).cloned());
            match item.last().unwrap() {
                TokenTree::Group(inner) => self.bind(path, inner.stream().into_iter().collect()),
                TokenTree::Punct(_) => self.globs.push(path),
                last => {
                    let name = Some(last.to_string()).filter(|it| it != "self");
                    self.bindings
                        .insert(name.unwrap_or_else(|| path.last().unwrap().clone()), path);
                }
            }
        }
    }
}

fn circles_below(crates: &Path) -> BTreeSet<Vec<String>> {
    let packages = crates.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let roots = packages.flat_map(|package| {
        ["src/lib.rs", "src/main.rs", "src/bin/gable/main.rs"].map(|it| package.join(it))
    });
    let circles = roots.filter(|root| root.exists()).flat_map(|root| Crate::read(&root).circles());
    let relative = |file: PathBuf| file.strip_prefix(crates).unwrap().display().to_string();
    circles.map(|files| files.into_iter().map(relative).collect()).collect()
}

#[test]
fn no_files_import_each_other() {
    let found = circles_below(&gable_testkit::project_root().join("crates"));
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_found_through_a_re_export() {
    let crates = tempfile::tempdir().unwrap();
    let source = crates.path().join("sample/src");
    fs::create_dir_all(&source).unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod b; mod c; pub use a::A; pub use c::C;"),
        ("a.rs", "use crate::b::{self}; pub struct A(b::B);"),
        ("b.rs", "pub struct B(Box<super::A>, crate::C);"),
        ("c.rs", "pub struct C; #[cfg(test)] mod tests { type T = crate::A; }"),
    ] {
        fs::write(source.join(file), text).unwrap();
    }
    assert_eq!(
        Vec::from_iter(circles_below(crates.path())),
        [["sample/src/a.rs", "sample/src/b.rs"]]
    );
}
