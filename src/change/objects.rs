//! Compares the objects of the stages that changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::baseline::Place;
use super::hazard::{self, Hazard, HazardKind};
use super::present::{Presenter, comparable, is_churn};
use super::{Action, Findings, ObjectChange, crd};
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::words::count;
use crate::base::{fields, yaml};
use crate::compile::emit;
use crate::inventory::{Inventory, Output, Role, SHARED, StageRecord, TASK_NAME, kind_in_file};
use crate::kubernetes::apis::CRD;
use crate::kubernetes::{Object, Origin};
use crate::language::{ComponentName, Delivery, Target};

pub struct Sides<'a> {
    pub target: Target,
    /// Where the earlier output is.
    pub place: &'a Place<'a>,
    pub before: &'a Inventory,
    pub after: &'a Inventory,
    pub output: &'a Output,
}

/// An object's file. Its name depends only on the object's identity, so it pairs the two sides.
struct File<'a> {
    stage: &'a StageRecord,
    text: String,
}

impl File<'_> {
    fn object(&self) -> Option<Object> {
        Object::new(yaml::read_value("output", &self.text).ok()?, Origin::Compiler).ok()
    }

    /// The object without its body, which for a CRD is a thousand times the rest.
    fn head(&self) -> Option<Object> {
        let is_head = |line: &&str| {
            ["#", " ", "\n", "apiVersion:", "kind:", "metadata:"].iter().any(|start| line.starts_with(start))
        };
        File { stage: self.stage, text: self.text.split_inclusive('\n').take_while(is_head).collect() }.object()
    }
}

/// The stages of one side that the other lacks or has otherwise. Guards and links have no objects of the stack's own.
fn differing<'a>(side: &'a Inventory, other: &'a Inventory) -> impl Iterator<Item = &'a StageRecord> {
    side.stages.iter().filter(|stage| {
        stage.role != Role::Guard && other.stage(&stage.name).is_none_or(|each| each.digest != stage.digest)
    })
}

