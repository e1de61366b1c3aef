//! Puts Ctrl-C off while files are being stored. At any other time it ends the process at once.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

struct Signals {
    is_fatal: Arc<AtomicBool>,
    /// The one that was put off, or 0.
    pending: Arc<AtomicUsize>,
}

static SIGNALS: LazyLock<Signals> = LazyLock::new(|| {
    let signals = Signals { is_fatal: Arc::new(true.into()), pending: Arc::default() };
    for signal in [SIGINT, SIGTERM] {
        // Where there can be no handler, the next run still clears up after one that was killed.
        let _ = flag::register_conditional_default(signal, signals.is_fatal.clone());
        let _ = flag::register_usize(signal, signals.pending.clone(), signal as usize);
    }
    signals
});

/// Lets `work` finish or clear up, and then obeys any signal that came meanwhile.
pub fn after<T>(work: impl FnOnce() -> T) -> T {
    SIGNALS.is_fatal.store(false, Ordering::SeqCst);
    let result = work();
    SIGNALS.is_fatal.store(true, Ordering::SeqCst);
    if is_pending() {
        let _ = low_level::emulate_default_handler(SIGNALS.pending.load(Ordering::SeqCst) as i32);
    }
    result
}

/// For long work that can still be undone.
pub fn is_pending() -> bool {
    SIGNALS.pending.load(Ordering::SeqCst) != 0
}
