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

/// In a container, in its pod, or in the workload's own spec. Each line has what is valid, and then what is not.
const IN_A_WORKLOAD: &str = r#"
container | ports: [{name: a, containerPort: 80}, {name: b, containerPort: 81}] | ports: [{name: a, containerPort: 80}, {name: a, containerPort: 81}]
container | ports: [{containerPort: 1}] | ports: [{containerPort: 0}]
container | resources: {limits: {example.com/gpu: 1, ephemeral-storage: 1Gi}} | resources: {limits: {gpu: 1}}
container | readinessProbe: {tcpSocket: {port: 80}, successThreshold: 2} | livenessProbe: {tcpSocket: {port: 80}, successThreshold: 2}
container | livenessProbe: {httpGet: {port: 80, scheme: HTTPS}} | livenessProbe: {httpGet: {port: 80, scheme: https}}
container | securityContext: {privileged: false, allowPrivilegeEscalation: false} | securityContext: {privileged: true, allowPrivilegeEscalation: false}
container | env: [{name: A, valueFrom: {fieldRef: {fieldPath: "metadata.labels['a/b']"}}}] | env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.nodename}}}]
container | envFrom: [{secretRef: {name: a}}] | envFrom: [{secretRef: {name: ""}}]
container | env: [{name: A, valueFrom: {configMapKeyRef: {name: a, key: a}}}] | env: [{name: A, valueFrom: {configMapKeyRef: {key: a}}}]
container | env: [] | env: [null]
container | volumeMounts: [{name: data, mountPath: /a, subPath: b}] | volumeMounts: [{name: data, mountPath: /a, subPath: /b}]
container | volumeMounts: [{name: data, mountPath: /a}] | volumeMounts: [{name: other, mountPath: /a}]
pod | volumes: [{name: a, secret: {secretName: a}}] | volumes: [{name: a, secret: {}}]
pod | volumes: [{name: a, configMap: {name: a, defaultMode: 511}}] | volumes: [{name: a, configMap: {name: a, defaultMode: 644}}]
pod | volumes: [{name: a, hostPath: {path: /a, type: ""}}] | volumes: [{name: a, hostPath: {path: /a, type: Dir}}]
pod | tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 5}] | tolerations: [{operator: Exists, tolerationSeconds: 5}]
pod | dnsPolicy: Default | dnsPolicy: default
pod | affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {topologyKey: a}}]}} | affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {topologyKey: a}}]}}
pod | topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule}] | topologySpreadConstraints: [{maxSkew: 1, topologyKey: a}]
pod | initContainers: [{name: i, image: a, restartPolicy: Always, startupProbe: {tcpSocket: {port: 80}}}] | initContainers: [{name: i, image: a, startupProbe: {tcpSocket: {port: 80}}}]
pod | hostNetwork: true, containers: [{name: a, image: a, ports: [{containerPort: 80, hostPort: 80}]}] | hostNetwork: true, containers: [{name: a, image: a, ports: [{containerPort: 80, hostPort: 81}]}]
Deployment | strategy: {rollingUpdate: {maxSurge: 0}} | strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}
Deployment | selector: {matchLabels: null, matchExpressions: [{key: a, operator: Exists}]} | selector: {matchLabels: null}
DaemonSet | updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}} | updateStrategy: {rollingUpdate: {maxSurge: 1}}
DaemonSet | updateStrategy: {type: OnDelete, rollingUpdate: {maxSurge: 1}} | updateStrategy: {type: Recreate}
StatefulSet | updateStrategy: {rollingUpdate: {partition: 0}} | updateStrategy: {type: OnDelete, rollingUpdate: {partition: 0}}
StatefulSet | volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}] | volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce]}}]
"#;

