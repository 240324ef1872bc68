//! The names under which addresses are looked up (RFC 1035, section 3.5, and RFC 3596).

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The address that a name in lower case stands for, if it is such a name.
pub(super) fn address_in(name: &str) -> Option<IpAddr> {
    if let Some(octets) = name.strip_suffix(".in-addr.arpa") {
        let backwards: Ipv4Addr = octets.parse().ok()?;
        return Some(Ipv4Addr::from_bits(backwards.to_bits().swap_bytes()).into());
    }
    let (mut bits, mut digits) = (0_u128, 0);
    for label in name.strip_suffix(".ip6.arpa")?.rsplit('.') {
        let digit = label.parse::<char>().ok()?.to_digit(16)?;
        (bits, digits) = (bits << 4 | u128::from(digit), digits + 1);
    }
    (digits == 32).then(|| Ipv6Addr::from_bits(bits).into())
}
