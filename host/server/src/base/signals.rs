//! The signals that stop the server, and those that must not.

/// Resolves at SIGINT or SIGTERM.
#[cfg(unix)]
pub fn stop() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    const FILE_TOO_LARGE: i32 = 25;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Files are reloaded without being asked, but the customary SIGHUP must not end the process.
    drop(signal(SignalKind::hangup())?);
    // At a limit on the size of files, a write is then refused as it is on a full disk.
    drop(signal(SignalKind::from_raw(FILE_TOO_LARGE))?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn stop() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
