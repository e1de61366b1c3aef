//! `files`: files, folders and globs of plain manifests.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::source::{Source, SourceOutput, SourceScope};
use super::{literal, substitute};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::source::SourceFile;
use crate::base::words::typos_between;
use crate::base::yaml::Node;
use crate::compile::load::files::is_yaml;
use crate::compile::load::project::{Project, SETTINGS_FILE};
use crate::compile::load::selection::Selection;
use crate::compile::resolve::Resolved;
use crate::compile::world::ProjectFiles;
use crate::compile::world::kustomize::KUSTOMIZATION_FILES;
use crate::kubernetes::Object;

pub struct Files {
    files: Vec<Arc<SourceFile>>,
    pub objects: Vec<Object>,
}

impl Files {
    pub fn find(
        world: &dyn ProjectFiles,
        project: &Project,
        component: &Resolved,
        report: &mut Report,
    ) -> Option<Box<dyn Source>> {
        Some(Box::new(Self::read(world, project, component.spec.node.get("files")?.items(), report)))
    }

    pub fn read<'a>(
        world: &dyn ProjectFiles,
        project: &Project,
        entries: impl IntoIterator<Item = &'a Node>,
        report: &mut Report,
    ) -> Self {
        let mut by_path = BTreeMap::new();
        for entry in entries {
            let mut problems = Report::default();
            let files = select(world, entry, &project.settings.out, &mut problems);
            let mut has_objects = false;
            for file in problems.keep(files).unwrap_or_default() {
                let objects = literal::objects_in(&file, &mut problems);
                has_objects |= !objects.is_empty();
                by_path.insert(file.name.clone(), (file, objects));
            }
            if !has_objects && !problems.has_errors() {
                let error = Diagnostic::error(format!("`{}` matches no manifest", entry.as_str().unwrap_or_default()));
                problems.push(
                    error.hint("paths are relative to this file; if the manifests are meant to go, remove this entry"),
                );
            }
            report.merge(problems.or_at(&entry.span));
        }
        let (files, objects): (Vec<_>, Vec<_>) = by_path.into_values().unzip();
        Self { files, objects: objects.concat() }
    }
}

