//! `init` and `schema`: the files that a new project starts with.

mod renovate;

use std::fs;

use serde_json::{Value, json};

use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::yaml;
use crate::compile::catalog;
use crate::compile::load::catalog_only;
use crate::compile::load::project::SETTINGS_FILE;
use crate::host::git::repository::Git;
use crate::host::new_files::{NewFiles, create_files, require_absent};
use crate::host::workspace::Workspace;
use crate::language::{Kind, Target, any_document_schema, settings_schema};
use crate::secrets::{has_login, without_login};

const EXAMPLE: &str = "recipes/clusters/h100-eks.yaml";
const PLACEHOLDER_REPOSITORY: &str = "https://github.com/example/gitops.git";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum CiService {
    Github,
    Gitlab,
}

/// What `init` has written.
pub struct Initialised {
    pub files: Vec<String>,
    /// `false` if only CI or Renovate files were added to an existing project.
    pub is_new_project: bool,
    /// Whether `repository` is a placeholder that the user has to replace.
    pub lacks_repository: bool,
}

pub struct InitOptions<'a> {
    /// Defaults to the URL of the remote `origin`.
    pub repository: Option<&'a str>,
    pub target: Option<Target>,
    pub ci: Option<CiService>,
    pub has_renovate: bool,
}

/// Writes a starter project and any CI or Renovate files. In an existing project, writes only the latter.
pub fn init(workspace: &Workspace, options: InitOptions, report: &mut Report) -> Result<Initialised> {
    let root = &workspace.root;
    fs::create_dir_all(root).context(|| format!("cannot create {}", root.display()))?;
    let git = Git::discover(root)?;
    let git = git.as_ref();
    let repository = match options.repository {
        Some(url) if has_login(url) => Some(without_login(url)),
        Some(url) => Some(url.to_owned()),
        None => git.and_then(Git::origin_url),
    };
    let branch = git.and_then(Git::origin_default_branch).unwrap_or("main".into());
    let (top, folder) = git.map_or((root.as_path(), ""), |git| (git.top(), &git.prefix));

    let is_new_project = (options.ci.is_none() && !options.has_renovate) || !workspace.has_project();
    let (mut project_files, mut top_files) = (NewFiles::new(), NewFiles::new());
    if is_new_project {
        project_files = starter(repository.as_deref().unwrap_or(PLACEHOLDER_REPOSITORY), &branch, options.target)?;
    } else if options.target.is_some() {
        let error = Diagnostic::error("`--target` applies only to a new project");
        return error.hint(format!("set `target` in {SETTINGS_FILE}")).into();
    }
    if let Some(service) = options.ci {
        project_files.insert(".aicr/ci.sh".into(), ci_script(&branch));
        top_files = workflow(service, folder, &branch);
    }
    if options.has_renovate {
        let host = workspace.host(None);
        let mut project = if is_new_project { catalog_only(report)? } else { workspace.load_with(&host, report)? };
        if is_new_project {
            project.settings.data.branch.clone_from(&branch);
        }
        top_files.insert("renovate.json".into(), renovate::configuration(&host, &project, folder, &branch, report)?);
    }
    require_absent(top, &top_files)?;
    create_files(root, &project_files)?;
    create_files(top, &top_files)?;
    let files = project_files.into_keys().chain(top_files.into_keys()).collect();
    Ok(Initialised { files, is_new_project, lacks_repository: repository.is_none() })
}

/// Returns the JSON Schema of a document kind or of `settings`. With no `kind`, the schema covers all kinds.
pub fn json_schema(kind: Option<&str>) -> Result<Value> {
    let Some(name) = kind else { return Ok(any_document_schema()) };
    if name == "settings" {
        return Ok(settings_schema());
    }
    if let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name)) {
        return Ok(kind.editor_schema());
    }
    Diagnostic::unknown("kind", name, Kind::ALL.map(Kind::name).into_iter().chain(["settings".into()])).into()
}

/// Returns the files of a new project: one cluster with linked charts, and JSON Schemas for editors.
fn starter(repository: &str, branch: &str, target: Option<Target>) -> Result<NewFiles> {
    let modeline =
        |top: &str, schema: &str| format!("# yaml-language-server: $schema={top}.aicr/{schema}.schema.json\n");
    let mut settings = json!({"repository": repository, "branch": branch, "out": "out"});
    json_patch::merge(&mut settings, &json!({"target": target}));
    let comment = "# Argo CD or Flux reads the compiled output from this `repository` and `branch`.\n";
    Ok(NewFiles::from([
        (".aicr/settings.schema.json".into(), format!("{}\n", settings_schema())),
        (".aicr/document.schema.json".into(), format!("{}\n", any_document_schema())),
        (SETTINGS_FILE.into(), modeline("", "settings") + comment + &yaml::write(&settings)),
        (EXAMPLE.into(), modeline("../../", "document") + &catalog::file(EXAMPLE)?.text),
        ("overlays/site.yaml".into(), modeline("../", "document") + include_str!("overlay.yaml")),
    ]))
}

/// Returns the steps of both workflows, pinned to this release. Only a published binary knows its repository.
fn ci_script(branch: &str) -> String {
    include_str!("ci.sh")
        .replace("THE_VERSION", env!("CARGO_PKG_VERSION"))
        .replace("THE_REPOSITORY", env!("CARGO_PKG_REPOSITORY"))
        .replace("THE_BRANCH", &shlex::try_quote(branch).unwrap_or_default())
}

/// Returns the CI workflow file, with its path from the repository root. `folder` is the project folder.
fn workflow(service: CiService, folder: &str, branch: &str) -> NewFiles {
    let (path, template) = match service {
        CiService::Github => (".github/workflows/aicr.yaml", include_str!("github.yaml")),
        CiService::Gitlab => (".gitlab-ci.yml", include_str!("gitlab.yaml")),
    };
    let folder = if folder.is_empty() { "." } else { folder };
    let text =
        template.replace("THE_FOLDER", &json!(folder).to_string()).replace("THE_BRANCH", &json!(branch).to_string());
    NewFiles::from([(path.into(), text)])
}
