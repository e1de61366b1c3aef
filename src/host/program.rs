//! Shared code for running Helm and Kustomize.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::base::digest::Digest;

pub const MAX_OUTPUT_BYTES: usize = 256 << 20;

/// The path to pass in place of a configuration file that should be empty.
pub const NULL_DEVICE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

/// Runs a command with `input` on stdin. Kills it once its stdout exceeds [`MAX_OUTPUT_BYTES`].
pub fn run_within_limit(mut command: Command, input: &str) -> io::Result<Output> {
    const MAX_STDERR_BYTES: u64 = 1 << 20;
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (Some(mut stdin), Some(out), Some(mut err)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // If the program exits before reading its input, its stderr explains why.
            let _ = stdin.write_all(input.as_bytes());
            drop(stdin);
            err.by_ref().take(MAX_STDERR_BYTES).read_to_end(&mut stderr)?;
            io::copy(&mut err, &mut io::sink())
        });
        out.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut stdout)?;
        if stdout.len() > MAX_OUTPUT_BYTES { child.kill() } else { Ok(()) }
    })?;
    Ok(Output { status: child.wait()?, stdout, stderr })
}

/// Returns a cache key that changes with the binary. Returns `None` for a shim, which may run any version.
pub fn identity(path: &Path) -> Option<Digest> {
    const SMALLEST_BINARY: u64 = 10 << 20;
    let real = path.canonicalize().ok().filter(|real| real.file_stem() == path.file_stem())?;
    let file = real.metadata().ok().filter(|file| file.len() > SMALLEST_BINARY)?;
    Some(Digest::of([format!("{real:?} {} {:?} {:?}", file.len(), file.modified().ok()?, file.created().ok())]))
}
