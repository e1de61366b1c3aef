//! `import`: writes a project from what a team deploys today, and proves that its objects are the same.
//!
//! Each old tool has a reader that gives the [`model`]. [`factor`] sorts that into layers, [`documents`] writes them,
//! and [`proof`] compiles them. NVIDIA AICR's recipes take a path of their own, in [`nvidia`].

mod argocd;
mod credentials;
mod documents;
mod factor;
mod flux;
mod handover;
mod helm;
mod helmfile;
mod importer;
mod live;
mod manifests;
mod model;
pub mod nvidia;
mod places;
mod programs;
mod proof;
pub mod request;
mod values;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::json;

use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::words::join;
use crate::base::yaml;
use crate::compile::load::catalog_only;
use crate::compile::load::project::SETTINGS_FILE;
use crate::host::chart_versions::Repositories;
use crate::host::files::private_folder;
use crate::host::git::repository::Git;
use crate::host::kubernetes::ApiClient;
use crate::host::new_files::{NewFiles, copy_into, create_files, write_file};
use crate::host::workspace::Workspace;
use crate::language::Target;
use crate::review::hiding::Hider;
use crate::secrets::without_login;
use importer::{Importer, absolute};
use model::OldCluster;
use places::{for_cluster, place};
use proof::{Proof, Prover};
use request::{DEFAULT_KUBERNETES, ImportOptions, OldTool};

pub struct Imported {
    pub files: Vec<String>,
    pub proofs: Vec<Proof>,
    /// The steps to hand each cluster over, as Markdown.
    pub handover: String,
    /// Whether a credential or an unknown variable keeps the project from compiling.
    pub has_left_out: bool,
}

/// Writes the project. Whatever needs a person goes into `report`.
pub fn import(workspace: &Workspace, options: &ImportOptions, report: &mut Report) -> Result<Imported> {
    import_from(workspace, &workspace.root, options, report)
}

/// `checkout` is where the files that live Applications name are looked for.
fn import_from(
    workspace: &Workspace,
    checkout: &Path,
    options: &ImportOptions,
    report: &mut Report,
) -> Result<Imported> {
    fs::create_dir_all(&workspace.root).context(|| format!("cannot create {}", workspace.root.display()))?;
    let host = workspace.host(options.chart_dir.as_deref());
    let project = if workspace.has_project() { workspace.load_with(&host, report)? } else { catalog_only(report)? };
    let target = options.target.or(project.settings.node.get("target").map(|_| project.settings.target));
    let target = target.unwrap_or(if options.from == OldTool::Flux { Target::Flux } else { Target::ArgoCd });
    let mut names = ["platform".to_owned()].into_iter().chain((2..).map(|number| format!("platform-{number}")));
    let recipe =
        names.find(|name| !project.recipes.contains_key(name) && !workspace.root.join("recipes").join(name).exists());
    let importer = Importer {
        options,
        host: &host,
        project: &project,
        root: absolute(&workspace.root)?,
        checkout: absolute(checkout)?,
        recipe: recipe.unwrap_or_default(),
        repositories: Repositories::new(&workspace.cache, options.chart_dir.as_deref()),
        copies: Default::default(),
        scratch: Default::default(),
    };
    let mut clusters = read(&importer, target, report)?;

    let mut first = documents::files(&importer, &clusters);
    if !workspace.has_project() {
        first.insert(SETTINGS_FILE.into(), settings(workspace, &clusters, target, report)?);
    }
    create_files(&workspace.root, &first)?;
    for (path, original) in importer.copies.borrow().iter() {
        copy_into(original, &workspace.root.join(path))?;
    }
    with_prover(workspace, options, target, |prover| {
        for cluster in &mut clusters {
            let proof = prover.prove(cluster, &mut Report::default())?;
            for_cluster(&cluster.name.clone(), report, |report| {
                prover.amend(cluster, &proof, report);
                credentials::leave_out(cluster, report);
            });
        }
        Ok(())
    })?;
    let mut files = documents::files(&importer, &clusters);
    let controller = options.live.iter().find(|(name, _)| name.is_none() && options.from == OldTool::Argocd);
    let controller =
        controller.map(|(_, access)| ApiClient::connect(access.clone())).transpose()?.map(|api| api.kubectl());
    let steps = clusters
        .iter()
        .map(|cluster| handover::steps(cluster, (options.from, target), &project.settings.out, controller.clone()));
    let handover = Vec::from_iter(steps).join("\n");
    files.insert(format!("{}/handover.md", importer.folder()), handover.clone());
    files.extend(first.remove_entry(SETTINGS_FILE));
    replace_files(workspace, &first, &files)?;

    let proofs = with_prover(workspace, options, target, |prover| {
        let prove = |cluster: &OldCluster| {
            for_cluster(&cluster.name, report, |report| {
                prover.prove(cluster, report).inspect(|proof| proof.report_hooks(report))
            })
        };
        clusters.iter().map(prove).collect()
    })?;
    let files = files.into_keys().chain(importer.copies.borrow().keys().cloned()).collect();
    Ok(Imported { files, proofs, handover, has_left_out: clusters.iter().any(|cluster| !cluster.left_out.is_empty()) })
}

