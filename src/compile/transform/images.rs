//! Finds the container images in an object, and rewrites them to use registry mirrors.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::{entries, items, text};
use crate::base::words::pattern;
use crate::compile::load::project::Project;
use crate::compile::stack::Component;
use crate::kubernetes::image::{is_image, name_and_tag};
use crate::kubernetes::{Object, glob};
use crate::language::{ImageMirrors, ImageSettings};

/// Called with each image. Returns the image's replacement, if any.
type Replace<'a> = &'a mut dyn FnMut(&str) -> Option<String>;

/// Finds the images in the objects of one component.
#[derive(Clone, Copy)]
pub struct Locator<'a> {
    pub project: &'a Project,
    pub component: &'a Component,
}

pub struct Found {
    /// The images in containers, and in the places that a `Chart` document lists.
    pub located: BTreeSet<String>,
    /// Other strings that look like images.
    pub others: BTreeSet<String>,
}

impl Locator<'_> {
    pub fn mirror(self, mirrors: &ImageMirrors, objects: &mut [Object]) {
        for object in objects.iter_mut().filter(|object| !mirrors.is_empty() && may_name_images(object)) {
            let mut document = object.to_value();
            self.visit(object, &mut document, &mut |image| mirrors.mirrored(image));
            *object = object.with_document(document);
        }
    }

    pub fn find(self, object: &Object) -> Found {
        let mut found = Found { located: BTreeSet::new(), others: BTreeSet::new() };
        if may_name_images(object) {
            let mut body = object.body.value().clone();
            self.visit(object, &mut body, &mut |image| {
                found.located.insert(image.to_owned());
                Some(String::new())
            });
            if self.json_formats(object).is_none() {
                add_lookalikes("", &body, &mut found.others);
            }
        }
        found
    }

    /// Warns of images that match a mirror but were not rewritten, and so would come from the original registry.
    pub fn warn_of_unmirrored(self, mirrors: &ImageMirrors, object: &Object, report: &mut Report) {
        let name = &self.component.name;
        for image in self.find(object).others.iter().filter(|image| mirrors.mirrored(image).is_some()) {
            let chart = self.component.chart.as_ref().map_or(name.as_str(), |chart| &chart.name);
            report.push(
                Diagnostic::warning(format!("`images` does not mirror {image} in {} of `{name}`", object.id))
                    .hint("set the mirrored image with `values` or `patches`")
                    .hint(format!("or list its variable, flag or field under `images` in the `Chart` document {chart}"))
                    .acceptable(&format!("unmirrored/{}", name_and_tag(image).0)),
            );
        }
    }

    /// Returns the image formats in a ConfigMap's JSON, if the component's `Chart` document lists the ConfigMap.
    fn json_formats(&self, object: &Object) -> Option<&Vec<String>> {
        if !object.id.is("ConfigMap") {
            return None;
        }
        self.component.facts.as_ref()?.images.config_maps.get(&object.id.name)
    }

    fn visit(self, object: &Object, document: &mut Value, replace: Replace) {
        static NONE: LazyLock<ImageSettings> = LazyLock::new(ImageSettings::default);
        let own = self.component.facts.as_ref().map_or(&*NONE, |facts| &facts.images);
        if let Some(formats) = self.json_formats(object) {
            return Walk { own, formats: formats.iter().map(String::as_str).collect(), replace }.json_files(document);
        }
        let formats = self.project.charts.values().filter_map(|facts| facts.images.resources.get(&object.id.kind));
        Walk { own, formats: formats.flatten().map(String::as_str).collect(), replace }.value("", document);
    }
}

fn may_name_images(object: &Object) -> bool {
    object.body.crd.is_none() && !object.id.is("Secret") && !object.is_rbac()
}

struct Walk<'a> {
    own: &'a ImageSettings,
    /// The image formats for the object's kind, such as `repository/image:version`.
    formats: Vec<&'a str>,
    replace: Replace<'a>,
}

