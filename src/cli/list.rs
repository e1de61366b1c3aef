//! `list` and `setting`.

use aicr::{Report, Result, Setting, Table, Workspace};
use clap::Args;
use serde_json::{Value, json};

use super::common::{ReportFormat, Status};
use super::terminal;

/// List the clusters, recipes, components, criteria and overlays of the project or the catalog
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr list
  aicr list --format json | jq -r '.clusters[].name'")]
pub struct ListArgs {
    /// The output format
    #[arg(long, default_value = "text")]
    format: ReportFormat,
}

pub fn list(args: &ListArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let tables = aicr::list(workspace, report)?;
    let with_rows = tables.iter().filter(|table| !table.rows.is_empty());
    terminal::print(&match args.format {
        ReportFormat::Text => with_rows.map(as_text).collect::<Vec<_>>().join("\n"),
        ReportFormat::Markdown => with_rows.map(as_markdown).collect::<Vec<_>>().join("\n"),
        ReportFormat::Json => format!("{:#}\n", as_json(&tables)),
    });
    Ok(Status::Success)
}

/// Print one setting from aicr.yaml, or its default, for use in scripts
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr compile --push --branch \"$(aicr setting branch)\"")]
pub struct SettingArgs {
    /// The setting's name
    name: Setting,
}

pub fn setting(args: &SettingArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    terminal::line(aicr::setting(workspace, args.name, report)?);
    Ok(Status::Success)
}

fn as_text(table: &Table) -> String {
    let header: Vec<_> = table.columns.iter().map(|column| column.to_uppercase()).collect();
    let rows = Vec::from_iter([header].into_iter().chain(table.rows.clone()));
    format!("{}\n{}", table.title, terminal::columns(&rows, "  "))
}

fn as_markdown(table: &Table) -> String {
    let mut out =
        format!("## {}\n\n| {} |\n|{}\n", table.title, table.columns.join(" | "), "---|".repeat(table.columns.len()));
    for row in &table.rows {
        let cells: Vec<_> = row.iter().map(|cell| markdown_cell(cell)).collect();
        out += &format!("| {} |\n", cells.join(" | "));
    }
    out
}

fn markdown_cell(text: &str) -> String {
    let mut cell = String::new();
    for character in text.chars() {
        if "\\|<[*`_".contains(character) {
            cell.push('\\');
        }
        cell.push(if character == '\n' { ' ' } else { character });
    }
    cell
}

fn as_json(tables: &[Table]) -> Value {
    let mut all = json!({});
    for table in tables {
        let by_column = |row: &Vec<String>| Value::from_iter(table.columns.iter().copied().zip(row.iter().cloned()));
        all[table.title.to_lowercase()] = table.rows.iter().map(by_column).collect();
    }
    all
}
