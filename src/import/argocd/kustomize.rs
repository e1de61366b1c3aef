//! Builds a kustomization with an Application's `kustomize` settings. As in Argo CD, those edit the kustomization itself.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::base::diagnostic::{Context, Result};
use crate::base::json::{entries, items, text};
use crate::base::yaml;
use crate::compile::world::kustomize::KUSTOMIZATION_FILES;
use crate::host::new_files::write_file;
use crate::import::importer::{Importer, Tree};
use crate::import::programs::run;

pub const FIELDS: &str = "namePrefix nameSuffix namespace commonLabels commonAnnotations patches components images \
    replicas version labelWithoutSelector labelIncludeTemplates forceCommonLabels forceCommonAnnotations";

pub fn build(importer: &Importer, (tree, folder): (&Tree, &Path), settings: &Value) -> Result<String> {
    let build = |folder: &Path| importer.host.kustomize_program()?.build_over(&json!({}), "", Some(folder));
    let edits = edits_of(settings);
    if edits.is_empty() && items(&settings["patches"]).is_empty() {
        return build(folder);
    }
    let copy = importer.in_scratch_copy(tree, folder)?;
    let name = KUSTOMIZATION_FILES.iter().find(|name| folder.join(name).is_file()).unwrap_or(&KUSTOMIZATION_FILES[0]);
    let failure = || format!("cannot read {}", folder.join(name).display());
    let original = fs::read_to_string(folder.join(name)).context(failure)?;
    let mut kustomization = yaml::read_value(name, &original)?;
    kustomization["patches"] = [items(&kustomization["patches"]), items(&settings["patches"])].concat().into();
    write_file(&copy.join(name), &yaml::write(&kustomization))?;
    let built = edit(&copy, &edits).and_then(|()| build(&copy));
    // Another Application may use this folder as its base.
    write_file(&copy.join(name), &original)?;
    built
}

fn edit(folder: &Path, edits: &[Vec<String>]) -> Result<()> {
    for arguments in edits {
        let mut command = Command::new("kustomize");
        command.current_dir(folder).arg("edit").args(arguments);
        run(command, "", "apply the Application's `kustomize` settings")?;
    }
    Ok(())
}

/// Returns the arguments of each `kustomize edit`.
fn edits_of(settings: &Value) -> Vec<Vec<String>> {
    let plain = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let one =
        |field: &str| Vec::from_iter(settings[field].as_str().filter(|value| !value.is_empty()).map(str::to_owned));
    let list = |field: &str| Vec::from_iter(items(&settings[field]).iter().map(plain));
    let pairs =
        |field: &str| Vec::from_iter(entries(&settings[field]).map(|(key, value)| format!("{key}:{}", plain(value))));
    let replicas =
        items(&settings["replicas"]).iter().map(|each| format!("{}={}", text(&each["name"]), plain(&each["count"])));
    let mut add_labels = "add label --force".to_owned();
    for (field, flag) in
        [("labelWithoutSelector", " --without-selector"), ("labelIncludeTemplates", " --include-templates")]
    {
        add_labels += if settings[field] == true { flag } else { "" };
    }
    let mut edits = Vec::new();
    for (command, operands) in [
        ("set nameprefix", one("namePrefix")),
        ("set namesuffix", one("nameSuffix")),
        ("set image", list("images")),
        ("set replicas", replicas.collect()),
        (&add_labels, pairs("commonLabels")),
        ("add annotation --force", pairs("commonAnnotations")),
        ("set namespace", one("namespace")),
        ("add component", list("components")),
    ] {
        if !operands.is_empty() {
            edits.push(command.split(' ').chain(["--"]).map(str::to_owned).chain(operands).collect());
        }
    }
    edits
}
