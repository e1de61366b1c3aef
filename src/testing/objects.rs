//! Small manifests for tests, as text.

pub const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {a: b}\n";

/// A Deployment with any further `pod` fields.
pub fn deployment(name: &str, pod: &str) -> String {
    format!(
        "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}}}\nspec:\n  selector:\n    matchLabels: {{app: {name}}}\n  template:\n    metadata:\n      labels: {{app: {name}}}\n    spec: {{containers: [{{name: main, image: \"example.com/{name}:1\"}}], {pod} }}\n"
    )
}

/// A Job that is a hook for `events`, if there are any.
pub fn job(name: &str, events: &str, pod: &str) -> String {
    format!(
        "---\napiVersion: batch/v1\nkind: Job\nmetadata: {{name: {name}, {} }}\nspec:\n  ttlSecondsAfterFinished: 10\n  template:\n    spec: {{restartPolicy: Never, containers: [{{name: main, image: \"example.com/{name}:1\"}}], {pod} }}\n",
        hook(events)
    )
}

/// The metadata fields that make an object a hook.
pub fn hook(events: &str) -> String {
    match events {
        "" => String::new(),
        _ => format!("annotations: {{helm.sh/hook: \"{events}\", helm.sh/hook-delete-policy: hook-succeeded}}"),
    }
}

/// A hook with this weight.
pub fn weighted(hook: &str, weight: &str) -> String {
    hook.replace("annotations: {", &format!("annotations: {{helm.sh/hook-weight: '{weight}', "))
}

/// A cluster-scoped CRD of `example.com/v1`, whose spec has these properties.
pub fn crd(kind: &str, properties: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    format!(
        "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: {plural}.example.com}}\nspec:\n  group: example.com\n  names: {{kind: {kind}, plural: {plural}}}\n  scope: Cluster\n  versions:\n    - name: v1\n      served: true\n      storage: true\n      schema:\n        openAPIV3Schema:\n          type: object\n          properties:\n            spec:\n              type: object\n              properties: {{ {properties} }}\n"
    )
}

pub fn resource(kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: example.com/v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{ {spec} }}\n")
}

/// An object with any further `metadata` fields, and a `body` of top-level fields.
pub fn manifest(api_version: &str, kind: &str, name: &str, metadata: &str, body: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}, {metadata} }}\n{body}\n")
}

/// A ServiceAccount with a role and a binding, all hooks for `events`.
pub fn access(name: &str, events: &str) -> String {
    let metadata = format!("metadata: {{name: {name}, {} }}", hook(events));
    let rbac = "apiVersion: rbac.authorization.k8s.io/v1";
    format!(
        "---\napiVersion: v1\nkind: ServiceAccount\n{metadata}\n---\n{rbac}\nkind: Role\n{metadata}\n---\n{rbac}\nkind: RoleBinding\n{metadata}\n\
         roleRef: {{kind: Role, name: {name}}}\nsubjects: [{{kind: ServiceAccount, name: {name}}}]\n"
    )
}

/// The CRD of Widgets, and a Deployment `operator`.
pub fn widget_operator() -> String {
    crd("Widget", "") + &deployment("operator", "")
}

pub fn claim(name: &str, class: &str) -> String {
    let spec =
        format!("storageClassName: {class}, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}} }}");
    manifest("v1", "PersistentVolumeClaim", name, "", &format!("spec: {{{spec} }}"))
}

/// The body of a configuration with one webhook. `service` answers it.
pub fn webhook(service: &str, fields: &str) -> String {
    let required = "name: a.example.com, sideEffects: None, admissionReviewVersions: [v1]";
    format!("webhooks: [{{{required}, clientConfig: {{service: {{name: {service}, namespace: w}} }}, {fields} }}]")
}
