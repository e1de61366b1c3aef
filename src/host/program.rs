//! What running Helm and running Kustomize have in common.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::base::digest::Digest;

pub const MAX_OUTPUT_BYTES: usize = 256 << 20;

/// A path for a file of settings that is to be empty.
pub const NOTHING: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

/// Ends the program as soon as it has printed more than the limit.
pub fn run_within_limit(mut command: Command, input: &str) -> io::Result<Output> {
    const LONGEST_COMPLAINT: u64 = 1 << 20;
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (Some(mut stdin), Some(out), Some(mut err)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // If it stops before it has read its input, its own message says why.
            let _ = stdin.write_all(input.as_bytes());
            drop(stdin);
            err.by_ref().take(LONGEST_COMPLAINT).read_to_end(&mut stderr)?;
            io::copy(&mut err, &mut io::sink())
        });
        out.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut stdout)?;
        if stdout.len() > MAX_OUTPUT_BYTES { child.kill() } else { Ok(()) }
    })?;
    Ok(Output { status: child.wait()?, stdout, stderr })
}

/// A key that changes whenever the binary does. A shim has none: its target can change behind it.
pub fn identity(path: &Path) -> Option<Digest> {
    const SMALLEST_BINARY: u64 = 10 << 20;
    let real = path.canonicalize().ok().filter(|real| real.file_stem() == path.file_stem())?;
    let file = real.metadata().ok().filter(|file| file.len() > SMALLEST_BINARY)?;
    Some(Digest::of([format!("{real:?} {} {:?} {:?}", file.len(), file.modified().ok()?, file.created().ok())]))
}
