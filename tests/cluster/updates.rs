//! An update is a hazard exactly if a real API server refuses it, as each controller applies it.

use serde_json::{Value, json};

use crate::harness::api::namespace;
use crate::harness::kubernetes::Kubernetes;
use crate::support::{Project, crd, items, parse, text, to_yaml};

const POD: &str = "selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b, c: d}}, spec: {containers: [{name: a, image: a}]}}";
const CLAIM: &str = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}";
const AFFINITY: &str = "{required: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}";

/// Each object, with merge patches of it that are separated by `|`.
fn cases() -> Vec<(&'static str, String, String)> {
    let case = |api, body: &str, patches: &str| {
        let fill = |text: &str| text.replace("POD", POD).replace("CLAIM", CLAIM).replace("AFFINITY", AFFINITY);
        (api, fill(body), fill(patches))
    };
    let selector = "spec: {selector: {matchLabels: {c: d}}} | spec: {minReadySeconds: 1}";
    let recreate = "spec: {strategy: {type: Recreate, rollingUpdate: null}}";
    let on_delete = "spec: {updateStrategy: {type: OnDelete}}";
    let binding = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: a}";
    let request = "devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}";
    let other_request = |fields: &str| format!("devices: {{requests: [{{name: a, exactly: {{{fields}}}}}]}}");
    vec![
        case("apps/v1/Deployment", "spec: {POD}", &format!("{selector} | {recreate}")),
        case("apps/v1/Deployment", "spec: {POD, strategy: {rollingUpdate: {maxSurge: 1}}}", recreate),
        case(
            "apps/v1/Deployment",
            "spec: {POD, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}}",
            recreate,
        ),
        case("apps/v1/Deployment", "spec: {POD, strategy: {type: Recreate}}", "spec: {strategy: null}"),
        case("apps/v1/DaemonSet", "spec: {POD}", &format!("{selector} | {on_delete}")),
        case("apps/v1/ReplicaSet", "spec: {POD}", selector),
        case("apps/v1/StatefulSet", "spec: {POD, updateStrategy: {type: RollingUpdate}}", on_delete),
        case(
            "apps/v1/StatefulSet",
            "spec: {POD, serviceName: a, volumeClaimTemplates: [{metadata: {name: d}, spec: {CLAIM}}]}",
            &format!(
                "{selector} | {on_delete} | spec: {{serviceName: b}} | spec: {{podManagementPolicy: Parallel}} \
                 | spec: {{podManagementPolicy: OrderedReady}} | spec: {{revisionHistoryLimit: 1}} | spec: {{volumeClaimTemplates: []}} \
                 | spec: {{volumeClaimTemplates: [{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: d}}, spec: {{{}}}}}]}}",
                CLAIM.replace("1Gi", "1024Mi")
            ),
        ),
        case(
            "apps/v1/StatefulSet",
            "spec: {POD, volumeClaimTemplates: [{metadata: {name: d}, spec: {CLAIM}}]}",
            "spec: {volumeClaimTemplates: [{metadata: {name: d}, spec: {CLAIM, storageClassName: ''}}]} \
             | spec: {volumeClaimTemplates: [{metadata: {name: d, labels: {a: ''}}, spec: {CLAIM}}]} \
             | spec: {volumeClaimTemplates: [{metadata: {name: d, labels: {}}, spec: {CLAIM, volumeName: ''}}]}",
        ),
        case("v1/PersistentVolumeClaim", "spec: {CLAIM, storageClassName: ''}", "spec: {storageClassName: null}"),
        case("apps/v1/ControllerRevision", "revision: 1, data: {a: b}", "data: {a: c} | revision: 2"),
        case("v1/ConfigMap", "data: {a: b}", "data: {a: c} | immutable: true"),
        case(
            "v1/ConfigMap",
            "data: {a: b}, immutable: true",
            "data: {a: c} | data: {c: ''} | immutable: false | binaryData: {b: YQ==}",
        ),
        case("v1/Secret", "data: {a: YQ==}", "type: Opaque | type: other | data: {a: Yg==}"),
        case("v1/Secret", "data: {a: YQ==}, immutable: true", "data: {a: Yg==}"),
        case("v1/Node", "spec: {providerID: a}", "spec: {providerID: b} | spec: {podCIDR: 10.0.0.0/24}"),
        case(
            "v1/Service",
            "spec: {ports: [{port: 80}]}",
            "spec: {clusterIP: None} | spec: {type: NodePort} | spec: {type: LoadBalancer, loadBalancerClass: a} | spec: {type: ExternalName, externalName: a}",
        ),
        case(
            "v1/Service",
            "spec: {ports: [{port: 80}], clusterIP: None}",
            "spec: {clusterIP: null} | spec: {clusterIP: null, type: ExternalName, externalName: a} | spec: {clusterIP: null, type: NodePort} | spec: {clusterIP: 127.96.0.99}",
        ),
        case(
            "v1/Service",
            "spec: {ports: [{port: 80}], type: LoadBalancer, externalTrafficPolicy: Local}",
            "spec: {loadBalancerClass: a} | spec: {healthCheckNodePort: 30001} | spec: {type: ClusterIP, externalTrafficPolicy: null}",
        ),
        case(
            "v1/Pod",
            "spec: {containers: [{name: a, image: a}]}",
            "spec: {hostname: a} | spec: {containers: [{name: a, image: b}]} | spec: {activeDeadlineSeconds: 5}",
        ),
        case(
            "v1/PersistentVolumeClaim",
            "spec: {CLAIM, storageClassName: a}",
            "spec: {accessModes: [ReadWriteMany]} | spec: {storageClassName: b} | spec: {volumeMode: Block} | spec: {volumeMode: Filesystem} \
             | spec: {selector: {matchLabels: {a: b}}} | spec: {dataSource: {kind: PersistentVolumeClaim, name: a}} | spec: {volumeName: a} \
             | spec: {resources: {requests: {storage: 1G}}} | spec: {resources: {requests: {storage: 1024Mi}}} | spec: {resources: {limits: {storage: 2Gi}}}",
        ),
        case(
            "v1/PersistentVolume",
            "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, iscsi: {targetPortal: a, iqn: 'iqn.2001-04.com.example:a', lun: 1}}",
            "spec: {iscsi: {lun: 2}} | spec: {volumeMode: Block} | spec: {capacity: {storage: 2Gi}} | spec: {storageClassName: a} \
             | spec: {persistentVolumeReclaimPolicy: Delete} | spec: {nodeAffinity: AFFINITY} | spec: {accessModes: [ReadOnlyMany]}",
        ),
        case(
            "v1/PersistentVolume",
            "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: a, volumeHandle: a}, nodeAffinity: AFFINITY}",
            "spec: {nodeAffinity: null} | spec: {csi: {volumeHandle: b}} | spec: {csi: {controllerExpandSecretRef: {name: a, namespace: a}}}",
        ),
        case(
            "v1/ResourceQuota",
            "spec: {hard: {pods: '1'}, scopes: [BestEffort, Terminating]}",
            "spec: {scopes: [BestEffort]} | spec: {scopes: [Terminating, BestEffort]} | spec: {scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: Exists}]}}",
        ),
        case(
            "rbac.authorization.k8s.io/v1/RoleBinding",
            binding,
            "roleRef: {name: b} | subjects: [{kind: User, name: a}]",
        ),
        case(
            "rbac.authorization.k8s.io/v1/ClusterRoleBinding",
            binding,
            "roleRef: {name: b} | roleRef: {apiGroup: ''}",
        ),
        case("discovery.k8s.io/v1/EndpointSlice", "addressType: IPv4, endpoints: []", "addressType: IPv6"),
        case("networking.k8s.io/v1/IngressClass", "spec: {controller: a.io/a}", "spec: {controller: a.io/b}"),
        case(
            "networking.k8s.io/v1/ServiceCIDR",
            "spec: {cidrs: [10.1.0.0/24]}",
            "spec: {cidrs: [10.2.0.0/24]} | spec: {cidrs: [10.1.0.0/24, 'fd00::/112']}",
        ),
        case("node.k8s.io/v1/RuntimeClass", "handler: a", "handler: b | overhead: {podFixed: {cpu: '1'}}"),
        case(
            "resource.k8s.io/v1/ResourceClaim",
            &format!("spec: {{{request}}}"),
            &format!(
                "spec: {{{}}} | spec: {{{}}}",
                other_request("deviceClassName: b"),
                other_request("deviceClassName: a, count: 1")
            ),
        ),
        case(
            "resource.k8s.io/v1/ResourceClaimTemplate",
            &format!("spec: {{spec: {{{request}}}}}"),
            &format!("spec: {{spec: {{{}}}}}", other_request("deviceClassName: b")),
        ),
        case(
            "resource.k8s.io/v1/ResourceSlice",
            "spec: {driver: a.io, nodeName: a, pool: {name: a, generation: 1, resourceSliceCount: 1}}",
            "spec: {driver: b.io} | spec: {nodeName: b} | spec: {pool: {name: b}} | spec: {pool: {generation: 2}}",
        ),
        case(
            "scheduling.k8s.io/v1/PriorityClass",
            "value: 1",
            "value: 2 | preemptionPolicy: Never | preemptionPolicy: PreemptLowerPriority | description: a",
        ),
        case(
            "storage.k8s.io/v1/CSIDriver",
            "spec: {podInfoOnMount: true}",
            "spec: {attachRequired: false} | spec: {attachRequired: true} | spec: {volumeLifecycleModes: [Ephemeral]} | spec: {podInfoOnMount: false}",
        ),
        case(
            "storage.k8s.io/v1/CSIStorageCapacity",
            "storageClassName: a",
            "storageClassName: b | nodeTopology: {matchLabels: {a: b}} | capacity: 1Gi",
        ),
        case(
            "storage.k8s.io/v1/StorageClass",
            "provisioner: a",
            "provisioner: b | parameters: {a: ''} | parameters: {} | parameters: {a: b} | reclaimPolicy: Retain | reclaimPolicy: Delete | volumeBindingMode: WaitForFirstConsumer | allowVolumeExpansion: true",
        ),
        case(
            "storage.k8s.io/v1/VolumeAttachment",
            "spec: {attacher: a, nodeName: a, source: {persistentVolumeName: a}}",
            "spec: {nodeName: b}",
        ),
        case(
            "storage.k8s.io/v1/VolumeAttributesClass",
            "driverName: a, parameters: {a: b}",
            "driverName: b | parameters: {a: c}",
        ),
        case(
            "example.com/v1/Widget",
            "spec: {fixed: a, grows: 2, set: [a, b], keyed: [{k: a, v: a}], loose: [a]}",
            "spec: {fixed: b} | spec: {fixed: null} | spec: {filled: b} | spec: {filled: a} | spec: {grows: 1} | spec: {grows: 3} | spec: {set: [b, a]} | spec: {set: [a]} \
             | spec: {keyed: [{k: '0', v: b}, {k: a, v: a}]} | spec: {keyed: [{k: '0', v: a}, {k: a, v: b}]} | spec: {loose: null} | spec: {loose: [b]}",
        ),
        case(
            "example.com/v1/Widget",
            "spec: {once: a, size: 2, loose: [a – b]}",
            "spec: {once: b} | spec: {size: 1} | spec: {size: 3} | spec: {modern: legacy} | spec: {modern: new}",
        ),
        case(
            "example.com/v1/Widget",
            "spec: {size: 2, modern: new, raw: {created: null}}",
            "spec: {size: 1} | spec: {once: a}",
        ),
    ]
}

