//! The project in `tests/format-1`, with what the release that had inventory format 1 wrote as its last commit.

use std::collections::BTreeMap;
use std::fs::read_to_string;

use super::sandbox::Sandbox;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");

/// `case` is `TARGET-LAYOUT`, and then `-removing` if the component `leaving` has been taken out.
pub fn released(case: &str) -> Sandbox {
    let mut parts = case.split('-');
    let (target, layout) = (parts.next().unwrap(), parts.next().unwrap());
    let mut project = Sandbox::new().cluster("name: lab").settings(&format!("target: {target}, layout: {layout}"));
    for name in
        ["store", "app", "leaving"].into_iter().filter(|name| *name != "leaving" || !case.ends_with("-removing"))
    {
        project = project.chart(name, &read_to_string(format!("{FOLDER}/recipes/{name}/templates/all.yaml")).unwrap());
    }
    let mut files = BTreeMap::new();
    for file in read_to_string(format!("{FOLDER}/{case}.txt")).unwrap().split("=== ").skip(1) {
        let (path, text) = file.split_once('\n').unwrap();
        files.insert(path.to_owned(), text.to_owned());
    }
    project.world.commits.insert("last".into(), files);
    project
}

/// With some text of a chart replaced.
pub fn edited(project: Sandbox, chart: &str, from: &str, to: &str) -> Sandbox {
    let template = project.world.work_tree[&format!("recipes/{chart}/templates/all.yaml")].clone();
    assert!(template.contains(from));
    project.chart(chart, &template.replace(from, to))
}
