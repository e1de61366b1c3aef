//! The projects in `tests/format-N`, with the output of the release that had that inventory format as the last commit.

use std::collections::BTreeMap;
use std::fs::read_to_string;

use super::sandbox::Sandbox;

/// `case` is `TARGET-LAYOUT`, and then `-removing` if the component `leaving` has been removed.
pub fn released(format: u32, case: &str) -> Sandbox {
    let folder = format!("{}/tests/format-{format}", env!("CARGO_MANIFEST_DIR"));
    let mut parts = case.split('-');
    let (target, layout) = (parts.next().unwrap(), parts.next().unwrap());
    let mut project = Sandbox::new().cluster("name: lab").settings(&format!("target: {target}, layout: {layout}"));
    for name in
        ["store", "app", "leaving"].into_iter().filter(|name| *name != "leaving" || !case.ends_with("-removing"))
    {
        project = project.chart(name, &read_to_string(format!("{folder}/recipes/{name}/templates/all.yaml")).unwrap());
    }
    let mut files = BTreeMap::new();
    for file in read_to_string(format!("{folder}/{case}.txt")).unwrap().split("=== ").skip(1) {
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