impl<'a> Sides<'a> {
    /// Equal for clusters on which [`Self::compare`] finds the same.
    pub fn key(&self) -> Digest {
        let side = |side: &'a Inventory, other| {
            let content = |stage: &'a StageRecord| {
                (&stage.name, stage.wave, stage.values.as_ref(), stage.values.is_none().then_some(&stage.digest))
            };
            differing(side, other).map(content).collect::<Vec<_>>()
        };
        let finalized: Vec<_> =
            self.after.components.keys().map(|name| self.finalized_by(name)).filter(|all| !all.is_empty()).collect();
        Digest::of_data(&(side(self.before, self.after), side(self.after, self.before), finalized))
    }

    fn old_files(&self) -> Result<BTreeMap<String, File<'a>>> {
        let inventory = self.before;
        let mut files = BTreeMap::new();
        for stage in differing(inventory, self.after).filter(|stage| stage.values.is_none()) {
            let own = stage.folder.as_ref().map(|folder| format!("{}/{folder}", inventory.cluster));
            let Some(folder) = own.or(stage.shared.as_ref().map(|name| format!("{SHARED}/{name}"))) else { continue };
            let stored = self.place.store.files(&format!("{}/{folder}", self.place.folder))?;
            files.extend(
                stored
                    .into_iter()
                    .filter(|(name, _)| kind_in_file(name).is_some())
                    .map(|(name, text)| (name, File { stage, text })),
            );
        }
        Ok(files)
    }

    fn new_files(&self) -> BTreeMap<String, File<'a>> {
        let mut files = BTreeMap::new();
        for stage in differing(self.after, self.before).filter(|stage| stage.values.is_none()) {
            let shared = stage
                .shared
                .iter()
                .flat_map(|name| &self.output.shared[name].files)
                .map(|(name, text)| (name.as_str(), text));
            let own =
                self.output.files.iter().filter_map(|(path, text)| {
                    Some((path.strip_prefix(stage.folder.as_ref()?)?.strip_prefix('/')?, text))
                });
            let all = shared.chain(own).filter(|(name, _)| kind_in_file(name).is_some());
            files.extend(all.map(|(name, text)| (name.to_owned(), File { stage, text: text.parts().concat() })));
        }
        files
    }

    /// What a component's delivery changes to, if it does.
    fn switch(&self, component: Option<&ComponentName>) -> Option<Delivery> {
        let delivery = |inventory: &Inventory| Some(inventory.components.get(component?)?.chart.as_ref()?.delivery);
        delivery(self.before).zip(delivery(self.after)).filter(|(old, new)| old != new).map(|(_, new)| new)
    }

    /// The output's own resources that go, of the kinds that a surviving component must finalize.
    fn finalized_by(&self, component: &ComponentName) -> Vec<&'a String> {
        let records = self.before.components.get(component).zip(self.after.components.get(component));
        records.into_iter().flat_map(|(old, new)| old.own_resources.difference(&new.own_resources)).collect()
    }

    /// An operator's stage is updated before its resources' is, so what it prunes cannot finalize them.
    fn early_operator(&self, stage: &StageRecord, removed: &Object) -> Option<Hazard> {
        let is_operator =
            stage.role == Role::Operator && ["apps/Deployment", "apps/StatefulSet"].contains(&removed.id.kind.as_str());
        let resources =
            Some(self.finalized_by(stage.component.as_ref().filter(|_| is_operator)?)).filter(|all| !all.is_empty())?;
        let summary = format!("{} would be deleted before resources that it may have to finalize", removed.id);
        let hazard = Hazard::new(HazardKind::Removal, &removed.id.selector(), &resources, summary)
            .details(resources.iter().map(ToString::to_string));
        Some(
            hazard
                .step("first commit: take only those resources out, with `omit` or `resources: false`")
                .step("second commit: the rest"),
        )
    }

    pub fn compare(&self) -> Result<Findings> {
        let (mut old, new) = (self.old_files()?, self.new_files());
        let secrets = old
            .iter()
            .chain(&new)
            .filter(|(name, _)| kind_in_file(name) == Some("secret"))
            .filter_map(|(_, file)| file.object());
        let presenter = Presenter::hiding(secrets);
        let mut findings = Findings::default();
        let mut moved: BTreeMap<(&str, &str), Vec<Object>> = BTreeMap::new();
        // The objects that a switch of `charts` takes into, or out of, the operator's stage.
        let mut crossing: BTreeMap<&ComponentName, Vec<String>> = BTreeMap::new();
        let is_lost_on_the_way =
            |object: &Object| !emit::is_retained(self.target, object) && object.annotation(TASK_NAME).is_none();

        for (name, file) in &new {
            let earlier = old.remove(name);
            if let Some(earlier) = earlier.as_ref().filter(|earlier| earlier.stage.name != file.stage.name) {
                moved
                    .entry((&earlier.stage.name, &file.stage.name))
                    .or_default()
                    .extend(earlier.head().filter(is_lost_on_the_way));
            }
            if earlier.as_ref().is_some_and(|earlier| earlier.text == file.text) {
                continue;
            }
            match earlier.and_then(|earlier| earlier.object()).and_then(|before| Some((before, file.object()?))) {
                Some((before, after)) => changed(file.stage, &before, &after, &presenter, &mut findings),
                None => {
                    let Some(object) = file.head() else { continue };
                    match (&file.stage.component, self.switch(file.stage.component.as_ref())) {
                        (Some(component), Some(Delivery::Rendered)) => {
                            let was_in_chart =
                                self.before.stage(&file.stage.name).is_some_and(|stage| stage.values.is_some());
                            let is_crossing =
                                if was_in_chart { self.target == Target::Flux } else { file.stage.role != Role::Crds };
                            crossing.entry(component).or_default().extend(is_crossing.then(|| object.id.to_string()));
                        }
                        _ => findings.objects.push(entry(file.stage, object.id.to_string(), Action::Added).into()),
                    }
                }
            }
        }
        for (file, object) in old.values().filter_map(|file| Some((file, file.head()?))) {
            match (&file.stage.component, self.switch(file.stage.component.as_ref())) {
                (Some(component), Some(Delivery::Linked)) => {
                    let is_crossing = is_lost_on_the_way(&object)
                        && (self.target == Target::Flux || file.stage.role != Role::Operator);
                    crossing.entry(component).or_default().extend(is_crossing.then(|| object.id.to_string()));
                }
                _ => {
                    let action =
                        if emit::is_retained(self.target, &object) { Action::Retained } else { Action::Removed };
                    findings.hazards.extend(
                        (action == Action::Removed).then(|| self.early_operator(file.stage, &object)).flatten(),
                    );
                    findings.objects.push(entry(file.stage, object.id.to_string(), action).into());
                }
            }
        }
        for ((from, to), objects) in moved.into_iter().filter(|(_, objects)| !objects.is_empty()) {
            let Some(from) = self.before.stage(from) else { continue };
            let is_guarded = from.component.iter().any(|name| {
                !self.after.components.contains_key(name)
                    && self.before.components.get(name).is_some_and(|record| !record.guarded_kinds.is_empty())
            });
            findings.hazards.push(move_hazard(from, to, &objects, is_guarded));
        }
        for (component, objects) in crossing.into_iter().filter(|(_, objects)| !objects.is_empty()) {
            findings
                .hazards
                .extend(self.switch(Some(component)).map(|delivery| switch_hazard(component, delivery, objects)));
        }
        for stage in differing(self.after, self.before) {
            let earlier = self.before.stage(&stage.name).and_then(|earlier| earlier.values.as_ref());
            if let Some((before, after)) = earlier.zip(stage.values.as_ref()).filter(|(before, after)| before != after)
            {
                let fields =
                    fields::compare(before, after).iter().map(|change| presenter.field(change, false)).collect();
                findings.objects.push(Arc::new(ObjectChange {
                    fields,
                    ..entry(stage, "values of the linked chart".into(), Action::Changed)
                }));
            }
        }
        Ok(findings)
    }
}

