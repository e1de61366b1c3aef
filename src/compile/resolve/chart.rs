//! Resolves a `chart:` field to one exact chart.

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::source::Location;
use crate::base::yaml::Node;
use crate::compile::helm::chart::{Chart, ChartLocation};
use crate::compile::load::project::Loaded;
use crate::compile::world::ProjectFiles;
use crate::kubernetes::parse_version;
use crate::language::registry::Registry;
use crate::language::{ChartReference, ComponentName, ComponentSpec, Settings};
use crate::secrets::without_login;

/// Returns the local chart, a folder or archive, that `path` names.
pub fn chart_at(world: &dyn ProjectFiles, path: &Node) -> Result<Chart> {
    let written = path.as_str().unwrap_or_default().trim_start_matches("./");
    let file = &path.span.source;
    if file.location == Location::Disk
        && let Some(chart) = world.local_chart(&file.sibling(written)).map_err(|errors| errors.or_at(&path.span))?
    {
        return Ok(chart);
    }
    let error = Diagnostic::error(format!("there is no chart at `{written}`")).at(&path.span);
    error.hint("give a folder or .tgz, relative to this file").into()
}

/// Returns the chart that a component's merged `chart:` field names, if it has that field.
pub fn chart_of(
    world: &dyn ProjectFiles,
    component: &ComponentName,
    spec: &Loaded<ComponentSpec>,
    settings: &Settings,
) -> Result<Option<Chart>> {
    let (Some(reference), Some(written)) = (&spec.chart, spec.node.get("chart")) else { return Ok(None) };
    let Some(path) = written.get("path") else {
        return remote_chart(component, reference, written, settings).map(Some);
    };
    let chart = chart_at(world, path)?;
    if let Some(version) = &reference.version
        && *version != chart.version
    {
        let error = Diagnostic::error(format!("the chart at this path is version {}, not {version}", chart.version));
        return error.at(written.place(&["version"])).hint("remove `version`").into();
    }
    Ok(Some(chart))
}

fn remote_chart(
    component: &ComponentName,
    reference: &ChartReference,
    written: &Node,
    settings: &Settings,
) -> Result<Chart> {
    let refuse = |field: &str, message: String, hint: &str| {
        Diagnostic::error(message).at(written.place(&[field])).hint(hint).into()
    };
    let (Some(repository), Some(version)) = (&reference.repository, &reference.version) else {
        let field = if reference.repository.is_none() { "repository" } else { "version" };
        let message = format!("the chart of `{component}` has no `{field}`");
        return refuse(field, message, "give `repository`, `name` and `version`, or `path`");
    };
    let repository = repository.trim_end_matches('/');
    if !["https://", "http://", "oci://", "oci+http://"].iter().any(|scheme| repository.starts_with(scheme)) {
        let message = format!("`{repository}` is not a chart repository");
        return refuse("repository", message, "start it with https:// or oci://");
    }
    if without_login(repository) != repository {
        let message =
            format!("the chart repository of `{component}` holds credentials, which would be copied into aicr.lock");
        let hint = "remove the credentials from the URL, and use `helm repo add` or `helm registry login`";
        return Diagnostic::error(message).hint(hint).into();
    }
    let (repository, name) = match (&reference.name, repository.rsplit_once('/')) {
        (Some(name), _) => (repository, name.as_str()),
        (None, Some((registry, name))) if Registry::parse(registry).is_some() => (registry, name),
        (None, _) => (repository, component.as_str()),
    };
    if !is_chart_name(name) {
        let message = format!("`{name}` is not a chart name");
        return refuse("name", message, "give the name alone, without a repository alias");
    }
    if parse_version(version).is_none() {
        let message = format!("`{version}` is not an exact version");
        return refuse("version", message, "name one version, such as 1.2.3, so that the output is repeatable");
    }
    let location = ChartLocation::Remote { repository: repository.to_owned(), url: settings.mirrored(repository) };
    Ok(Chart { name: name.to_owned(), version: version.clone(), location })
}

fn is_chart_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
