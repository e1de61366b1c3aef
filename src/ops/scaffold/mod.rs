//! The files that `init` gives a new project.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::words::join;
use crate::base::yaml;
use crate::compile::catalog;
use crate::compile::load::project::SETTINGS_FILE;
use crate::language::{Settings, any_document_schema, schema_of};

/// Files to create, by their path from some folder.
pub type NewFiles = BTreeMap<String, String>;

const EXAMPLE: &str = "recipes/clusters/h100-eks.yaml";
pub const PLACEHOLDER_REPOSITORY: &str = "https://github.com/example/gitops.git";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum CiService {
    Github,
    Gitlab,
}

/// One linked cluster, with schemas for editors.
pub fn starter(repository: &str, branch: &str) -> Result<NewFiles> {
    let modeline = |schema: &str| format!("# yaml-language-server: $schema={schema}\n");
    let settings = yaml::write(&json!({"repository": repository, "branch": branch, "out": "out"}));
    let overlay = "# Overlays change every cluster whose criteria fit, as in:\n#\n# kind: Overlay\n# match: {service: eks}\n# components:\n#   gpu-operator:\n#     values: {driver: {version: \"580.105.08\"}}\n";
    let mut files = schemas();
    files.extend([
        (
            SETTINGS_FILE.into(),
            format!(
                "{}# `repository` and `branch` are where the controller reads the output.\n{settings}",
                modeline(".aicr/settings.schema.json")
            ),
        ),
        (EXAMPLE.into(), modeline("../../.aicr/document.schema.json") + &catalog::file(EXAMPLE)?.text),
        ("overlays/site.yaml".into(), modeline("../.aicr/document.schema.json") + overlay),
    ]);
    Ok(files)
}

fn schemas() -> NewFiles {
    let file = |name: &str, schema: Value| (format!(".aicr/{name}.schema.json"), format!("{schema}\n"));
    NewFiles::from([file("settings", schema_of::<Settings>()), file("document", any_document_schema())])
}

/// A workflow, by its path from the top of the repository. `folder` is the project's.
pub fn workflow(service: CiService, folder: &str, branch: &str) -> NewFiles {
    let (path, template) = match service {
        CiService::Github => (".github/workflows/aicr.yaml", include_str!("github.yaml")),
        CiService::Gitlab => (".gitlab-ci.yml", include_str!("gitlab.yaml")),
    };
    let folder = if folder.is_empty() { "." } else { folder };
    let text =
        template.replace("THE_FOLDER", &json!(folder).to_string()).replace("THE_BRANCH", &json!(branch).to_string());
    NewFiles::from([(path.into(), text.replace("THE_VERSION", env!("CARGO_PKG_VERSION")))])
}

/// Fails if any of the files exists.
pub fn require_absent(root: &Path, files: &NewFiles) -> Result<()> {
    let existing: Vec<_> = files.keys().filter(|path| root.join(path).symlink_metadata().is_ok()).collect();
    if existing.is_empty() {
        return Ok(());
    }
    Diagnostic::error(format!("nothing was written, because these exist already: {}", join(existing)))
        .hint("move them away, or choose another name or folder")
        .into()
}

/// Writes all of the files, or none if any exists.
pub fn create(root: &Path, files: &NewFiles) -> Result<()> {
    require_absent(root, files)?;
    files.iter().try_for_each(|(path, text)| write(&root.join(path), text))
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, text))
        .context(|| format!("cannot write {}", path.display()))
}
