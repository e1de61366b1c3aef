//! `list`.

use aicr::base::diagnostic::{Report, Result};
use aicr::base::words::join;
use aicr::compile::load;
use aicr::compile::load::project::{Project, SETTINGS_FILE};
use aicr::language::{Components, Criteria};
use clap::{Args, ValueEnum};
use serde_json::{Map, Value};

use super::{Status, terminal};
use aicr::Workspace;

#[derive(Clone, Copy, ValueEnum)]
enum ListFormat {
    Text,
    Markdown,
    Json,
}

/// List the clusters, recipes, components, criteria and overlays; outside a project, the catalog's
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr list
  aicr list --format json | jq -r '.clusters[].name'")]
pub struct ListArgs {
    /// How to print the tables
    #[arg(long, default_value = "text")]
    format: ListFormat,
}

struct Table {
    title: &'static str,
    columns: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

fn tables(project: &Project) -> Vec<Table> {
    let criteria = |criteria: &Criteria| join(criteria.iter().map(|(key, value)| format!("{key}={value}")));
    let added =
        |components: &Components| join(components.iter().filter(|(_, spec)| !spec.if_present).map(|(name, _)| name));
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    let clusters = project.clusters.values().map(|each| {
        vec![
            each.name.to_string(),
            text(&each.recipe),
            each.kubernetes.to_string(),
            criteria(&each.criteria),
            text(&each.description),
        ]
    });
    let recipes =
        project.recipes.values().map(|each| vec![each.name.clone(), added(&each.components), text(&each.description)]);
    let components = project.components.values().map(|each| {
        let chart = each.spec.chart.clone().unwrap_or_default();
        let name = chart.name.as_deref().unwrap_or(each.name.as_str());
        let linkable =
            project.contracts.values().filter(|contract| contract.chart == name).map(|contract| &contract.version);
        vec![each.name.to_string(), text(&chart.version.or(chart.path)), join(linkable), text(&each.spec.description)]
    });
    let vocabulary = project.vocabulary().into_iter().map(|(name, values)| vec![name.to_owned(), join(values)]);
    let overlays = project.overlays.iter().map(|(name, each)| {
        let refusal = each.refuse.as_ref().map(|reason| format!("Refused: {reason}"));
        vec![name.clone(), criteria(&each.criteria), text(&each.description.clone().or(refusal))]
    });
    vec![
        Table {
            title: "Clusters",
            columns: &["name", "recipe", "kubernetes", "criteria", "description"],
            rows: clusters.collect(),
        },
        Table { title: "Recipes", columns: &["name", "components", "description"], rows: recipes.collect() },
        Table {
            title: "Components",
            columns: &["name", "version", "linkable", "description"],
            rows: components.collect(),
        },
        Table { title: "Criteria", columns: &["name", "values"], rows: vocabulary.collect() },
        Table { title: "Overlays", columns: &["name", "match", "description"], rows: overlays.collect() },
    ]
}

impl Table {
    fn text(&self) -> String {
        let header: Vec<_> = self.columns.iter().map(|column| column.to_uppercase()).collect();
        let rows = || [&header].into_iter().chain(&self.rows);
        let widths: Vec<_> =
            (0..header.len()).map(|column| rows().map(|row| row[column].chars().count()).max().unwrap_or(0)).collect();
        let line = |row: &Vec<String>| {
            row.iter()
                .zip(&widths)
                .map(|(cell, width)| format!("  {cell:width$}"))
                .collect::<String>()
                .trim_end()
                .to_owned()
                + "\n"
        };
        format!("{}\n{}", self.title, rows().map(line).collect::<String>())
    }

    fn markdown(&self) -> String {
        let escaped = |cell: &String| {
            cell.chars()
                .flat_map(|c| {
                    "\\|<[*`_".contains(c).then_some('\\').into_iter().chain([if c == '\n' { ' ' } else { c }])
                })
                .collect::<String>()
        };
        let rows =
            self.rows.iter().map(|row| format!("| {} |\n", row.iter().map(escaped).collect::<Vec<_>>().join(" | ")));
        format!(
            "## {}\n\n| {} |\n|{}\n{}",
            self.title,
            self.columns.join(" | "),
            "---|".repeat(self.columns.len()),
            rows.collect::<String>()
        )
    }

    fn json(&self) -> (String, Value) {
        let row = |row: &Vec<String>| {
            self.columns.iter().zip(row).map(|(column, cell)| (*column, cell.as_str())).collect::<Value>()
        };
        (self.title.to_lowercase(), self.rows.iter().map(row).collect())
    }
}

pub fn list(args: &ListArgs, context: &Workspace, report: &mut Report) -> Result<Status> {
    let is_project = context.root.join(SETTINGS_FILE).exists() || !context.root.is_dir();
    let tables = tables(&if is_project { context.load(report) } else { load::catalog_only(report) }?);
    let each = |show: fn(&Table) -> String| {
        tables.iter().filter(|table| !table.rows.is_empty()).map(show).collect::<Vec<_>>().join("\n")
    };
    terminal::print(&match args.format {
        ListFormat::Text => each(Table::text),
        ListFormat::Markdown => each(Table::markdown),
        ListFormat::Json => format!("{:#}\n", Value::Object(tables.iter().map(Table::json).collect::<Map<_, _>>())),
    });
    Ok(Status::Success)
}
