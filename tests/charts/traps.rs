//! Faults that people doing this job have met, each with the smallest chart that shows it.

use serde_json::{Value, json};

use crate::support::{
    CONFIG_MAP, Project, SYNC_WAVE, access, annotation_keys, crd, deployment, hook, job, resource, sync_wave,
};

const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

fn compiled(template: &str, fields: &str) -> Project {
    let project = Project::of_chart(template, fields);
    project.compile();
    let output = project.tree("out").into_values().collect::<String>();
    assert!(!output.contains("helm.sh/hook") && !output.contains("helm.sh/resource-policy"));
    project
}

fn stage(project: &Project, kind: &str, name: &str) -> Option<String> {
    project.find(kind, name).map(|(stage, _)| stage.trim_start_matches("w/").to_owned())
}

fn secret(metadata: &str, data: &str) -> String {
    format!("---\napiVersion: v1\nkind: Secret\nmetadata: {{name: login, {metadata} }}\ndata:\n  {data}\n")
}

fn webhook(bundle: &str) -> String {
    format!(
        "---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {{name: hook}}\nwebhooks:\n  - name: a\n    sideEffects: None\n    admissionReviewVersions: [v1]\n    clientConfig:\n      caBundle: {bundle}\n"
    )
}

fn data_of(text: &str) -> Value {
    compiled(&CONFIG_MAP.replace(" {a: b}", &format!("\n{text}")), "").object("ConfigMap", "settings")["data"].take()
}

