//! Generates health checks for `argocd-cm`, so that Argo CD shows the health of custom resources.
//! No gate depends on these checks. They are the same for every cluster of a project.

use serde_json::{Value, json};

use crate::compile::load::project::Project;
use crate::kubernetes::Namespace;
use crate::language::Readiness;

/// Returns a merge patch for `argocd-cm`.
pub fn patch(project: &Project, namespace: &Namespace) -> Value {
    let mut data = json!({});
    for (kind, readiness) in project.readiness() {
        if readiness.built_into_argocd {
            continue;
        }
        data[format!("resource.customizations.health.{}_{}", kind.group(), kind.kind())] =
            resource_check(readiness).into();
    }
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "argocd-cm", "namespace": namespace, "labels": {"app.kubernetes.io/part-of": "argocd"}},
        "data": data,
    })
}

/// Returns a Lua string literal, escaped so that its content cannot inject code.
fn quoted(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

fn resource_check(readiness: &Readiness) -> String {
    let mut lua = String::from(
        "local status = obj.status or {}\n\
         if status.observedGeneration and status.observedGeneration ~= obj.metadata.generation then\n  \
           return {status = \"Progressing\", message = \"Waiting for its operator\"}\n\
         end\n",
    );
    if let Some(field) = readiness.field.as_deref().map(quoted) {
        for value in readiness.equals.iter().map(|value| quoted(value)) {
            lua += &format!("if tostring(status[{field}]) == {value} then return {{status = \"Healthy\"}} end\n");
        }
    }
    if let Some(condition) = &readiness.condition {
        lua += &format!(
            "for _, c in ipairs(status.conditions or {{}}) do\n  if c.type == {} and c.status == \"True\" then return {{status = \"Healthy\"}} end\nend\n",
            quoted(condition)
        );
    }
    lua + "return {status = \"Progressing\", message = \"Not ready\"}\n"
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::sandbox::Sandbox;

    fn patch_of(project: &Sandbox) -> String {
        project.output().into_iter().find(|(path, _)| path.ends_with("argocd-cm/patch.yaml")).unwrap().1
    }

    #[test]
    fn argocd_keeps_its_own_checks_unless_the_project_has_a_rule() {
        let project = Sandbox::of(CONFIG_MAP);
        assert!(!patch_of(&project).contains("_ExternalSecret"));
        for chart in ["a", "z"] {
            let rule = "kinds: {external-secrets.io/ExternalSecret: {ready: {condition: Ours}}}";
            assert!(patch_of(&project.clone().facts(chart, rule)).contains("Ours"));
        }
    }
}
