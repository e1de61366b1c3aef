//! Retries a request that a chart repository is too busy to answer.

use std::time::Duration;

use crate::base::diagnostic::Result;

const RETRIES: u32 = 3;
const LONGEST_PAUSE_SECONDS: u64 = 60;

/// `retry_after` returns the seconds that a busy server asks for, or `None` if the response is final.
pub fn retry_while_busy<T>(request: impl Fn() -> Result<T>, retry_after: impl Fn(&T) -> Option<u64>) -> Result<T> {
    let mut response = request()?;
    for attempt in 0..RETRIES {
        let Some(seconds) = retry_after(&response) else { break };
        std::thread::sleep(Duration::from_secs(seconds.clamp(1 << attempt, LONGEST_PAUSE_SECONDS)));
        response = request()?;
    }
    Ok(response)
}
