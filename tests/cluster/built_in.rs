//! Our check of Kubernetes' own kinds agrees with a server-side apply, on every small mistake in some objects.

use aicr::KubernetesVersion;
use serde_json::{Value, json};

use crate::harness::kubernetes::Kubernetes;
use crate::support::{manifest, parse, parse_all};

const OBJECTS: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default, labels: {a: b}, annotations: {c: d}}
spec:
  replicas: 2
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {pool: system}
      tolerations: [{key: a, operator: Exists, effect: NoSchedule}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
      containers:
        - name: main
          image: example.com/web:1
          imagePullPolicy: Always
          args: [a]
          env: [{name: A, value: b}, {name: B, valueFrom: {secretKeyRef: {name: s, key: k}}}]
          ports: [{name: http, containerPort: 80, protocol: TCP}]
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: 1}}
          readinessProbe: {httpGet: {path: /, port: http}}
          volumeMounts: [{name: data, mountPath: /data, readOnly: true}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: tick, namespace: default}
spec:
  schedule: "@daily"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: default}
spec: {type: ClusterIP, ports: [{port: 80, protocol: TCP, targetPort: 8080}]}
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: default}
data: {a: YQ==}
stringData: {b: c}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "a:B", namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}
subjects: [{kind: ServiceAccount, name: a}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, namespace: default}
spec: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: example.com/disk
parameters: {a: b}
allowVolumeExpansion: true
"#;

fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        Value::Array(all) => all.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, child)| pointers(child, &format!("{at}/{key}")));
    [at.to_owned()].into_iter().chain(below).collect()
}

fn patched(object: &Value, operation: Value) -> Option<Value> {
    let mut changed = object.clone();
    json_patch::patch(&mut changed, &serde_json::from_value::<json_patch::Patch>(json!([operation])).unwrap()).ok()?;
    Some(changed)
}

/// Whether the server's reason is about the form of an object, where we must always agree with it.
fn is_about_form(reason: &str) -> bool {
    [
        "not declared in schema",
        "failed to create typed patch",
        "duplicate entries",
        "cannot unmarshal",
        "quantities must",
        "illegal base64",
    ]
    .iter()
    .any(|sign| reason.contains(sign))
}

#[test]
#[ignore = "needs a cluster"]
fn every_small_mistake() {
    let (cluster, version) = (Kubernetes::bare(), KubernetesVersion::parse("1.34").unwrap());
    let (mut accepted, mut caught, mut left) = (0, 0, Vec::new());
    for object in parse_all(OBJECTS) {
        cluster.api.try_apply(&object, "&dryRun=All").unwrap();
        for path in pointers(&object, "") {
            if ["/apiVersion", "/kind", "/metadata", "/metadata/name", "/metadata/namespace"].contains(&path.as_str()) {
                continue;
            }
            let others = [json!("Not valid!"), json!("2"), json!(70000), json!(0.5), json!(true), json!([]), json!({})];
            let mut operations = Vec::from(others.map(|value| json!({"op": "replace", "path": path, "value": value})));
            operations.push(json!({"op": "remove", "path": path}));
            operations.push(json!({"op": "add", "path": format!("{path}/misplaced"), "value": "a"}));
            operations.push(json!({"op": "copy", "from": format!("{path}/0"), "path": format!("{path}/-")}));
            for operation in operations {
                let Some(changed) = patched(&object, operation.clone()).filter(|each| each["kind"].is_string()) else {
                    continue;
                };
                let ours = aicr::validate_built_in(&version, &changed);
                match cluster.api.try_apply(&changed, "&dryRun=All") {
                    Ok(_) => {
                        assert!(
                            ours.is_empty(),
                            "the server takes {operation} of {}, and we say {ours:?}",
                            object["kind"]
                        );
                        accepted += 1;
                    }
                    Err(_) if !ours.is_empty() => caught += 1,
                    Err((_, reason)) => {
                        assert!(!is_about_form(&reason), "we take {operation} of {}: {reason}", object["kind"]);
                        left.push(format!("{} {operation}", object["kind"]));
                    }
                }
            }
        }
    }
    eprintln!(
        "built-in kinds: agreed on {accepted} valid and {caught} invalid objects; {} left to the server",
        left.len()
    );
    assert!(accepted > 100 && left.len() * 20 < caught, "{left:#?}");
}

#[test]
#[ignore = "needs a cluster"]
fn rules_about_a_whole_object() {
    let (cluster, version) = (Kubernetes::bare(), KubernetesVersion::parse("1.34").unwrap());
    let map = |name: &str, data: Value| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}, "data": data});
    let deployment = |from: &str, to: &str| parse(&OBJECTS.split("---").next().unwrap().replace(from, to));
    let other = |api_version, kind, body| parse(&manifest(api_version, kind, "a", "namespace: default", body));
    for (object, is_valid) in [
        (map("a.b", json!({"a": "x".repeat(1 << 20)})), true),
        (map("a", json!({"a": "x".repeat((1 << 20) + 1)})), false),
        (map("A", json!({})), false),
        (map("a", json!({"a/b": ""})), false),
        (deployment("cpu: 1}", "cpu: 0.5}"), true),
        (deployment("cpu: 1}", "cpu: 499m}"), false),
        (deployment("1Gi", "1e9"), true),
        (deployment("1Gi", "1GB"), false),
        (deployment("type: RollingUpdate", "type: Recreate"), false),
        (deployment("{name: B, ", "{name: B, value: a, "), false),
        (deployment("name: http, ", "name: a-port-name-too-long, "), false),
        (deployment("protocol: TCP}", "protocol: UDP}, {containerPort: 80}"), true),
        (deployment("protocol: TCP}", "protocol: TCP}, {containerPort: 80}"), false),
        (deployment("cpu: 500m", "nvidia.com/gpu: 1"), false),
        (deployment("cpu: 1}", "nvidia.com/gpu: 0.5}"), false),
        (deployment("cpu: 1}", "nvidia.com/gpu: 1}"), true),
        (deployment("Exists", "Exists, value: a"), false),
        (deployment("nodeSelector:", "restartPolicy: Never\n      nodeSelector:"), false),
        (deployment("nodeSelector:", "initContainers: [{name: main, image: a}]\n      nodeSelector:"), false),
        (deployment("{httpGet:", "{exec: {command: [a]}, httpGet:"), false),
        (deployment("persistentVolumeClaim:", "emptyDir: {}, persistentVolumeClaim:"), false),
        (other("v1", "Service", "spec: {ports: [{port: 80, nodePort: 30080}]}"), false),
        (other("v1", "Service", "spec: {ports: [{port: 80}, {port: 81}]}"), false),
        (other("policy/v1", "PodDisruptionBudget", "spec: {minAvailable: 1, maxUnavailable: 1}"), false),
        (
            other(
                "rbac.authorization.k8s.io/v1",
                "ClusterRoleBinding",
                "roleRef: {kind: ClusterRole, name: a}\nsubjects: [{kind: ServiceAccount, name: a}]",
            ),
            false,
        ),
        // It came with 1.35.
        (deployment("nodeSelector:", "workloadRef: {name: a}\n      nodeSelector:"), false),
    ] {
        let (ours, servers) =
            (aicr::validate_built_in(&version, &object), cluster.api.try_apply(&object, "&dryRun=All"));
        assert_eq!([ours.is_empty(), servers.is_ok()], [is_valid; 2], "{ours:?} {:?}", servers.err());
    }
}