/// Returns the objects that the old tool deploys to one cluster, with credentials hidden. Writes nothing to the project.
pub fn old_manifests(
    workspace: &Workspace,
    options: &ImportOptions,
    cluster: Option<&str>,
    report: &mut Report,
) -> Result<String> {
    let scratch = private_folder().context(|| "cannot create a temporary folder".into())?;
    if workspace.has_project() {
        let settings = workspace.load_settings(report)?;
        write_file(
            &scratch.path().join(SETTINGS_FILE),
            &json!({"repository": settings.repository, "mirrors": settings.mirrors}).to_string(),
        )?;
    }
    let copy =
        Workspace { root: scratch.path().to_owned(), cache: workspace.cache.shared(), progress: workspace.progress };
    let mut problems = Report::default();
    let Imported { proofs, .. } = import_from(&copy, &workspace.root, options, &mut problems)?;
    let proof = match (cluster, &proofs[..]) {
        (None, [only]) => only,
        _ => {
            let found = proofs.iter().find(|proof| Some(proof.comparison.cluster.as_str()) == cluster);
            found.ok_or_else(|| {
                Diagnostic::unknown(
                    "cluster",
                    cluster.unwrap_or_default(),
                    proofs.iter().map(|proof| &proof.comparison.cluster),
                )
            })?
        }
    };
    if !proof.unproved.is_empty() {
        report.push(Diagnostic::warning(format!(
            "these could not be rendered, and are missing: {}",
            proof.unproved.join(", ")
        )));
    }
    let hider =
        Hider::new(&proof.trace, proof.secrets.clone(), proof.old_objects.iter().map(|object| object.to_value()));
    Ok(proof
        .old_objects
        .iter()
        .map(|object| format!("---\n{}", yaml::write(&hider.hidden(&object.id, &object.to_value()))))
        .collect())
}