impl Walk<'_> {
    /// `key` is the key of `value`, or of the list that contains `value`.
    fn value(&mut self, key: &str, value: &mut Value) {
        for item in value.as_array_mut().into_iter().flatten() {
            self.value(key, item);
        }
        let Value::Object(fields) = value else { return };
        if key == "containers" || key.ends_with("Containers") {
            self.container(fields);
        } else if key == "image" && fields.contains_key("reference") {
            self.whole_image(fields.get_mut("reference"));
        } else if let Some(format) = self.formats.iter().copied().find(|format| has_format(fields, format)) {
            self.split_image(fields, format);
        }
        for (inner_key, inner) in fields.iter_mut().filter(|(inner_key, _)| *inner_key != "metadata") {
            self.value(inner_key, inner);
        }
    }

    /// Visits each entry of a ConfigMap that is JSON. An entry keeps its text unless an image is replaced.
    fn json_files(&mut self, config_map: &mut Value) {
        let data = config_map.get_mut("data").and_then(Value::as_object_mut);
        for file in data.into_iter().flat_map(|data| data.values_mut()) {
            let Ok(original) = serde_json::from_str::<Value>(text(file)) else { continue };
            let mut json = original.clone();
            self.value("", &mut json);
            if json != original {
                *file = format!("{json:#}").into();
            }
        }
    }

    fn whole_image(&mut self, field: Option<&mut Value>) {
        if let Some(Value::String(image)) = field
            && is_image(image)
            && let Some(other) = (self.replace)(image)
        {
            *image = other;
        }
    }

    fn container(&mut self, container: &mut Map<String, Value>) {
        let own = self.own;
        let is_among = |patterns: &[String], name: &str| patterns.iter().any(|each| glob(each, name));
        let own_tag = name_and_tag(container.get("image").map_or("", text)).1.to_owned();
        self.whole_image(container.get_mut("image"));
        for variable in container.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten() {
            if is_among(&own.variables, text(&variable["name"])) {
                self.whole_image(variable.get_mut("value"));
            }
        }
        for format in own.variables.iter().filter(|each| each.contains(['/', ':'])) {
            self.split_variables(container.get_mut("env").and_then(Value::as_array_mut), format, &own_tag);
        }
        for list in ["command", "args"] {
            let mut follows_flag = false;
            for argument in container.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                let written = text(argument).to_owned();
                if follows_flag {
                    self.whole_image(Some(argument));
                } else if let Some((flag, image)) = written.split_once('=')
                    && is_among(&own.arguments, flag)
                    && is_image(image)
                    && let Some(other) = (self.replace)(image)
                {
                    *argument = format!("{flag}={other}").into();
                }
                follows_flag = !written.contains('=') && is_among(&own.arguments, &written);
            }
        }
    }

    /// Visits an image whose parts are in several variables, such as `REGISTRY/REPOSITORY:TAG`.
    fn split_variables(&mut self, variables: Option<&mut Vec<Value>>, format: &str, own_tag: &str) {
        let Some(variables) = variables else { return };
        let mut values = Map::new();
        if let Some(key) = parts_of(format).1 {
            let tag = own_tag.trim_start_matches(':').split('@').next();
            values.insert(key.to_owned(), tag.into());
        }
        for variable in variables.iter().filter(|each| each["value"].is_string()) {
            values.insert(text(&variable["name"]).to_owned(), variable["value"].clone());
        }
        if !has_format(&values, format) {
            return;
        }
        self.split_image(&mut values, format);
        for variable in variables {
            if parts_of(format).0.contains(&text(&variable["name"])) {
                variable["value"] = values[text(&variable["name"])].clone();
            }
        }
    }

    fn split_image(&mut self, fields: &mut Map<String, Value>, format: &str) {
        let (keys, tag_key) = parts_of(format);
        let name = keys.iter().map(|key| text(&fields[*key])).collect::<Vec<_>>().join("/");
        let tag = match tag_key.and_then(|key| fields.get(key)) {
            Some(Value::String(digest)) if digest.starts_with("sha256:") => format!("@{digest}"),
            Some(Value::String(tag)) if !tag.is_empty() && name_and_tag(&name).1.is_empty() => format!(":{tag}"),
            _ => String::new(),
        };
        let Some(other) = (self.replace)(&format!("{name}{tag}")) else { return };
        // Going backwards, each field keeps its value where possible. The first field takes the remainder.
        let mut rest = other.strip_suffix(&tag).unwrap_or(&other);
        for key in keys[1..].iter().rev() {
            let kept = rest.strip_suffix(text(&fields[*key])).and_then(|start| start.strip_suffix('/'));
            let start = kept.or(rest.rsplit_once('/').map(|(start, _)| start)).unwrap_or_default();
            fields[*key] = rest[start.len()..].trim_start_matches('/').into();
            rest = start;
        }
        fields[keys[0]] = rest.into();
    }
}

/// Splits an image format into the fields of the name and the field of the tag.
fn parts_of(format: &str) -> (Vec<&str>, Option<&str>) {
    let (name, tag) = format.split_once(':').map_or((format, None), |(name, tag)| (name, Some(tag)));
    (name.split('/').collect(), tag)
}

/// A single word does not count as an image. More often it is the end of a name whose repository is not set.
fn has_format(fields: &Map<String, Value>, format: &str) -> bool {
    let parts: Vec<_> = parts_of(format).0.iter().map(|key| fields.get(*key).map_or("", text)).collect();
    let name = parts.join("/");
    !parts.contains(&"") && name.contains(['/', ':']) && is_image(&name)
}