fn entry(stage: &StageRecord, object: String, action: Action) -> ObjectChange {
    ObjectChange { wave: stage.wave, stage: stage.name.clone(), object, action, fields: Vec::new(), folded: 0 }
}

fn changed(stage: &StageRecord, before: &Object, after: &Object, presenter: &Presenter, findings: &mut Findings) {
    let changes = fields::compare(&comparable(before), &comparable(after));
    findings.hazards.extend(if before.id.is(CRD) {
        crd::hazard(before, after)
    } else {
        hazard::immutable(before, &changes)
    });
    findings.versions.extend(changes.iter().filter_map(|change| presenter.image(change, after)));
    let (folded, shown): (Vec<_>, Vec<_>) = changes.iter().partition(|change| is_churn(change, after));
    let fields = shown.iter().map(|change| presenter.object_field(change, after)).collect();
    findings.objects.push(Arc::new(ObjectChange {
        fields,
        folded: folded.len(),
        ..entry(stage, after.id.to_string(), Action::Changed)
    }));
}

fn move_hazard(from: &StageRecord, to: &str, objects: &[Object], is_guarded: bool) -> Hazard {
    let ids: Vec<_> = objects.iter().map(|object| object.id.to_string()).collect();
    // An operator's guard stands down only when all of its component is retained.
    let pattern = match objects {
        [only] if !is_guarded => only.id.selector(),
        _ => "*".into(),
    };
    let summary =
        format!("{} would be deleted on the way from the stage {} to {to}", count(ids.len(), "object"), from.name);
    Hazard::new(HazardKind::Move, &from.name, &(to, &ids), summary)
        .details(ids)
        .step(format!(
            "first commit: change nothing else, and add `retain: [\"{pattern}\"]` to {}",
            from.component.as_ref().map_or("its component", ComponentName::as_str)
        ))
        .step("second commit: make the move; `retain` can go afterwards")
}

fn switch_hazard(component: &ComponentName, delivery: Delivery, objects: Vec<String>) -> Hazard {
    let summary = format!("making {component} {delivery} could delete {} on the way", count(objects.len(), "object"));
    let step = match delivery {
        Delivery::Linked => {
            format!("first commit: add `retain: [\"*\"]` to {component}; second commit: link it and take `retain` out")
        }
        Delivery::Rendered => {
            "keep it linked; or accept this at a time when these may be deleted and created again".into()
        }
    };
    Hazard::new(HazardKind::ChartsSwitch, component.as_str(), &(delivery, &objects), summary)
        .details(objects)
        .step(step)
}
