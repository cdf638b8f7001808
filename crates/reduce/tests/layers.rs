//! In each library crate, imports point down the layers and form no circle between files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each crate's modules, from the top layer down. Those in one string share a layer.
const LAYERS: [(&str, &[&str]); 4] = [
    ("kernels", &["prelude", "interop", "api", "exec", "host backend"]),
    (
        "reduce",
        &[
            "engine",
            "plan/planner",
            "plan/algorithms",
            "plan/pass",
            "plan/policy",
            "plan/model",
            "routines",
            "readers writers",
            "memory",
            "index",
            "config",
        ],
    ),
    ("ops", &["builtin", "adapt", "math", "contract", "error", "dtype law"]),
    ("tile", &["memory", "team", "unit"]),
];

/// The names that lead from the root of a crate to a module or an item.
type Route = Vec<String>;

/// A source file.
struct Module {
    /// Whether it is a `lib.rs` or a `mod.rs`, which only passes names on.
    is_index: bool,
    words: Vec<String>,
    /// Each path that it uses, and the name that it gives it.
    uses: Vec<(Route, String)>,
}

impl Module {
    fn new(is_index: bool, text: &str) -> Self {
        let mut words = Vec::<String>::new();
        for line in text.lines() {
            // Inside an inline module, `super` is this file.
            let code = line.split("//").next().unwrap().replace("    use super::", "use self::");
            let spaced = |c: char| match c.is_alphanumeric() || c == '_' {
                true => c.to_string(),
                false => format!(" {c} "),
            };
            let code = code.chars().map(spaced).collect::<String>().replace(" :  : ", " :: ");
            words.extend(code.split_whitespace().map(String::from));
        }
        let (mut uses, mut at) = (Vec::new(), 0);
        while at < words.len() {
            at += usize::from(words[at] == "use");
            if at > 0 && words[at - 1] == "use" || ["crate", "super"].contains(&&*words[at]) {
                read_tree(&words, &mut at, Route::new(), &mut uses);
            }
            at += 1;
        }
        // `pub(crate)` is no path.
        uses.retain(|(route, _)| route.len() > 1);
        Self { is_index, words, uses }
    }

    fn defines(&self, name: &str) -> bool {
        let kinds = ["struct", "enum", "trait", "type", "fn", "const", "static", "mod"];
        // `#[cube]` adds a twin to each type.
        let names = [name, name.trim_end_matches("Expand")];
        self.words.windows(2).any(|pair| kinds.contains(&&*pair[0]) && names.contains(&&*pair[1]))
    }
}