/// Adds the values of keys and variables named like an image, and any registry reference that has a tag.
fn add_lookalikes(name: &str, value: &Value, found: &mut BTreeSet<String>) {
    static REGISTRY_REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?-u)(?:^|[\s"'=,])((?:[a-z0-9-]+\.)+[a-z]{2,}(?::\d+)?/[a-z0-9._/-]+((?::\w[\w.-]*)?(?:@sha256:\w+)?))"#,
        )
    });
    static NAMED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)image["']? *[:=] *["']?([^\s"',]+)"#));
    for item in items(value) {
        add_lookalikes(name, item, found);
    }
    for (key, field) in entries(value).filter(|(key, _)| *key != "metadata") {
        add_lookalikes(if key == "value" { text(&value["name"]) } else { key }, field, found);
    }
    let name = name.to_lowercase();
    let mut named: Vec<_> = NAMED.captures_iter(text(value)).filter_map(|each| Some(each.get(1)?.as_str())).collect();
    if name.ends_with("image") {
        named.push(text(value));
    }
    found.extend(named.into_iter().filter(|image| is_image(image) && image.contains([':', '/'])).map(str::to_owned));
    for reference in REGISTRY_REFERENCE.captures_iter(text(value)) {
        if !reference[2].is_empty() || name.contains("image") || name.ends_with("repository") {
            found.insert(reference[1].to_owned());
        }
    }
}

#[cfg(test)]
mod tests {

    use serde_json::{Value, json};

    use crate::compile::load_project;
    use crate::testing::objects::{deployment, manifest, resource};
    use crate::testing::sandbox::Sandbox;

    const MIRRORS: &str =
        "images: {example.com: m.example/e, example.com/team/old: m.example/new, docker.io: m.example/hub}";

    fn images_in(project: &Sandbox) -> Vec<String> {
        let loaded = load_project(&project.finished_world(), &mut Default::default()).unwrap();
        let prepared = project.plan().prepared;
        let locator = super::Locator { project: &loaded, component: &prepared.stack.components["w"] };
        let found = prepared.plan.objects().map(|(_, each)| locator.find(&each.object));
        found.flat_map(|each| each.located.into_iter().chain(each.others)).collect()
    }

    fn mirrored_widget(formats: &str, spec: &str) -> Value {
        let project = Sandbox::of(&resource("Widget", "one", spec)).cluster("provides: [example.com/v1]");
        let plan = project
            .facts("op", &format!("images: {{resources: {{example.com/Widget: [{formats}]}}}}"))
            .cluster(MIRRORS)
            .plan();
        assert_eq!(plan.warnings, "");
        plan.object("Widget/one")["spec"].take()
    }

    #[test]
    fn containers_are_mirrored_at_any_depth_and_after_patches() {
        let pod = "initContainers: [{name: i, image: busybox}], volumes: [{name: v, image: {reference: 'example.com/model:1'}}]";
        let patch = "patches: [{target: Deployment, json: [{op: replace, path: /spec/template/spec/containers/0/image, value: 'a/b:2'}]}]";
        let plan = Sandbox::of(&deployment("app", pod)).set("w", patch).settings(MIRRORS).plan();
        let pod = plan.object("Deployment/app")["spec"]["template"]["spec"].take();
        assert_eq!(
            [
                &pod["containers"][0]["image"],
                &pod["initContainers"][0]["image"],
                &pod["volumes"][0]["image"]["reference"]
            ],
            ["m.example/hub/a/b:2", "m.example/hub/library/busybox", "m.example/e/model:1"]
        );
        assert_eq!(
            mirrored_widget("", "a: {containers: [{image: example.com/b}]}")["a"]["containers"][0]["image"],
            "m.example/e/b"
        );
    }

    #[test]
    fn an_image_in_parts_stays_in_parts() {
        let parts = |spec: &str| mirrored_widget("'repository/image:version', image", spec);
        assert_eq!(
            parts(
                "a: [{repository: example.com, image: x/y, version: '1'}], image: 'example.com/z:2', b: {image: word}"
            ),
            json!({"a": [{"repository": "m.example/e", "image": "x/y", "version": "1"}], "image": "m.example/e/z:2", "b": {"image": "word"}})
        );
        assert_eq!(
            parts("repository: example.com/team, image: old"),
            json!({"repository": "m.example", "image": "new"})
        );
    }

