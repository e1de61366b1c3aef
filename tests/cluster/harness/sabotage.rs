//! What is taken out of the output before it is pushed, to show that a scenario can fail.

use aicr::Target;
use serde_json::{Value, json};

use super::world::LAB;
use crate::support::{Project, parse_all, text, to_yaml};

#[derive(Clone, Copy, PartialEq)]
pub enum Sabotage {
    Order,
    Guards,
}

impl Sabotage {
    pub fn commit_on(self, project: &Project, target: Target) {
        let folder = format!("out/{target}/{LAB}");
        for (path, content) in project.tree(&folder) {
            if path.starts_with("apps/") || path.ends_with("aicr-order.yaml") {
                let documents = parse_all(&content).into_iter().filter_map(|document| self.spoiled(document));
                let text: String = documents.map(|document| format!("---\n{}", to_yaml(&document))).collect();
                project.write(&format!("{folder}/{path}"), &text);
            }
        }
    }

    fn spoiled(self, mut document: Value) -> Option<Value> {
        let name = text(&document["metadata"]["name"]).to_owned();
        let is_stage = document["spec"]["dependsOn"].is_array();
        let is_gate = document["metadata"]["labels"]["aicr.dev/gate"].is_string();
        match self {
            Self::Order if is_stage => document["spec"]["dependsOn"] = json!([{"name": LAB}]),
            Self::Guards if is_stage && (name.ends_with("-guard") || name.ends_with("-removal")) => {
                document["spec"]["healthChecks"] = json!([]);
            }
            Self::Order if is_gate => return None,
            Self::Guards if is_gate && document["data"].to_string().contains("aicr-remove") => return None,
            _ => {}
        }
        Some(document)
    }
}