macro_rules! traps {
    ($(fn $name:ident() $body:block)*) => { $(#[test] #[ignore = "needs helm"] fn $name() $body)* };
}

traps! {
    fn a_jobs_account_is_an_ordinary_object_that_comes_with_it() {
        let project = compiled(&(access("maker", "pre-install") + &job("make", "pre-install", "serviceAccountName: maker") + &deployment("app", "")), "");
        for (kind, name) in [("ServiceAccount", "maker"), ("Role", "maker"), ("RoleBinding", "maker"), ("Job", "make")] {
            assert_eq!(stage(&project, kind, name).unwrap(), "setup");
        }
        assert!(project.wave("c", "w-setup") < project.wave("c", "w"));
    }

    fn a_hook_account_that_a_workload_uses_is_updated_in_place() {
        let upgrade = job("upgrade", "pre-upgrade", "serviceAccountName: app");
        let project = compiled(&(access("app", "pre-install,pre-upgrade") + &deployment("app", "serviceAccountName: app") + &upgrade), "hooks: {Job/upgrade: drop}");
        assert_eq!(annotation_keys(&project.object("ServiceAccount", "app")), [SYNC_WAVE]);
        assert!(project.find("RoleBinding", "app").is_some());
    }

    fn a_hook_resource_is_an_ordinary_object_in_a_later_wave() {
        let runtime = resource("Widget", "one", "").replace("name: one", &format!("name: one, {}", hook("pre-install,post-upgrade")));
        let project = compiled(&(crd("Widget", "") + &deployment("operator", "") + &runtime), "");
        assert_eq!(project.object("Widget", "one")["metadata"]["annotations"], json!({SYNC_WAVE: "10", SYNC_OPTIONS: "PruneLast=true"}));
        assert!(sync_wave(&project.object("Deployment", "operator")) < sync_wave(&project.object("Widget", "one")));
    }

    fn an_install_job_is_dropped_only_by_decision() {
        assert!(stage(&compiled(&job("apply", "post-install", ""), ""), "Job", "apply").is_some());
        assert!(stage(&compiled(&job("apply", "post-install", ""), "hooks: {Job/app*: drop}"), "Job", "apply").is_none());
    }

    fn an_upgrade_job_is_left_out_at_install_and_otherwise_follows_what_it_uses() {
        let template = access("app", "") + &job("migrate", "pre-upgrade", "serviceAccountName: app") + &deployment("app", "serviceAccountName: app");
        assert_eq!(stage(&compiled(&template, ""), "Job", "migrate"), None);
        let project = compiled(&template, "hooks: {Job/migrate: run}");
        assert_eq!([stage(&project, "ServiceAccount", "app"), stage(&project, "Job", "migrate")].map(Option::unwrap), ["setup", "setup"]);
    }

    fn a_post_install_job_does_not_wait_for_the_workloads() {
        let project = compiled(&(deployment("app", "volumes: [{name: a, secret: {secretName: made}}]") + &job("make", "post-install", "")), "");
        assert_eq!(stage(&project, "Job", "make"), stage(&project, "Deployment", "app"));
        assert!(sync_wave(&project.object("Job", "make")) <= sync_wave(&project.object("Deployment", "app")));
    }

    fn pre_install_jobs_keep_the_order_of_their_weights() {
        let weighted = |name: &str, weight: i8| job(name, "pre-install", "").replace("annotations: {", &format!("annotations: {{helm.sh/hook-weight: \"{weight}\", "));
        let project = compiled(&(weighted("late", 5) + &weighted("soon", -5)), "");
        assert_eq!([stage(&project, "Job", "soon"), stage(&project, "Job", "late")].map(Option::unwrap), ["setup", "setup-2"]);
    }

    fn delete_rollback_and_test_hooks_never_run_at_install() {
        let hooks = access("eraser", "") + &job("erase", "pre-delete", "serviceAccountName: eraser") + &job("undo", "post-rollback", "") + &job("probe", "test", "");
        let project = compiled(&(hooks.clone() + &job("both", "test,post-install", "")), "");
        assert_eq!(project.objects("argocd", "c").iter().map(|(_, object)| &object["kind"]).collect::<Vec<_>>(), ["Namespace", "Job"]);
        project.aicr("plan c").ok().says("cleanup Job/erase (pre-delete)").says("cleanup Role/eraser: created for Job/erase").says("run Job/both");
        Project::of_chart(&hooks, "hooks: {Job/undo: run}").aicr("compile").refused("must never run at install");
    }

    fn crds_and_large_objects_are_applied_on_the_server() {
        let project = compiled(&(CONFIG_MAP.replace("{a: b}", "\n  a: {{ repeat 300000 \"x\" }}") + &crd("Widget", "")), "");
        for (kind, name) in [("ConfigMap", "settings"), ("CustomResourceDefinition", "widgets")] {
            assert!(project.object(kind, name)["metadata"]["annotations"][SYNC_OPTIONS].as_str().unwrap().contains("ServerSideApply=true"));
        }
    }

    fn a_crd_that_moves_within_its_chart_stays_put_and_is_never_pruned() {
        let project = compiled(&crd("Widget", ""), "");
        let before = project.tree("out/argocd/c/manifests");
        project.write("recipes/w/crds/widget.yaml", &crd("Widget", ""));
        project.chart("w", "");
        project.compile();
        assert!(project.tree("out/argocd/c/manifests") == before);
        assert!(project.object("CustomResourceDefinition", "widgets")["metadata"]["annotations"][SYNC_OPTIONS].as_str().unwrap().contains("Prune=false,Delete=false"));
    }

    fn keep_protects_from_pruning_and_deletion_unless_an_operator_must_finalize() {
        let keep = |text: &str| text.replacen("metadata: {name:", "metadata: {annotations: {helm.sh/resource-policy: keep}, name:", 1);
        let project = Project::of_chart(&(keep(CONFIG_MAP) + &crd("Widget", "") + &deployment("operator", "") + &keep(&resource("Widget", "one", ""))), "");
        project.write("recipes/facts.yaml", "kind: Chart\nname: w\nkinds: {example.com/Widget: {finalizer: example.com/drain}}\n");
        project.compile();
        assert_eq!(project.object("ConfigMap", "settings")["metadata"]["annotations"][SYNC_OPTIONS], "Prune=false,Delete=false");
        assert_eq!(project.object("Widget", "one")["metadata"]["annotations"], json!({SYNC_WAVE: "10", SYNC_OPTIONS: "PruneLast=true"}));
        project.aicr("compile --target flux").ok();
        let map = project.objects("flux", "c").into_iter().find(|(_, object)| object["kind"] == "ConfigMap").unwrap().1;
        assert_eq!(map["metadata"]["annotations"], json!({"kustomize.toolkit.fluxcd.io/prune": "disabled"}));
    }

    fn an_operator_outlives_its_resources_and_waves_wait() {
        let project = compiled(&(crd("Widget", "") + &deployment("operator", "") + &resource("Widget", "one", "")), "");
        assert!(project.wave("c", "w") < project.wave("c", "w-resources"));
        assert!(sync_wave(&project.object("Deployment", "operator")) < sync_wave(&project.object("Widget", "one")));
        let application = project.yaml("out/argocd/c/apps/w.yaml");
        assert_eq!(application["spec"]["syncPolicy"]["retry"]["limit"], -1);
        assert!(application["metadata"]["finalizers"].is_null());
    }

    fn a_placeholder_bundle_is_removed_and_a_real_one_kept() {
        let project = compiled(&webhook("Cg=="), "");
        assert_eq!(project.object("ValidatingWebhookConfiguration", "hook")["webhooks"][0]["clientConfig"], json!({}));
        let spec = project.yaml("out/argocd/c/apps/w.yaml")["spec"].take();
        assert_eq!(spec["ignoreDifferences"][0]["jqPathExpressions"], json!([".webhooks[]?.clientConfig.caBundle"]));
        assert!(spec["syncPolicy"]["syncOptions"].to_string().contains("RespectIgnoreDifferences=true"));
        let project = compiled(&webhook(&"QUJD".repeat(100)), "");
        assert!(project.object("ValidatingWebhookConfiguration", "hook").to_string().contains("QUJD"));
        assert!(project.yaml("out/argocd/c/apps/w.yaml")["spec"]["ignoreDifferences"].is_null());
    }

    fn a_render_that_differs_each_time_is_refused() {
        let project = Project::of_chart(&secret("", "key: {{ randInt 0 999 | printf \"hunter%d\" | b64enc }}"), "allowSecrets: [login]");
        for _warm in [false, true] {
            project.aicr("compile").refused("for the Secret login, its chart generates").omits("aHVudGVy");
        }
        Project::of_chart(&CONFIG_MAP.replace("{a: b}", "\n  a: {{ now | date \"15h\" }}"), "").aicr("compile").refused("renders differently each time");
        compiled(&job("probe-{{ randAlpha 5 | lower }}", "test", ""), "");
    }

    fn a_generated_certificate_and_its_bundle_are_refused_together() {
        let template = "{{ $ca := genCA \"ca\" 1 }}\n".to_owned() + &secret(&hook("pre-install"), "key: {{ $ca.Key | b64enc }}") + &webhook("{{ $ca.Cert | b64enc }}");
        Project::of_chart(&template, "").aicr("compile").refused("the Secret login").says("the same cause affects ValidatingWebhookConfiguration/hook");
    }

    fn a_repeated_key_in_chart_output_is_read_as_helm_does() {
        let project = Project::of_chart(&CONFIG_MAP.replace("{a: b}", "{a: first, a: last, b: same, b: same}"), "");
        project.compile().says("gives the key `a` two values").omits("`b`");
        assert_eq!(project.object("ConfigMap", "settings")["data"], json!({"a": "last", "b": "same"}));
    }

    fn only_namespaced_objects_get_the_namespace() {
        let elsewhere = CONFIG_MAP.replace("settings", "other, namespace: kept");
        let stray = resource("Widget", "one, namespace: stray", "");
        let project = compiled(&format!("{CONFIG_MAP}---\n{elsewhere}{}{stray}", crd("Widget", "")), "");
        let namespaces = [("ConfigMap", "settings"), ("ConfigMap", "other"), ("Widget", "one")].map(|(kind, name)| project.object(kind, name)["metadata"]["namespace"].take());
        assert_eq!(json!(namespaces), json!(["w", "kept", null]));
    }

    fn a_chart_sees_the_apis_that_the_stack_adds() {
        let has = |api: &str| format!("(.Capabilities.APIVersions.Has \"{api}\")");
        let condition = ["example.com/v1", "example.com/v1/Widget", "apps/v1/Deployment", "other.io/v2"].map(has).join(" ");
        let project = Project::of_chart(&format!("{{{{ if and {condition} }}}}\n{}{{{{ end }}}}", resource("Widget", "monitor", "")), "");
        project.chart("operator", &format!("{{{{ if not {} }}}}\n{}{{{{ end }}}}\n{}", has("example.com/v1"), crd("Widget", ""), deployment("operator", "")));
        project.components("w: {chart: {path: w}}, operator: {chart: {path: operator}}");
        project.append("recipes/main.yaml", "provides: [other.io/v2/Thing]\n");
        project.compile();
        assert!(project.wave("c", "operator") < project.wave("c", "w-resources"));
    }

    fn text_that_looks_like_something_else_stays_text() {
        let text = compiled(&CONFIG_MAP.replace("{a: b}", "{a: \"1e3\", \"on\": \"no\", c: =, d: 2024-01-02}"), "").read("out/argocd/c/manifests/w/operator/configmap_w_settings.yaml");
        assert!(text.ends_with("data:\n  a: \"1e3\"\n  \"on\": \"no\"\n  c: \"=\"\n  d: \"2024-01-02\"\n"), "{text}");
    }

    fn numbers_are_read_as_kubernetes_reads_them() {
        let project = compiled(&(crd("Widget", "numbers: {x-kubernetes-preserve-unknown-fields: true}") + &resource("Widget", "one", "numbers: {a: 0555, b: 0644, c: 089, d: 1234e567, e: 9007199254740993}")), "");
        assert_eq!(project.object("Widget", "one")["spec"]["numbers"], json!({"a": 365, "b": 420, "c": 89, "d": "1234e567", "e": 9007199254740993u64}));
    }

    fn a_null_removes_a_default_even_in_a_subchart() {
        let project = Project::of_chart("", "values: {inner: {limits: {cpu: null}}}");
        project.chart("w/charts/inner", &CONFIG_MAP.replace("{a: b}", "{{ toJson .Values.limits }}"));
        project.replace("recipes/w/charts/inner/Chart.yaml", "w/charts/", "");
        project.write("recipes/w/charts/inner/values.yaml", "limits: {cpu: one, memory: two}\n");
        project.compile();
        assert_eq!(project.object("ConfigMap", "settings")["data"], json!({"memory": "two"}));
    }

    fn an_unquoted_tag_keeps_its_zero() {
        let project = compiled(&CONFIG_MAP.replace("{a: b}", "{a: \"app:{{ .Values.tag }}\"}"), "values: {tag: 1.10}");
        assert_eq!(project.object("ConfigMap", "settings")["data"]["a"], "app:1.10");
    }

    fn file_names_are_portable_and_distinct() {
        let role = |name: &str, namespace: &str| format!("---\napiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {{name: \"{name}\", namespace: {namespace}}}\n");
        let long = "x".repeat(250);
        let roles = [("a:b", "w"), ("a-b", "w"), ("A-b", "w"), ("a-b", "v"), (&long, "w"), (&format!("{long}y"), "w")];
        let project = compiled(&roles.map(|(name, namespace)| role(name, namespace)).concat(), "");
        let names: std::collections::BTreeSet<_> = project.tree("out/argocd/c/manifests/w/operator").into_keys().filter(|name| name.starts_with("role_")).map(|name| name.to_lowercase()).collect();
        assert_eq!(names.len(), roles.len());
        assert!(names.iter().all(|name| name.len() < 100 && !name.contains(':')));
        project.object("Role", "a:b");
    }

    fn an_object_that_moves_to_another_chart_is_a_hazard() {
        let project = compiled(CONFIG_MAP, "");
        project.components("v: {namespace: w, chart: {path: w}}");
        project.aicr("compile").refused("retain: [\"ConfigMap/settings\"]");
    }

    fn a_job_is_named_by_its_spec_and_has_no_ttl() {
        let project = compiled(&job("work", "", ""), "");
        let first = project.object("Job", "work");
        assert!(first["spec"]["ttlSecondsAfterFinished"].is_null());
        project.replace("recipes/w/templates/all.yaml", "work:1", "work:2");
        project.compile();
        assert_ne!(project.object("Job", "work")["metadata"]["name"], first["metadata"]["name"]);
    }

    fn crds_in_their_folder_are_a_stage_that_replaces_the_upgrade_job() {
        let project = Project::of_chart(&(access("upgrader", "pre-upgrade") + &job("upgrade-crd", "pre-upgrade", "serviceAccountName: upgrader") + &deployment("app", "")), "");
        project.write("recipes/w/crds/all.yaml", &(crd("Widget", "") + &crd("Gadget", "")));
        project.write("recipes/facts.yaml", "kind: Chart\nname: w\nhooks: {Job/*-crd: {action: drop, because: the stage does it}}\n");
        project.compile();
        assert!(project.wave("c", "w-crds") < project.wave("c", "w"));
        assert_eq!(project.objects("argocd", "c").len(), 4);
    }

    fn lists_are_flattened_but_a_kind_that_ends_in_list_is_not() {
        let inner = "{apiVersion: v1, kind: ConfigMapList, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: inner}}]}";
        let named = resource("AllowList", "one", "");
        let project = compiled(&format!("apiVersion: v1\nkind: List\nitems: [{inner}]\n{}{named}", crd("AllowList", "")), "");
        assert!(project.find("ConfigMap", "inner").is_some() && project.find("AllowList", "one").is_some());
    }

    fn identical_copies_merge_and_differing_ones_name_both_sources() {
        let project = compiled(&crd("Widget", "").repeat(2), "");
        assert_eq!(project.objects("argocd", "c").len(), 1);
        project.write("recipes/w/crds/other.yaml", &crd("Widget", "a: {type: string}"));
        project.aicr("compile").refused("w/crds/other.yaml").says("w/templates/all.yaml");
    }

    fn empty_documents_are_skipped_and_dashes_in_text_are_not_separators() {
        assert_eq!(data_of("  a: |\n    ---\n    b\n---\n# only a comment\n---\n"), json!({"a": "---\nb\n"}));
        let project = Project::of_chart("", "");
        project.write("recipes/w/crds/broken.yaml", "a: [\n");
        project.aicr("compile").refused("w/crds/broken.yaml renders YAML that cannot be read");
    }

    fn only_our_own_files_are_replaced() {
        let project = compiled(CONFIG_MAP, "");
        let foreign = ["out/argocd/other/app.yaml", "out/README.md", "out/argocd/c/manifests/w/operator/NOTES"];
        for path in foreign {
            project.write(path, "theirs");
        }
        project.chart("w", &deployment("app", ""));
        project.compile();
        assert!(foreign.iter().all(|path| project.exists(path)));
        assert!(!project.exists("out/argocd/c/manifests/w/operator/configmap_w_settings.yaml"));
    }

    fn a_namespace_has_one_owner_and_is_never_deleted() {
        let project = Project::of_chart("apiVersion: v1\nkind: Namespace\nmetadata: {name: common}\n", "");
        project.components("a: {chart: {path: w}}, b: {chart: {path: w}}");
        project.compile();
        let objects = project.objects("argocd", "c");
        assert!(objects.len() == 1 && objects[0].0 == "namespaces");
        assert_eq!(objects[0].1["metadata"]["annotations"][SYNC_OPTIONS], "Prune=false,Delete=false");
    }

    fn a_secret_with_a_payload_needs_allowing_and_an_empty_one_is_left_to_its_operator() {
        Project::of_chart(&secret("", "key: aHVudGVy"), "").aicr("compile").refused("allowSecrets: [login]").omits("aHVudGVy");
        compiled(&secret("", "key: aHVudGVy"), "allowSecrets: [login]");
        let project = compiled(&secret("", "tls.crt: \"\""), "");
        assert_eq!(project.yaml("out/argocd/c/apps/w.yaml")["spec"]["ignoreDifferences"][0]["jsonPointers"], json!(["/data"]));
    }
}
