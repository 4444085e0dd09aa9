//! Loopback ports for servers that cannot be handed a listener.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};

/// A free loopback TCP port, which no other test is given while this process lives.
pub fn free_port() -> u16 {
    for _ in 0..1000 {
        // Below the range for outgoing connections, so that none takes the port of a stopped server.
        let address = (Ipv4Addr::LOCALHOST, fastrand::u16(15_000..32_000));
        // The UDP port of the same number is the claim that other test processes see.
        if let Ok(claim) = UdpSocket::bind(address)
            && TcpListener::bind(address).is_ok()
        {
            std::mem::forget(claim);
            return address.1;
        }
    }
    panic!("no loopback port is free");
}