/// Reads a path, or a tree of them, and leaves `at` on the word after it.
fn read_tree(words: &[String], at: &mut usize, mut route: Route, uses: &mut Vec<(Route, String)>) {
    let word = words[*at].clone();
    *at += 1;
    if word == "{" {
        while words[*at] != "}" {
            read_tree(words, at, route.clone(), uses);
            *at += usize::from(words[*at] == ",");
        }
        *at += 1;
        return;
    }
    route.push(word.clone());
    match &*words[*at] {
        "::" => {
            *at += 1;
            read_tree(words, at, route, uses);
        }
        "as" => {
            *at += 2;
            uses.push((route, words[*at - 1].clone()));
        }
        _ => uses.push((route, word)),
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Route, Module>);

impl Crate {
    /// Adds a file, given its path within `src`.
    fn add(&mut self, path: &str, text: &str) {
        let mut route: Route = path.trim_end_matches(".rs").split('/').map(String::from).collect();
        let is_index = route.pop_if(|last| last == "mod" || last == "lib").is_some();
        self.0.insert(route, Module::new(is_index, text));
    }

    fn add_folder(&mut self, folder: &Path, prefix: &str) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = format!("{prefix}{}", path.file_name().unwrap().display());
            if path.is_dir() {
                self.add_folder(&path, &format!("{name}/"));
            } else if name.ends_with(".rs") {
                self.add(&name, &fs::read_to_string(path).unwrap());
            }
        }
    }

    /// The files that `path` leads to from `module`, through any re-exports.
    fn resolve(&self, module: &[String], path: &[String]) -> Vec<Route> {
        let here = &self.0[module];
        let Some((name, rest)) = path.split_first() else { return vec![module.to_vec()] };
        let child = [module, &path[..1]].concat();
        match &**name {
            "crate" => self.resolve(&[], rest),
            "super" => self.resolve(&module[..module.len() - 1], rest),
            "self" => self.resolve(module, rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            _ if !here.is_index => vec![module.to_vec()],
            _ => {
                let through = |(route, alias): &(Route, String)| {
                    // A name that is re-exported from the crate of that name leads nowhere.
                    if route[0] == *name || alias != name && alias != "*" && name != "*" {
                        return Vec::new();
                    } else if alias != "*" {
                        return self.resolve_use(module, &[route, rest].concat());
                    }
                    let route = [&route[..route.len() - 1], path].concat();
                    let mut files = self.resolve_use(module, &route);
                    files.retain(|file| name == "*" || self.0[file].defines(name));
                    files
                };
                here.uses.iter().flat_map(through).collect()
            }
        }
    }

    /// The same, or none if `path` starts in another crate.
    fn resolve_use(&self, module: &[String], path: &[String]) -> Vec<Route> {
        let is_child = self.0.contains_key(&[module, &path[..1]].concat());
        let is_local = is_child || ["crate", "super", "self"].contains(&&*path[0]);
        if is_local { self.resolve(module, path) } else { Vec::new() }
    }

    /// The other files that each file imports from.
    fn imports(&self) -> BTreeMap<String, BTreeSet<String>> {
        let files = self.0.iter().filter(|(_, module)| !module.is_index);
        let imports = files.map(|(route, module)| {
            let targets = module.uses.iter().flat_map(|(path, _)| self.resolve_use(route, path));
            let targets = targets.filter(|target| target != route && !self.0[target].is_index);
            (route.join("/"), targets.map(|target| target.join("/")).collect())
        });
        imports.collect()
    }

    fn faults(&self, layers: &[&str]) -> Vec<String> {
        let layer = |file: &str| {
            let holds = |module| format!("{file}/").starts_with(&format!("{module}/"));
            layers.iter().position(|layer| layer.split(' ').any(holds))
        };
        let (imports, mut faults) = (self.imports(), Vec::new());
        for (file, targets) in &imports {
            if layer(file).is_none() {
                faults.push(format!("{file} is in no layer"));
            }
            for target in targets.iter().filter(|target| layer(target) < layer(file)) {
                faults.push(format!("{file} imports {target}, which is above it"));
            }
            let (mut seen, mut open) = (BTreeSet::new(), vec![vec![&**file]]);
            while let Some(chain) = open.pop() {
                for next in imports[chain[chain.len() - 1]].iter().filter(|&it| seen.insert(it)) {
                    if next == file {
                        faults.push(format!("circle: {} -> {file}", chain.join(" -> ")));
                    }
                    open.insert(0, [&chain[..], &[next]].concat());
                }
            }
        }
        for (route, module) in self.0.iter().filter(|(_, module)| module.is_index) {
            let items = ["struct", "enum", "trait", "impl", "fn", "const", "static"];
            if module.words.iter().any(|word| items.contains(&&**word)) {
                faults.push(format!("the index of /{} defines an item", route.join("/")));
            }
        }
        faults
    }
}

#[test]
fn imports_point_one_way() {
    let mut faults = Vec::new();
    for (name, layers) in LAYERS {
        let mut sources = Crate::default();
        sources
            .add_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{name}/src")), "");
        faults.extend(sources.faults(layers).iter().map(|fault| format!("{name}: {fault}")));
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn faults_are_found_through_re_exports() {
    let mut sources = Crate::default();
    sources.add("lib.rs", "mod high; mod low; pub use high::Top as Summit;");
    sources.add("high.rs", "use crate::low::{self, Base}; pub struct Top;");
    sources.add("low/mod.rs", "mod base; pub use base::*; fn stray() {}");
    sources.add("low/base.rs", "pub struct Base(crate::Summit);");
    let expected = [
        "circle: high -> low/base -> high",
        "low/base imports high, which is above it",
        "circle: low/base -> high -> low/base",
        "the index of /low defines an item",
    ];
    assert_eq!(sources.faults(&["high", "low"]), expected);
}
