//! The commands that describe the command line itself.

use clap::{Args, Command};

use super::common::Status;
use super::terminal::print;

/// Print a completion script for a shell
#[derive(Args)]
#[command(after_help = "\
Examples:
  source <(aicr completions bash)
  aicr completions fish > ~/.config/fish/completions/aicr.fish")]
pub struct CompletionsArgs {
    /// The shell to generate completions for
    shell: clap_complete::Shell,
}

pub fn completions(args: &CompletionsArgs, mut root: Command) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut root, "aicr", &mut script);
    print(&String::from_utf8_lossy(&script));
    Status::Success
}

pub fn reference(root: Command) -> Status {
    let mut root = root.term_width(100).disable_help_subcommand(true);
    root.build();
    print(&format!(
        "# Commands\n\nThis page is the output of `aicr reference`.\n\n```text\n{}```\n",
        root.render_help()
    ));
    for command in root.get_subcommands_mut().filter(|command| !command.is_hide_set()) {
        let help = command.render_help();
        print(&format!("\n## {}\n\n```text\n{help}```\n", command.get_name()));
    }
    Status::Success
}