    #[test]
    fn arguments_and_variables_are_mirrored_with_a_chart_document_and_reported_without() {
        let container = "{name: a, image: a, args: ['--one=example.com/a:1', --two, 'example.com/b:1', example.com/key], env: [{name: A_IMAGE, value: example.com/c}]}";
        let pod = manifest("v1", "Pod", "p", "", &format!("spec: {{containers: [{container}]}}"));
        let project = Sandbox::new().chart("w", &pod).cluster(MIRRORS);
        assert_eq!(project.plan().warnings.matches("`images` does not mirror").count(), 3);
        let plan = project.facts("w", "images: {arguments: [--one, --two], variables: ['*_IMAGE']}").plan();
        let container = plan.object("Pod/p")["spec"]["containers"][0].take();
        assert_eq!(container["args"], json!(["--one=m.example/e/a:1", "--two", "m.example/e/b:1", "example.com/key"]));
        assert_eq!((&container["env"][0]["value"], plan.warnings.as_str()), (&json!("m.example/e/c"), ""));
    }

    #[test]
    fn an_image_in_several_variables_is_mirrored_as_one() {
        let variables = "[{name: HOST, value: example.com}, {name: NAME, value: team/old}, {name: TAG, value: '1'}]";
        let pod =
            manifest("v1", "Pod", "p", "", &format!("spec: {{containers: [{{name: a, image: a, env: {variables}}}]}}"));
        let project = Sandbox::new().chart("w", &pod).cluster(MIRRORS);
        let plan = project.facts("w", "images: {variables: ['HOST/NAME:TAG']}").plan();
        let variables = plan.object("Pod/p")["spec"]["containers"][0]["env"].take();
        assert_eq!([0, 1, 2].map(|index| variables[index]["value"].clone()), ["m.example", "new", "1"]);
    }

    #[test]
    fn an_image_in_variables_without_a_tag_has_the_containers_tag() {
        let container = "{name: a, image: 'a:7', env: [{name: NAME, value: example.com/proxy}]}";
        let pod = manifest("v1", "Pod", "p", "", &format!("spec: {{containers: [{container}]}}"));
        let project = Sandbox::new().chart("w", &pod).facts("w", "images: {variables: ['NAME:TAG']}");
        assert_eq!(images_in(&project), ["a:7", "example.com/proxy:7"]);
    }

    #[test]
    fn json_in_a_config_map_is_mirrored_with_a_chart_document_and_reported_without() {
        let data = r#"data: {agent: '{"image" : "a/b:1"}', explainer: '{"art": {"image": "a/c", "tag": "2"}}',
            other: '{ "a":1 }', help: 'write "image" : "a/example:1"'}"#;
        let project = Sandbox::new().chart("w", &manifest("v1", "ConfigMap", "m", "", data));
        assert_eq!(project.clone().cluster(MIRRORS).plan().warnings.matches("does not mirror").count(), 3);

        let project = project.facts("w", "images: {configMaps: {m: ['image:tag']}}");
        assert_eq!(images_in(&project), ["a/b:1", "a/c:2"]);
        let project = project.cluster(MIRRORS);
        assert_eq!(images_in(&project), ["m.example/hub/a/b:1", "m.example/hub/a/c:2"]);
        let plan = project.plan();
        assert_eq!((&plan.object("ConfigMap/m")["data"]["other"], &*plan.warnings), (&json!(r#"{ "a":1 }"#), ""));
    }

    #[test]
    fn a_pattern_is_no_image_and_a_short_name_in_an_unknown_place_is_one() {
        let patterns = json!([{"image": "!*:latest"}, {"image": "*:*"}, {"image": "auto"}]);
        assert_eq!(mirrored_widget("", &format!("containers: {patterns}"))["containers"], patterns);
        let map = manifest(
            "v1",
            "ConfigMap",
            "m",
            "",
            r#"data: {helperImage: "busybox:1", pod: "image: a/b\n", image: none}"#,
        );
        assert_eq!(Sandbox::of(&map).cluster(MIRRORS).plan().warnings.matches("does not mirror").count(), 2);
    }

    #[test]
    fn a_higher_layer_removes_a_mirror() {
        let project = Sandbox::of(&deployment("app", "")).settings(MIRRORS);
        for without in ["images: null", "images: {example.com: null}"] {
            let plan = project.clone().file("overlays/a.yaml", &format!("kind: Overlay\n{without}")).plan();
            assert!(plan.object("Deployment/app").to_string().contains("example.com/app:1"));
        }
    }

    #[test]
    fn a_linked_chart_and_a_malformed_prefix_are_refused() {
        Sandbox::new().linked("w", "workloads: true").cluster(MIRRORS).assert_refused(&["`charts: rendered`"]);
        for wrong in ["'*': m.example", "a.io: 'https://m.example'", "'a.io/b:1': m.example", "a.io: harbor"] {
            Sandbox::of("").cluster(&format!("images: {{{wrong}}}")).assert_refused(&["not a valid image prefix"]);
        }
    }
}