const IN_OTHER_KINDS: &str = r#"
v1/PersistentVolumeClaim | spec: {accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1}}} | spec: {accessModes: [RWO], resources: {requests: {storage: 1}}}
v1/PersistentVolumeClaim | spec: {accessModes: [ReadOnlyMany], resources: {requests: {storage: 1}}} | spec: {accessModes: [ReadOnlyMany], resources: {}}
v1/PersistentVolume | spec: {capacity: {storage: 1}, accessModes: [ReadWriteOnce], hostPath: {path: /a}} | spec: {capacity: {storage: 1}, accessModes: [ReadWriteOnce], local: {path: /a}}
v1/Service | spec: {type: NodePort, externalTrafficPolicy: Local, ports: [{port: 80}]} | spec: {externalTrafficPolicy: Local, ports: [{port: 80}]}
v1/Service | spec: {ports: [{name: 9-is-fine-and-so-is-a-long-name, port: 80}]} | spec: {ports: [{name: http_metrics, port: 80}]}
v1/Service | spec: {ports: [{name: a, port: 80}, {name: b, port: 81}]} | spec: {ports: [{name: a, port: 80}, {name: a, port: 81}]}
v1/Service | spec: {clusterIP: None} | spec: {clusterIP: None, type: LoadBalancer, ports: [{port: 80}]}
v1/Service | spec: {clusterIP: None, selector: {a: b}} | spec: {clusterIP: None, selector: {a: b c}}
v1/Secret | type: kubernetes.io/tls, data: {tls.crt: ""}, stringData: {tls.key: ""} | type: kubernetes.io/tls, stringData: {cert: a}
v1/ConfigMap | metadata: {annotations: {Example.com/A: b}} | metadata: {annotations: {a/b/c: d}}
batch/v1/CronJob | spec: {schedule: "*/90 0-23,1 ? JAN-dec 0-6", JOB} | spec: {schedule: "0 2 * * 7", JOB}
batch/v1/CronJob | spec: {schedule: "@daily", concurrencyPolicy: Forbid, JOB} | spec: {schedule: "@daily", concurrencyPolicy: forbid, JOB}
autoscaling/v2/HorizontalPodAutoscaler | spec: {maxReplicas: 3, TARGET} | spec: {minReplicas: 3, TARGET}
autoscaling/v2/HorizontalPodAutoscaler | spec: {minReplicas: 3, maxReplicas: 3, TARGET} | spec: {minReplicas: 4, maxReplicas: 3, TARGET}
policy/v1/PodDisruptionBudget | spec: {minAvailable: 1%} | spec: {minAvailable: "1"}
rbac.authorization.k8s.io/v1/Role | rules: [{apiGroups: [""], resources: [pods], verbs: [get]}] | rules: [{resources: [pods], verbs: [get]}]
rbac.authorization.k8s.io/v1/Role | rules: [] | rules: [{nonResourceURLs: [/metrics], verbs: [get]}]
rbac.authorization.k8s.io/v1/ClusterRole | rules: [{nonResourceURLs: [/metrics], verbs: [get]}] | rules: [{apiGroups: [""], verbs: [get]}]
rbac.authorization.k8s.io/v1/ClusterRoleBinding | roleRef: {kind: ClusterRole, name: a} | roleRef: {kind: Role, name: a}
rbac.authorization.k8s.io/v1/RoleBinding | ROLE, subjects: [{kind: User, name: a, apiGroup: rbac.authorization.k8s.io}] | ROLE, subjects: [{kind: ServiceAccount, name: a, apiGroup: rbac.authorization.k8s.io}]
rbac.authorization.k8s.io/v1/RoleBinding | ROLE, subjects: [{kind: ServiceAccount, name: a, apiGroup: ""}] | ROLE, subjects: [{kind: ServiceAccount}]
networking.k8s.io/v1/Ingress | spec: {rules: [{host: "*.example.com"}]} | spec: {rules: [{host: "https://example.com"}]}
networking.k8s.io/v1/NetworkPolicy | spec: {ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8}}]}]} | spec: {ingress: [{from: [{ipBlock: {cidr: 10.0.0.1}}]}]}
networking.k8s.io/v1/NetworkPolicy | spec: {ingress: [{ports: [{protocol: UDP}]}]} | spec: {ingress: [{ports: [{protocol: udp}]}]}
scheduling.k8s.io/v1/PriorityClass | value: 1000000000 | value: 1000000001
node.k8s.io/v1/RuntimeClass | handler: a | overhead: {}
storage.k8s.io/v1/StorageClass | provisioner: a, reclaimPolicy: Retain | provisioner: a, reclaimPolicy: retain
admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration | webhooks: [{WEBHOOK, sideEffects: None}] | webhooks: [{WEBHOOK}]
apiextensions.k8s.io/v1/CustomResourceDefinition | metadata: {name: as.example.com}, spec: {DEFINITION} | metadata: {name: a.example.com}, spec: {DEFINITION}
"#;

fn with_fields(mut object: Value, pointer: &str, fields: &str) -> Value {
    json_patch::merge(object.pointer_mut(pointer).unwrap(), &parse(&format!("{{{fields}}}")));
    object
}

fn workload_with(place: &str, fields: &str) -> Vec<Value> {
    let workload = |kind: &str| {
        let pod = "{volumes: [{name: data, emptyDir: {}}], containers: [{name: a, image: a}]}";
        let spec = format!(
            "spec: {{selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, spec: {pod}}}}}"
        );
        parse(&manifest("apps/v1", kind, "a", "namespace: default", &spec))
    };
    let pointer = match place {
        "container" => "/spec/template/spec/containers/0",
        "pod" => "/spec/template/spec",
        kind => return vec![with_fields(workload(kind), "/spec", fields)],
    };
    ["Deployment", "StatefulSet"].map(|kind| with_fields(workload(kind), pointer, fields)).into()
}

fn other_kind_with(api: &str, fields: &str) -> Vec<Value> {
    let parts = [
        ("JOB", "jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}"),
        ("TARGET", "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}"),
        ("ROLE", "roleRef: {kind: Role, name: a}"),
        (
            "WEBHOOK",
            "name: a.example.com, admissionReviewVersions: [v1], clientConfig: {service: {name: a, namespace: a}}",
        ),
        (
            "DEFINITION",
            "group: example.com, scope: Cluster, names: {kind: A, plural: as}, \
             versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]",
        ),
    ];
    let fields = parts.iter().fold(fields.to_owned(), |fields, (name, part)| fields.replace(name, part));
    let (api_version, kind) = api.rsplit_once('/').unwrap();
    vec![with_fields(parse(&manifest(api_version, kind, "a", "namespace: default", "")), "", &fields)]
}

#[test]
#[ignore = "needs a cluster"]
fn everyday_mistakes_and_their_valid_neighbours() {
    let (cluster, version) = (Kubernetes::bare(), KubernetesVersion::parse("1.34").unwrap());
    let mut disagreements = Vec::new();
    let tables = [(IN_A_WORKLOAD, workload_with as fn(&str, &str) -> Vec<Value>), (IN_OTHER_KINDS, other_kind_with)];
    for (table, objects_with) in tables {
        for line in table.trim().lines() {
            let [place, valid, invalid] = line.split(" | ").collect::<Vec<_>>()[..] else { panic!("{line}") };
            for (fields, is_valid) in [(valid, true), (invalid, false)] {
                for object in objects_with(place, fields) {
                    let ours = aicr::validate_built_in(&version, &object);
                    let servers = cluster.api.try_apply(&object, "&dryRun=All").err();
                    if [ours.is_empty(), servers.is_none()] != [is_valid; 2] {
                        disagreements.push(format!("{} {fields}: {ours:?} {servers:?}", object["kind"]));
                    }
                }
            }
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}
