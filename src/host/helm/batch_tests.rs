//! Compares batches with plain runs of the real Helm.

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::path::Path;
    use std::sync::Arc;

    use serde_json::{Value, json};

    use crate::base::digest::Digest;
    use crate::base::source::SourceFile;
    use crate::base::yaml::Node;
    use crate::compile::helm::render::{RenderMode, RenderRequest};
    use crate::compile::helm::renderer::built_in_apis;
    use crate::compile::helm::variants::{Families, Variant};
    use crate::compile::world::ProjectFiles;
    use crate::host::cache::Cache;
    use crate::host::helm::charts::OpenChart;
    use crate::host::world::Host;
    use crate::kubernetes::{KubernetesVersion, Namespace};
    use crate::language::ReleaseName;

    const VARIANTS: usize = 6;

    /// Asserts that each variant's output is that of a plain run. Returns how many runs of Helm the batch saved.
    fn runs_saved(chart: &Path, values_of: impl Fn(&Value, usize) -> Value) -> usize {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into());
        let host = Host::new(chart.parent().unwrap(), &cache, None, &|_| ());
        let chart = host.local_chart(chart.file_name().unwrap().to_str().unwrap()).unwrap().unwrap();
        let (helm, kubernetes): (_, KubernetesVersion) = (&host.helm, serde_json::from_value(json!("1.34")).unwrap());
        let (release, namespace, analysis) =
            (ReleaseName::new("r"), Namespace::new("n"), helm.analysis(&chart).unwrap());
        let values = Vec::from_iter((0..VARIANTS).map(|index| values_of(analysis.defaults(), index)));
        let variants =
            Vec::from_iter(values.iter().map(|each| Variant::new(&chart, &release, &namespace, &kubernetes, each)));
        let (families, runs) = (Families::of(variants.iter()), Cell::new(0));
        for (values, variant) in values.into_iter().zip(&variants) {
            let request = RenderRequest {
                chart: chart.clone(),
                chart_digest: helm.open(&chart, None).unwrap().digest.clone(),
                release: release.clone(),
                namespace: namespace.clone(),
                values: Arc::new(values),
                kubernetes: kubernetes.full(),
                apis: Arc::new(built_in_apis(&kubernetes)),
                is_repeat: false,
                mode: RenderMode::Install,
                batch: families.batch_of(variant),
            };
            let plain =
                |copy: &OpenChart, request: &RenderRequest| helm.binary()?.template(&copy.path()?, request, &[]);
            let counted = |copy: &OpenChart, request: &RenderRequest| {
                runs.set(runs.get() + 1);
                plain(copy, request)
            };
            let (copy, before) = (helm.rewritten_chart(&analysis, &request).unwrap(), runs.get());
            let is_wanted = |other: &RenderRequest| analysis.rewrite_for(other) == analysis.rewrite_for(&request);
            let output = helm.batches.render(&copy, &request, &[], &is_wanted, &counted);
            if runs.get() == before {
                assert!(
                    output.unwrap().text == plain(&copy, &request).unwrap().text,
                    "{chart} with {}",
                    request.values
                );
            }
        }
        VARIANTS.saturating_sub(runs.get())
    }

    fn runs_saved_with(files: &[(&str, &str)], values_of: impl Fn(usize) -> Value) -> usize {
        let folder = tempfile::tempdir().unwrap();
        let root = [("Chart.yaml", "apiVersion: v2\nname: top\nversion: 1.0.0\n")];
        for (name, text) in root.iter().chain(files) {
            let path = folder.path().join("top").join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        runs_saved(&folder.path().join("top"), |_, index| values_of(index))
    }

    fn prints(action: &str) -> String {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {{{{ .Chart.Name }}}} }}\ndata: {{a: {{{{ {action} | quote }}}} }}\n"
        )
    }

    #[test]
    #[ignore = "needs helm"]
    fn hard_inputs_are_rendered_as_helm_renders_them_or_not_batched() {
        let site = |index: usize| json!({"site": format!("site-{index}")});
        let with_template = |template: &str| runs_saved_with(&[("templates/a.yaml", template)], site);
        for action in [
            "print (typeOf .) (typeOf .Values) (typeOf .Release) .Values.site .Template.Name .Values.none",
            r#"print .Values.seen .seen (len (set .Values "seen" 1)) (len (set . "seen" 1)) .Values.site"#,
            r#"tpl "{{ .Values.site }}" . | sha256sum"#,
        ] {
            assert_eq!(with_template(&prints(action)), VARIANTS - 2, "{action}");
        }
        let of_one = |text: &str| {
            format!("{}{{{{ if eq .Values.site \"site-3\" }}}}{text}{{{{ end }}}}", prints(".Values.site"))
        };
        with_template(&of_one("---\napiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n"));
        with_template(&of_one("data: [\n"));
        with_template(&of_one("{{ fail \"no\" }}"));
        with_template(
            &prints(".Values.site")
                .replace("ConfigMap", "{{ if eq .Values.site \"site-3\" }}Secret{{ else }}Service{{ end }}"),
        );
        assert_eq!(with_template(&prints("(genCA .Values.site 1).Cert")), 0);

        let template = prints(".Values.site");
        for (rule, saved) in [(r#""type": "string""#, VARIANTS - 2), (r#""pattern": "[^3]$""#, 0)] {
            let schema = format!(r#"{{"properties": {{"site": {{{rule}}}}}}}"#);
            assert_eq!(
                runs_saved_with(&[("templates/a.yaml", &template), ("values.schema.json", &schema)], site),
                saved
            );
        }
        let aliased = "apiVersion: v2\nname: top\nversion: 1.0.0\ndependencies: [{name: sub, version: 1.0.0, alias: one}, \
            {name: sub, version: 1.0.0, alias: two}, {name: sub, version: 1.0.0, alias: none, condition: none.on}]\n";
        let template = prints("print .Values.site .Values.global");
        let files = [
            ("Chart.yaml", aliased),
            ("values.yaml", "none: {'on': false}"),
            ("charts/sub/Chart.yaml", "apiVersion: v2\nname: sub\nversion: 1.0.0\n"),
            ("charts/sub/templates/a.yaml", &template),
        ];
        assert_eq!(runs_saved_with(&files, |index| json!({"two": site(index)})), VARIANTS - 2);
        assert_eq!(runs_saved_with(&files, |index| json!({"global": site(index)})), 0);
        let setting = r#"{{ if eq .Values.site "site-3" }}{{ $_ := set .Values.global.a.b "c" 2 }}{{ end }}"#
            .to_owned()
            + &prints(".Subcharts.one.Values.global");
        let shared = [("values.yaml", "global: {a: {b: {c: 1}}}"), ("templates/a.yaml", &setting)];
        assert_eq!(runs_saved_with(&[&files[..], &shared].concat(), site), 0);
    }

    /// Changes a few of the chart's default strings and numbers, which a hash of their keys chooses.
    fn mutated(for_helm: &Value, defaults: &Value, (seed, variant): (usize, usize)) -> Value {
        let span = SourceFile::detached("", "").span(0..0);
        let (defaults, mut values) = (Node::new(defaults.clone(), &span), Node::new(for_helm.clone(), &span));
        let mut leaves = defaults.leaves();
        leaves.retain(|(keys, leaf)| {
            keys[0] != "global" && (leaf.as_str().is_some_and(|text| !text.is_empty()) || leaf.to_value().is_u64())
        });
        leaves.sort_by_cached_key(|(keys, _)| Digest::of_data(&(seed, keys)));
        for (position, (keys, leaf)) in leaves.iter().take(4).enumerate() {
            let step = (variant + position) % VARIANTS;
            let value = match leaf.to_value() {
                Value::String(text) => json!(format!("{text}{}", "0".repeat(step))),
                number => json!(number.as_u64().unwrap() + step as u64),
            };
            values.set(keys, Node::new(value, &span));
        }
        values.to_value()
    }

    #[test]
    #[ignore = "needs helm and the test data"]
    fn real_charts_with_mutated_values_are_rendered_as_helm_renders_them() {
        use rayon::prelude::*;
        let data = std::env::var("AICR_TEST_DATA").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/../shared").into());
        let folder = Path::new(&data).join("wide-charts");
        let for_helm: Value =
            serde_json::from_str(&std::fs::read_to_string(folder.join("values.json")).unwrap()).unwrap();
        let mut charts = Vec::from_iter(
            std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()),
        );
        charts.retain(|name| name.ends_with(".tgz"));
        charts.sort_by_key(|name| Digest::of([name]));
        let (count, seeds) =
            if std::env::var_os("AICR_TEST_EXHAUSTIVE").is_some() { (charts.len(), 2) } else { (6, 1) };
        let cases = Vec::from_iter(charts[..count].iter().flat_map(|name| (0..seeds).map(move |seed| (name, seed))));
        let is_batched = |(name, seed): &&(&String, usize)| {
            let needed = for_helm.as_object().unwrap().iter().rfind(|(key, _)| name.starts_with(&format!("{key}-")));
            let needed = needed.map_or(json!({}), |(_, values)| values.clone());
            let saved =
                runs_saved(&folder.join(name), |defaults, variant| mutated(&needed, defaults, (*seed, variant)));
            saved > 0
        };
        let batched = cases.par_iter().filter(is_batched).count();
        println!("{batched} of {} cases were batched", cases.len());
        assert!(batched * 2 >= cases.len());
    }
}