/// Reads the old tool's clusters, and completes their fields for the chosen controller.
fn read(importer: &Importer, target: Target, report: &mut Report) -> Result<Vec<OldCluster>> {
    let Importer { options, project, .. } = importer;
    let read = match options.from {
        OldTool::Helm => helm::read,
        OldTool::Helmfile => helmfile::read,
        OldTool::Argocd => argocd::read,
        OldTool::Flux => flux::read,
    };
    let mut clusters = match &options.name {
        Some(name) => for_cluster(name.as_str(), report, |report| read(importer, report)),
        None => read(importer, report),
    }?;
    if clusters.iter().all(|cluster| cluster.components.is_empty()) {
        return Diagnostic::error(format!("found nothing that {} deploys, so nothing was written", options.from))
            .into();
    }
    match (&options.name, &mut clusters[..]) {
        (Some(name), [only]) => only.name = name.to_string(),
        (Some(_), _) => return Diagnostic::error("`--name` is for one cluster, and there are several").into(),
        (None, _) => {}
    }
    let (reserved, mut taken) =
        (project.vocabulary(), Vec::from_iter(project.clusters.keys().map(ToString::to_string)));
    for cluster in &mut clusters {
        if taken.contains(&cluster.name) {
            let error = Diagnostic::error(format!(
                "there would be two clusters named `{}`, so nothing was written",
                cluster.name
            ));
            return error
                .hint("import this cluster alone with `--name`, or name it with `--context CLUSTER=CONTEXT`")
                .into();
        }
        taken.push(cluster.name.clone());
        cluster.labels.retain(|name, _| !reserved.contains_key(name.as_str()) && name != "recipe");
        let known = options
            .kubernetes
            .as_ref()
            .map(ToString::to_string)
            .or(cluster.live.as_ref().map(|live| live.kubernetes.clone()));
        if known.is_none() {
            report.push(place(
                format!("the Kubernetes version is unknown, so the project says {DEFAULT_KUBERNETES}"),
                "correct `kubernetes`, or import with `--kubernetes` or `--context`",
            ));
        }
        cluster.fields.insert("kubernetes".into(), json!(known.as_deref().unwrap_or(DEFAULT_KUBERNETES)));
        // The first compile sees every API, as Helm did.
        cluster.fields.extend(cluster.live.as_ref().map(|live| ("provides".to_owned(), json!(live.apis))));
        for (name, component) in &mut cluster.components {
            if project.components.contains_key(name.as_str()) {
                component.set("standalone", json!(true));
            }
            match target {
                Target::ArgoCd if component.is_prune_off => component.set("argocd", json!({"prune": false})),
                Target::Flux if component.is_prune_off => component.set("retain", json!(["*"])),
                _ => {}
            }
        }
        for_cluster(&cluster.name.clone(), report, |report| credentials::leave_out(cluster, report));
    }
    Ok(clusters)
}

/// Returns a new aicr.yaml. It keeps the URL that the controller reads today, because the credentials belong to that URL.
fn settings(workspace: &Workspace, clusters: &[OldCluster], target: Target, report: &mut Report) -> Result<String> {
    let git = Git::discover(&workspace.root)?;
    let known = clusters.iter().find_map(|cluster| cluster.repository.as_deref()).map(without_login);
    let repository = known.or(git.as_ref().and_then(Git::origin_url)).unwrap_or_else(|| {
        report.push(place(
            "the folder has no Git remote `origin`",
            format!("set `repository` in {SETTINGS_FILE} to the URL that the controller will read"),
        ));
        "https://git.example.com/gitops.git".into()
    });
    let branches = BTreeSet::from_iter(clusters.iter().filter_map(|cluster| cluster.branch.clone()));
    let only = if branches.len() == 1 { branches.first().cloned() } else { None };
    let branch = only.or(git.as_ref().and_then(Git::origin_default_branch)).unwrap_or("main".into());
    if !branches.is_empty()
        && (branches.len() > 1 || git.as_ref().and_then(Git::current_branch) != Some(branch.clone()))
    {
        report.push(place(
            format!("the clusters follow {} today, and will follow {branch}", join(&branches)),
            format!("check that this checkout has what runs, and push the project to {branch}"),
        ));
    }
    Ok(yaml::write(&json!({"repository": repository, "branch": branch, "target": target})))
}

fn replace_files(workspace: &Workspace, before: &NewFiles, after: &NewFiles) -> Result<()> {
    for path in before.keys() {
        fs::remove_file(workspace.root.join(path)).context(|| format!("cannot replace {path}"))?;
    }
    let new = NewFiles::from_iter(after.clone().into_iter().filter(|(path, _)| path != SETTINGS_FILE));
    create_files(&workspace.root, &new)
}

/// Loads the project as it is now.
fn with_prover<T>(
    workspace: &Workspace,
    options: &ImportOptions,
    target: Target,
    work: impl FnOnce(&Prover) -> Result<T>,
) -> Result<T> {
    let host = workspace.host(options.chart_dir.as_deref());
    let project = workspace.load_with(&host, &mut Report::default())?;
    work(&Prover { host: &host, project: &project, target })
}
