//! Hears of changes to units, on systemd's private socket.
//!
//! systemd sends every signal to each direct client, with or without a D-Bus daemon. Only two
//! fields of a signal's header are wanted, since an event merely prompts a fresh look.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::failure::Failure;

const SOCKET: &str = "/run/systemd/private";
const UNITS: &str = "/org/freedesktop/systemd1/unit/";
const LONGEST_HEADER: u32 = 64 * 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PATH: u8 = 1;
const MEMBER: u8 = 3;

/// A connection that only listens.
pub struct UnitEvents(BufReader<UnixStream>);

impl UnitEvents {
    pub fn connect() -> Result<Self, Failure> {
        let attempt = || -> io::Result<_> {
            let mut stream = BufReader::new(UnixStream::connect(SOCKET)?);
            // The kernel accepts a connection even for a systemd that is frozen.
            stream.get_ref().set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
            let uid: String =
                nix::unistd::geteuid().to_string().bytes().map(|it| format!("{it:02x}")).collect();
            stream.get_ref().write_all(format!("\0AUTH EXTERNAL {uid}\r\nBEGIN\r\n").as_bytes())?;
            let mut answer = String::new();
            (&mut stream).take(256).read_line(&mut answer)?;
            stream.get_ref().set_read_timeout(None)?;
            if answer.starts_with("OK ") {
                Ok(Self(stream))
            } else {
                Err(io::ErrorKind::PermissionDenied.into())
            }
        };
        attempt().map_err(|error| Failure::io(format!("listen to systemd on {SOCKET}"), error))
    }

    /// Waits for a change, and names its unit unless it may concern any. It fails when systemd
    /// hangs up, as it does when it is upgraded.
    pub fn wait(&mut self) -> io::Result<Option<String>> {
        loop {
            let (path, member) = read_message(&mut self.0)?;
            match (&*member, path.strip_prefix(UNITS)) {
                ("PropertiesChanged", Some(unit)) => return Ok(Some(unescape(unit))),
                ("UnitFilesChanged" | "Reloading", _) => return Ok(None),
                _ => {}
            }
        }
    }
}

/// The object path and the member of the next message; see "Message Format" in the D-Bus
/// specification. systemd writes in this machine's byte order.
fn read_message(stream: &mut impl Read) -> io::Result<(String, String)> {
    let mut fixed = [0; 16];
    stream.read_exact(&mut fixed)?;
    let lengths = number(&fixed, 4).zip(number(&fixed, 12).filter(|&it| it <= LONGEST_HEADER));
    let (body, fields) = lengths.ok_or(io::ErrorKind::InvalidData)?;
    let mut header = vec![0; (fields as usize).next_multiple_of(8)];
    stream.read_exact(&mut header)?;
    io::copy(&mut stream.take(body.into()), &mut io::sink())?;
    let text =
        |code| field(&header, code).map(String::from_utf8_lossy).unwrap_or_default().into_owned();
    Ok((text(PATH), text(MEMBER)))
}

fn number(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Each field is a code, a signature of one letter, and a value, padded to eight bytes.
fn field(mut header: &[u8], wanted: u8) -> Option<&[u8]> {
    loop {
        let end = match header.get(2)? {
            b's' | b'o' => (number(header, 4)? as usize).checked_add(9)?,
            b'g' => usize::from(*header.get(4)?) + 6,
            _ => 8,
        };
        if header[0] == wanted {
            return header.get(8..end - 1);
        }
        header = header.get(end.checked_next_multiple_of(8)?..)?;
    }
}

/// In an object path, all but letters and digits are `_` and two hex digits.
fn unescape(label: &str) -> String {
    let mut parts = label.split('_');
    let mut name = parts.next().unwrap_or_default().to_owned();
    for (code, rest) in parts.filter_map(|part| part.split_at_checked(2)) {
        name.extend(u8::from_str_radix(code, 16).map(char::from));
        name.push_str(rest);
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unit_names_are_unescaped() {
        assert_eq!(unescape("_389_2dds_40a_5cx2db_5f_2eservice"), "89-ds@a\\x2db_.service");
    }

    #[test]
    fn a_garbled_message_gives_nothing_or_an_error() {
        assert!(read_message(&mut &[0xff; 64][..]).is_err());
        for filler in [0, b's', b'g', 0xff] {
            let message =
                [&[b'l', 4, 1, 1][..], &[0; 8], &16_u32.to_ne_bytes(), &[filler; 16]].concat();
            assert_eq!(read_message(&mut &message[..]).unwrap(), Default::default());
        }
    }

    #[test]
    fn damaged_output_is_survived() {
        let sample = "l\x04\x01\x01\0\0\0\0\x01\0\0\0\x18\0\0\0\x01\x01o\0\x07\0\0\0/a_2eb_\0\x08\x01g\0\x01s\0\0";
        crate::fuzz::survives(sample, |text| {
            drop((read_message(&mut text.as_bytes()), unescape(text)))
        });
    }
}
