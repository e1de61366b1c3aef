//! From a `chart:` field to one exact chart.

use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::paths::slashed;
use crate::base::yaml::Node;
use crate::compile::load::Loaded;
use crate::host::helm::files::ChartFiles;
use crate::kubernetes::parse_version;
use crate::language::{ComponentName, ComponentSpec, Settings};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChartSource {
    pub name: String,
    pub version: String,
    pub location: ChartLocation,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChartLocation {
    /// `address` is `repository` after mirrors.
    Remote { repository: String, address: String },
    /// `shown` is the path from the project's root.
    Local { path: PathBuf, shown: String },
}

impl ChartSource {
    /// The folder or archive that a path in a recipe names.
    pub fn local(path: &Node) -> Result<Self> {
        let written = path.as_str().unwrap_or_default().trim_start_matches("./");
        let source = &path.span.source;
        let Some(found) = source.locate(written).filter(|found| found.exists()) else {
            let error = Diagnostic::error(format!("there is no chart at `{written}`")).at(&path.span);
            return error.hint("give a folder or .tgz, relative to this file").into();
        };
        let shown = slashed(&Path::new(&source.name).with_file_name(written));
        Self::at(found, shown).map_err(|errors| errors.or_at(&path.span))
    }

    pub fn at(path: PathBuf, shown: String) -> Result<Self> {
        let (name, version) = ChartFiles::identify(&path)?;
        Ok(Self { name, version, location: ChartLocation::Local { path, shown } })
    }

    /// Its name in the lock. A folder has none: it is source, and Git pins it.
    pub fn lock_key(&self) -> Option<String> {
        match &self.location {
            ChartLocation::Remote { repository, .. } => Some(format!("{repository}/{}@{}", self.name, self.version)),
            ChartLocation::Local { path, shown } => path.is_file().then(|| format!("{shown}@{}", self.version)),
        }
    }
}

pub fn of(component: &ComponentName, spec: &Loaded<ComponentSpec>, settings: &Settings) -> Result<Option<ChartSource>> {
    let Some(chart) = &spec.chart else { return Ok(None) };
    let refuse = |message: String, field: &str, hint: &str| {
        Diagnostic::error(message).at(spec.node.place(&["chart", field])).hint(hint).into()
    };
    if let Some(path) = spec.node.find(&["chart", "path"]) {
        let local = ChartSource::local(path)?;
        return match &chart.version {
            Some(version) if *version != local.version => refuse(
                format!("the chart at this path is version {}, not {version}", local.version),
                "version",
                "remove `version`",
            ),
            _ => Ok(Some(local)),
        };
    }
    let (Some(repository), Some(version)) = (&chart.repository, &chart.version) else {
        let field = if chart.repository.is_none() { "repository" } else { "version" };
        return refuse(
            format!("the chart of `{component}` has no `{field}`"),
            field,
            "give `repository`, `name` and `version`, or `path`",
        );
    };
    let repository = repository.trim_end_matches('/');
    if !["https://", "http://", "oci://"].iter().any(|scheme| repository.starts_with(scheme)) {
        return refuse(
            format!("`{repository}` is not a chart repository"),
            "repository",
            "start it with https:// or oci://",
        );
    }
    if repository.split('/').nth(2).is_some_and(|host| host.contains('@')) {
        let error = Diagnostic::error(format!(
            "the chart repository of `{component}` holds credentials, which would be copied into the lock"
        ));
        return error.hint("remove them, and use `helm repo add` or `helm registry login`").into();
    }
    let (repository, name) = match (&chart.name, repository.rsplit_once('/')) {
        (Some(name), _) => (repository, name.as_str()),
        (None, Some((registry, name))) if repository.starts_with("oci://") && registry != "oci:/" => (registry, name),
        (None, _) => (repository, component.as_str()),
    };
    if !name.starts_with(|first: char| first.is_ascii_alphanumeric())
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    {
        return refuse(
            format!("`{name}` is not a chart name"),
            "name",
            "give the name alone, without a repository alias",
        );
    }
    if parse_version(version).is_none() {
        return refuse(
            format!("`{version}` is not an exact version"),
            "version",
            "name one version, such as 1.2.3, so that the output is repeatable",
        );
    }
    let location = ChartLocation::Remote { repository: repository.to_owned(), address: settings.mirrored(repository) };
    Ok(Some(ChartSource { name: name.to_owned(), version: version.clone(), location }))
}
