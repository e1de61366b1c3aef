//! Defers SIGINT and SIGTERM while files are being written. At any other time they end the process at once.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

struct Signals {
    is_fatal: Arc<AtomicBool>,
    /// The deferred signal, or 0.
    pending: Arc<AtomicUsize>,
}

static SIGNALS: LazyLock<Signals> = LazyLock::new(|| {
    let signals = Signals { is_fatal: Arc::new(true.into()), pending: Arc::default() };
    for signal in [SIGINT, SIGTERM] {
        // If no handler can be installed, the next run still cleans up after a killed run.
        let _ = flag::register_conditional_default(signal, signals.is_fatal.clone());
        let _ = flag::register_usize(signal, signals.pending.clone(), signal as usize);
    }
    signals
});

/// Runs `work` to completion, and then acts on any signal that arrived in the meantime.
pub fn after<T>(work: impl FnOnce() -> T) -> T {
    SIGNALS.is_fatal.store(false, Ordering::SeqCst);
    let result = work();
    SIGNALS.is_fatal.store(true, Ordering::SeqCst);
    if is_pending() {
        let _ = low_level::emulate_default_handler(SIGNALS.pending.load(Ordering::SeqCst) as i32);
    }
    result
}

/// Whether a signal has been deferred. Long work that can still be undone checks this to stop early.
pub fn is_pending() -> bool {
    SIGNALS.pending.load(Ordering::SeqCst) != 0
}
