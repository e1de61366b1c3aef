//! The shape of `src/`: imports run one way, and the compiler keeps away from the outside world.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::support::{repository_root, tree};

/// Each may import only those before it.
const LAYERS: [&str; 13] = [
    "base",
    "kubernetes",
    "secrets",
    "language",
    "store",
    "compile",
    "review",
    "host",
    "publish",
    "cluster",
    "import",
    "commands",
    "cli",
];

/// The code of each module, by its path such as `compile::plan`.
type Modules = BTreeMap<String, String>;

/// Comments and tests are left out: a test may use any layer.
fn modules() -> Modules {
    let mut modules = Modules::new();
    for (path, text) in tree(&repository_root().join("src")) {
        let Some(name) = path.strip_suffix(".rs") else { continue };
        if ["lib", "main"].contains(&name) || name.starts_with("testing/") {
            continue;
        }
        let code =
            text.split("#[cfg(test)]").next().unwrap().lines().filter(|line| !line.trim_start().starts_with("//"));
        modules.insert(name.trim_end_matches("/mod").replace('/', "::"), code.collect::<Vec<_>>().join("\n"));
    }
    assert!(modules.len() > 100, "the sources were not found");
    modules
}

/// The other modules that one names, in a `use` or anywhere else.
fn imports_of(module: &str, modules: &Modules) -> BTreeSet<String> {
    let paths = Regex::new(r"(?:^|[^\w:])(\w+(?:::\w+)*)::(\{[^}]*\}|\w+|\*)").unwrap();
    let mut imports = BTreeSet::new();
    for found in paths.captures_iter(&modules[module]) {
        for last in found[2].trim_matches(['{', '}']).split(',').map(str::trim) {
            let mut path = absolute(module, &format!("{}::{last}", &found[1]));
            // What is left once the names of items are taken off is the module.
            while !path.is_empty() && !modules.contains_key(&path.join("::")) {
                path.pop();
            }
            imports.insert(path.join("::"));
        }
    }
    imports.retain(|import| !import.is_empty() && import != module);
    imports
}

/// A path from the crate's root. One that starts outside the crate ends up below `module`, where no module matches it.
fn absolute(module: &str, written: &str) -> Vec<String> {
    let mut path: Vec<String> = module.split("::").map(str::to_owned).collect();
    for part in written.split("::") {
        match part {
            "crate" => path.clear(),
            "super" => path.truncate(path.len() - 1),
            "self" => {}
            name => path.push(name.into()),
        }
    }
    path
}

fn layer_of(module: &str) -> usize {
    let top = module.split("::").next().unwrap();
    LAYERS.iter().position(|layer| *layer == top).unwrap_or_else(|| panic!("{module} is in no layer"))
}

/// The modules that lie on a cycle of imports, or between two.
fn modules_in_cycles(mut imports: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    loop {
        let is_imported = |module: &String| imports.values().any(|imported| imported.contains(module));
        let imports_another = |module: &String| imports[module].iter().any(|other| imports.contains_key(other));
        let ends: Vec<_> =
            imports.keys().filter(|module| !is_imported(module) || !imports_another(module)).cloned().collect();
        if ends.is_empty() {
            return imports.into_keys().collect();
        }
        imports.retain(|module, _| !ends.contains(module));
    }
}

fn files_in_cycles(modules: &Modules) -> Vec<String> {
    modules_in_cycles(modules.keys().map(|module| (module.clone(), imports_of(module, modules))).collect())
}

/// Takes each folder with all that is in it for one module, and looks for cycles among neighbours.
fn folders_in_cycles(modules: &Modules) -> Vec<String> {
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for module in modules.keys() {
        for import in imports_of(module, modules) {
            let [from, to] = [module, &import].map(|path| path.split("::").collect::<Vec<_>>());
            if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
                imports.entry(from[..=fork].join("::")).or_default().insert(to[..=fork].join("::"));
            }
        }
    }
    modules_in_cycles(imports)
}

#[test]
fn a_layer_imports_only_those_before_it() {
    let modules = modules();
    for module in modules.keys() {
        for import in imports_of(module, &modules) {
            assert!(layer_of(&import) <= layer_of(module), "{module} imports {import}");
        }
    }
}

#[test]
fn imports_have_no_cycle() {
    let modules = modules();
    assert_eq!(files_in_cycles(&modules), [""; 0]);
    assert_eq!(folders_in_cycles(&modules), [""; 0]);
}

#[test]
fn a_cycle_is_found_however_it_is_written() {
    let with = |module: &str, code: &str| {
        let mut modules = modules();
        *modules.get_mut(module).unwrap() += &format!("\n{code}");
        modules
    };
    for code in [
        "use super::diagnostic::Report;",
        "use crate::base::{digest, diagnostic};",
        "fn f(_: crate::base::diagnostic::Report) {}",
    ] {
        assert_eq!(files_in_cycles(&with("base::source", code)), ["base::diagnostic", "base::source"], "{code}");
    }
    assert!(files_in_cycles(&with("compile::plan::graph", "use super::Plan;")).contains(&"compile::plan".into()));
    let between_folders = with("compile::plan::graph", "use crate::compile::emit::flux::common;");
    assert!(folders_in_cycles(&between_folders).contains(&"compile::emit".into()));
}

#[test]
fn only_the_host_and_the_commands_reach_the_outside() {
    let outside = Regex::new(
        r"\b(fs|process|env|walkdir|tempfile|git2|kube|tokio|which|dirs)::|\.(exists|is_dir|is_file|canonicalize|read_dir)\(\)",
    )
    .unwrap();
    let printing = Regex::new(r"\b(e?print(ln)?!|dbg!|std(out|err)\(\))").unwrap();
    for (module, code) in modules() {
        if layer_of(&module) < layer_of("host") {
            assert_eq!(outside.find(&code).map(|found| found.as_str()), None, "{module} must ask the World");
        }
        if layer_of(&module) < layer_of("cli") {
            assert_eq!(
                printing.find(&code).map(|found| found.as_str()),
                None,
                "{module} must leave printing to the command line"
            );
        }
    }
}
