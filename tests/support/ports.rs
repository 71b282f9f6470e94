//! Ports for programs that cannot pick their own.

use std::net::TcpListener;

/// From below the range that the kernel hands out, so that no connection takes it meanwhile.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_000));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
