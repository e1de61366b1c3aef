//! Fetches the Git repositories that a component's paths name, and points those paths at the checkouts.

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::yaml::{Content, Node};
use crate::compile::world::ProjectFiles;
use crate::compile::world::kustomize::is_commit;
use crate::language::{GitSource, Settings};
use crate::secrets::is_url_with_credential;

pub fn check_out(world: &dyn ProjectFiles, settings: &Settings, component: &mut Node) -> Result<()> {
    if let Some(path) = component.get_mut("chart").and_then(|chart| chart.get_mut("path")) {
        locate(world, settings, path)?;
    }
    if let Some(Node { content: Content::List(paths), .. }) = component.get_mut("files") {
        for path in paths {
            locate(world, settings, path)?;
        }
    }
    // Kustomize fetches a commit itself, and knows more forms of URL.
    if let Some(path) = component.get_mut("kustomize")
        && !path.as_str().unwrap_or_default().split(['=', '&']).any(is_commit)
    {
        locate(world, settings, path)?;
    }
    Ok(())
}

fn locate(world: &dyn ProjectFiles, settings: &Settings, path: &mut Node) -> Result<()> {
    let Some((mut source, inner)) = path.as_str().and_then(GitSource::parse) else { return Ok(()) };
    if is_url_with_credential(&source.repository) {
        let error = Diagnostic::error("this URL holds a password or token, which would be copied into aicr.lock");
        return error.at(&path.span).unquoted().hint("remove it, and let Git's credential helper supply it").into();
    }
    let Some(located) = source.path_of(inner) else {
        return Diagnostic::error(format!("`{inner}` is outside the repository")).at(&path.span).into();
    };
    source.url = settings.mirrored(&source.repository);
    world.check_out(&source, None).map_err(|errors| errors.or_at(&path.span))?;
    *path = Node::new(located.into(), &path.span);
    Ok(())
}