fn widgets() -> Value {
    let same = "x-kubernetes-validations: [{rule: self == oldSelf}]";
    let optional = |rule: &str| format!("x-kubernetes-validations: [{{rule: \"{rule}\", optionalOldSelf: true}}]");
    let once = optional("!oldSelf.hasValue() || self == oldSelf.value()");
    let modern = optional("oldSelf.orValue('') == 'legacy' || self != 'legacy'");
    let word = "type: string, maxLength: 9";
    let mut definition = parse(&crd(
        "Widget",
        &format!(
            "once: {{{word}, {once}}}, modern: {{{word}, {modern}}}, size: {{type: integer}}, \
             raw: {{type: object, x-kubernetes-preserve-unknown-fields: true}}, fixed: {{{word}, {same}}}, filled: {{{word}, default: a, {same}}}, grows: {{type: number, x-kubernetes-validations: [{{rule: self >= oldSelf}}]}}, \
             set: {{type: array, maxItems: 9, items: {{{word}}}, x-kubernetes-list-type: set, {same}}}, loose: {{type: array, items: {{{word}}}}}, \
             keyed: {{type: array, maxItems: 9, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], \
             items: {{type: object, required: [k], properties: {{k: {{{word}}}, v: {{{word}, {same}}} }} }} }}"
        ),
    ));
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["x-kubernetes-validations"] = json!([{"rule": "has(self.loose) == has(oldSelf.loose)"}, {"rule": "!has(self.size) || self.size >= oldSelf.size"}]);
    definition
}