/// Reads the files that an entry matches. A file named directly is read whatever its extension.
/// From a folder or glob, only YAML and JSON files are read.
fn select(
    world: &dyn ProjectFiles,
    entry: &Node,
    output_folder: &str,
    report: &mut Report,
) -> Result<Vec<Arc<SourceFile>>> {
    let selection = Selection::of(entry)?;
    let mut files = Vec::new();
    for listed in world.list_files(&selection.top, &|folder| folder == output_folder) {
        let path = listed?;
        let extension = Path::new(&path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if !selection.has(&path) || path == SETTINGS_FILE {
            continue;
        }
        if path == selection.top || is_yaml(&path) || extension == "json" {
            refuse_unbuilt_source(&path)?;
            let file = world.read_file(&path)?;
            // An empty file may be a failed download, and its objects would be pruned.
            if file.text.trim().is_empty() {
                return Diagnostic::error(format!("{} is empty", file.name))
                    .hint("to remove its objects, delete the file")
                    .into();
            }
            files.push(file);
        } else if typos_between(&extension, "yaml") == 1 {
            report.push(
                Diagnostic::warning(format!("{path} is not read because of its extension"))
                    .hint("change the extension to .yaml, or to .off to silence this warning"),
            );
        }
    }
    Ok(files)
}

fn refuse_unbuilt_source(path: &str) -> Result<()> {
    let (tool, fix) = match path.rsplit('/').next().unwrap_or_default() {
        name if KUSTOMIZATION_FILES.contains(&name) => ("Kustomize", "`kustomize`"),
        "Chart.yaml" => ("Helm", "`chart: {path: …}`"),
        _ => return Ok(()),
    };
    Diagnostic::error(format!("{path} needs {tool}, but `files` only reads plain manifests"))
        .hint(format!("name the folder under {fix} instead"))
        .into()
}

impl Source for Files {
    fn produce(&self, scope: &SourceScope, product: &mut SourceOutput, report: &mut Report) {
        product.objects.extend(substitute::apply(scope, &self.objects, report));
        product.files.extend(self.files.iter().cloned());
    }
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{CONFIG_MAP, manifest, resource, widget_operator};
    use crate::testing::sandbox::Sandbox;

    fn project() -> Sandbox {
        let mut project = Sandbox::new().file("vendor/README.md", "# Vendor");
        for (path, name) in [("vendor/a.yaml", "a"), ("vendor/deep/b.yml", "b"), ("recipes/c.yaml", "c")] {
            project = project.file(path, &manifest("v1", "ConfigMap", name, "", ""));
        }
        project.file("vendor/d.json", r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "d"}}"#)
    }

    #[test]
    fn an_entry_is_a_file_a_folder_or_a_glob_and_a_file_counts_once() {
        for (entries, expected) in [
            ("c.yaml", "c"),
            (".", "c"),
            ("../vendor/", "abd"),
            ("'../vendor/*.yaml'", "a"),
            ("'../vendor/**/*.{yaml,yml}'", "ab"),
            ("'../vendor/d*'", "bd"),
            ("'../*/?.yaml', ./c.yaml", "ac"),
        ] {
            let plan = project().set("w", &format!("files: [{entries}]")).plan();
            let found: String = "abcd".chars().filter(|name| plan.has(&format!("ConfigMap/{name}"))).collect();
            assert_eq!(
                (found.as_str(), plan.decisions(), plan.warnings.as_str()),
                (expected, Vec::new(), ""),
                "{entries}"
            );
        }
    }

    #[test]
    fn braces_stay_as_typed() {
        let braces = "{{namespace}} {{vars.a}} \\{{ {{#if";
        let map = CONFIG_MAP.replace("{a: b}", &format!("{{a: '{braces}'}}"));
        let plan = Sandbox::new().file("recipes/a.yaml", &map).set("w", "files: [a.yaml]").plan();
        assert_eq!(plan.object("ConfigMap/settings")["data"]["a"], braces);
    }

    #[test]
    fn a_vendors_file_is_planned_like_its_chart_and_uses_the_chart_document_named_after_the_component() {
        let all = widget_operator() + &resource("Widget", "one", "");
        let facts = "kinds: {example.com/Widget: {finalizer: a/b}}";
        let as_chart = Sandbox::new().chart("w", &all).facts("w", facts).plan();
        let as_file =
            Sandbox::new().file("install.yaml", &all).set("w", "files: [../install.yaml]").facts("w", facts).plan();
        assert_eq!(as_file.stages(), as_chart.stages());
        assert_eq!(as_file.waits_of("w"), ["Deployment/operator: the operator for Widget must be ready"]);
        assert_eq!(as_file.prepared.components["w"].guarded_kinds, as_chart.prepared.components["w"].guarded_kinds);
    }

    #[test]
    fn unusable_files_are_refused() {
        let with = |path: &str, text: &str| project().file(path, text).set("w", "files: [../vendor]");
        with("vendor/kustomization.yaml", "resources: []").assert_refused(&["under `kustomize`"]);
        with("vendor/board.json", r#"{"title": "GPUs"}"#)
            .assert_refused(&["vendor/board.json:1", "inside a ConfigMap"]);
        with("vendor/e.yaml", &CONFIG_MAP.replace("\ndata:", "\ndta:")).assert_refused(&["vendor/e.yaml:4"]);
        with("vendor/e.yaml", "").assert_refused(&["vendor/e.yaml is empty"]);
        with("vendor/e.yaml", "# none").set("w", "values: {a: 1}").assert_refused(&["nothing reads the values"]);
        assert!(with("vendor/e.yamll", "").plan().warnings.contains("vendor/e.yamll is not read"));
        for (entry, cause) in [
            ("'*.yml'", "`*.yml` matches no manifest"),
            ("missing.yaml", "matches no manifest"),
            ("empty.yaml", "matches no manifest"),
            ("'[a.yaml'", "is not a glob"),
            ("'https://example.com/install.yaml'", "is a URL"),
        ] {
            project()
                .file("recipes/empty.yaml", "# none")
                .set("w", &format!("files: [{entry}]"))
                .assert_refused(&[cause]);
        }
    }
}
