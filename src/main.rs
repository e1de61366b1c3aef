//! The `aicr` command.

#![warn(clippy::too_many_lines)]

mod cli;

/// The compiler allocates many small strings on every core. mimalloc takes half the system allocator's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::run()
}