fn pairs() -> Vec<[Value; 2]> {
    let mut pairs = Vec::new();
    for (api, body, patches) in cases() {
        let (api_version, kind) = api.rsplit_once('/').unwrap();
        for patch in patches.split(" | ") {
            let metadata = format!("metadata: {{name: it{}, namespace: w}}", pairs.len());
            let before = parse(&format!("{{apiVersion: {api_version}, kind: {kind}, {metadata}, {body}}}"));
            let mut after = before.clone();
            json_patch::merge(&mut after, &parse(&format!("{{{patch}}}")));
            pairs.push([before, after]);
        }
    }
    pairs
}

fn assert_agreement(target: &str, apply_flags: &[&str]) {
    let (cluster, pairs) = (Kubernetes::bare(), pairs());
    cluster.api.apply_all(&[namespace("w"), widgets()]);
    crate::harness::until("the CRD to be served", || cluster.api.path_of(&pairs.last().unwrap()[0]).is_some());
    let project = Project::of_manifests("", "allowSecrets: ['*']");
    project.append("aicr.yaml", &format!("target: {target}\nargocd: {{includes: [EndpointSlice]}}\n"));
    // What kubectl prints of each object that it applied.
    let apply = |side: usize| {
        let documents: String = pairs.iter().map(|pair| format!("---\n{}", to_yaml(&pair[side]))).collect();
        project.write("recipes/objects.yaml", &(to_yaml(&widgets()) + &documents));
        project.write("../applied.yaml", &documents);
        let mut kubectl = cluster.command("kubectl");
        kubectl
            .args(["apply", "--output=name", "--filename"])
            .arg(project.home.path().join("applied.yaml"))
            .args(apply_flags);
        crate::support::Run::of(&mut kubectl)
    };
    apply(0).ok();
    project.compile();
    project.commit_all();
    let applied = apply(1);
    let review = project.aicr("diff --base HEAD --format json").exits(1).json();
    let hazards = items(&review["hazards"]);
    let mut disagreements = Vec::new();
    for [before, after] in &pairs {
        let name = text(&after["metadata"]["name"]);
        let is_ignored = || {
            let arguments = ["get", "service", name, "--namespace=w", "--output=jsonpath={.spec.clusterIP}"];
            crate::support::Run::of(cluster.command("kubectl").args(arguments)).ok().stdout == "None"
        };
        let leaves_headless = before["spec"]["clusterIP"] == "None" && after["spec"]["clusterIP"].is_null();
        let is_refused = !applied.stdout.lines().any(|line| line.ends_with(&format!("/{name}")))
            || (leaves_headless && is_ignored());
        let is_hazard = hazards.iter().any(|hazard| text(&hazard["name"]).contains(&format!("/{name}@")));
        if is_refused != is_hazard {
            disagreements.push(format!("refused: {is_refused}; {before} to {after}"));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(hazards.len() > 50 && pairs.len() - hazards.len() > 40);
}

#[test]
#[ignore = "needs a cluster"]
fn on_the_server_as_flux_applies() {
    assert_agreement("flux", &["--server-side", "--force-conflicts"]);
}

#[test]
#[ignore = "needs a cluster"]
fn on_the_client_as_argocd_applies() {
    assert_agreement("argocd", &[]);
}
