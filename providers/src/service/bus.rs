//! D-Bus on systemd's private socket, which root can use with or without a D-Bus daemon.
//!
//! This is as much of the D-Bus specification's "Message Protocol" as it takes to hear signals and
//! to read properties. systemd writes in this machine's byte order.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub(super) const SOCKET: &str = "/run/systemd/private";
const MANAGER: &str = "/org/freedesktop/systemd1";
const MANAGER_INTERFACE: &str = "org.freedesktop.systemd1.Manager";
const UNITS: &str = "/org/freedesktop/systemd1/unit/";
const MAX_MESSAGE_BYTES: u32 = 16 << 20;
/// The specification allows no deeper nesting of containers.
const MAX_DEPTH: usize = 64;

const METHOD_CALL: u8 = 1;
const ERROR: u8 = 3;

/// The codes of a header's fields.
const PATH: u8 = 1;
const INTERFACE: u8 = 2;
const MEMBER: u8 = 3;
const REPLY_SERIAL: u8 = 5;
const SIGNATURE: u8 = 8;

pub(super) struct Bus {
    stream: BufReader<UnixStream>,
    /// The calls that have been made and not yet sent.
    unsent: Vec<u8>,
    last_serial: u32,
}

#[derive(Debug, Default)]
pub(super) struct Message {
    pub(super) is_error: bool,
    fields: HashMap<u8, Value>,
    body: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Flag(bool),
    Byte(u8),
    Number(i128),
    Text(String),
    /// An array, a struct, or an entry of a dictionary.
    List(Vec<Value>),
}

impl Bus {
    /// The kernel accepts a connection even for a systemd that is frozen, hence the timeout.
    pub(super) fn connect(timeout: Duration) -> io::Result<Self> {
        let stream = BufReader::new(UnixStream::connect(SOCKET)?);
        let mut bus = Self { stream, unsent: Vec::new(), last_serial: 0 };
        bus.set_timeout(Some(timeout))?;
        let uid = hex::encode(nix::unistd::geteuid().to_string());
        bus.stream.get_ref().write_all(format!("\0AUTH EXTERNAL {uid}\r\nBEGIN\r\n").as_bytes())?;
        let mut answer = String::new();
        (&mut bus.stream).take(256).read_line(&mut answer)?;
        if answer.starts_with("OK ") {
            Ok(bus)
        } else {
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }

    pub(super) fn set_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.stream.get_ref().set_write_timeout(timeout)?;
        self.stream.get_ref().set_read_timeout(timeout)
    }

    /// Queues a call of `Get` or `GetAll` on a unit, and returns the serial that its reply will name.
    pub(super) fn ask_unit(&mut self, unit: &str, method: &str, arguments: &[&str]) -> u32 {
        self.ask_properties(&format!("{UNITS}{}", escape(unit)), method, arguments)
    }

    /// Like [`Self::ask_unit`], for a property of systemd itself.
    pub(super) fn ask_manager(&mut self, property: &str) -> u32 {
        self.ask_properties(MANAGER, "Get", &[MANAGER_INTERFACE, property])
    }

    /// Like [`Self::ask_unit`], for the columns of `systemctl list-units`.
    pub(super) fn ask_for_listing(&mut self, units: &[&str]) -> u32 {
        let mut names = Vec::new();
        units.iter().for_each(|unit| write_text(&mut names, unit));
        let body = [&(names.len() as u32).to_ne_bytes()[..], &names].concat();
        self.call([MANAGER, MANAGER_INTERFACE, "ListUnitsByNames"], "as", body)
    }

    fn ask_properties(&mut self, path: &str, method: &str, arguments: &[&str]) -> u32 {
        let mut body = Vec::new();
        arguments.iter().for_each(|text| write_text(&mut body, text));
        let signature = "s".repeat(arguments.len());
        self.call([path, "org.freedesktop.DBus.Properties", method], &signature, body)
    }

    fn call(
        &mut self,
        [path, interface, method]: [&str; 3],
        signature: &str,
        body: Vec<u8>,
    ) -> u32 {
        let mut fields = Vec::new();
        for (code, kind, text) in
            [(PATH, b'o', path), (INTERFACE, b's', interface), (MEMBER, b's', method)]
        {
            fields.extend([code, 1, kind, 0]);
            write_text(&mut fields, text);
            fields.resize(fields.len().next_multiple_of(8), 0);
        }
        fields.extend([SIGNATURE, 1, b'g', 0, signature.len() as u8]);
        fields.extend(signature.bytes().chain([0]));

        self.last_serial += 1;
        let order = if cfg!(target_endian = "little") { b'l' } else { b'B' };
        let numbers = [body.len() as u32, self.last_serial, fields.len() as u32];
        fields.resize(fields.len().next_multiple_of(8), 0);
        self.unsent.extend([order, METHOD_CALL, 0, 1]);
        self.unsent
            .extend(numbers.into_iter().flat_map(u32::to_ne_bytes).chain(fields).chain(body));
        self.last_serial
    }

    /// Sends the queued calls, and waits for the next message.
    pub(super) fn receive(&mut self) -> io::Result<Message> {
        self.stream.get_ref().write_all(&std::mem::take(&mut self.unsent))?;
        Message::read(&mut self.stream)
    }
}

fn write_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes.extend((text.len() as u32).to_ne_bytes().into_iter().chain(text.bytes()).chain([0]));
}

impl Message {
    fn read(stream: &mut impl Read) -> io::Result<Self> {
        let mut header = vec![0; 16];
        stream.read_exact(&mut header)?;
        let length = |at| {
            let length = Reader { bytes: &header, at }.take().map(u32::from_ne_bytes);
            length.filter(|it| *it <= MAX_MESSAGE_BYTES).map(|it| it as usize)
        };
        let (body, fields) = length(4).zip(length(12)).ok_or(io::ErrorKind::InvalidData)?;
        header.resize(16 + fields.next_multiple_of(8), 0);
        stream.read_exact(&mut header[16..])?;
        let mut message =
            Self { is_error: header[1] == ERROR, body: vec![0; body], ..Self::default() };
        stream.read_exact(&mut message.body)?;
        let fields = Reader { bytes: &header, at: 12 }.value(&mut &b"a(yv)"[..], 0);
        for field in fields.ok_or(io::ErrorKind::InvalidData)?.into_items() {
            if let Ok([Value::Byte(code), value]) = <[_; 2]>::try_from(field.into_items()) {
                message.fields.insert(code, value);
            }
        }
        Ok(message)
    }

    fn text(&self, code: u8) -> &str {
        self.fields.get(&code).and_then(Value::text).unwrap_or_default()
    }

    /// Returns the name of a signal.
    pub(super) fn member(&self) -> &str {
        self.text(MEMBER)
    }

    /// Returns the unit that a signal comes from.
    pub(super) fn unit(&self) -> Option<String> {
        self.text(PATH).strip_prefix(UNITS).map(unescape)
    }

    /// Returns the serial of the call that this message answers.
    pub(super) fn answers(&self) -> Option<u32> {
        match self.fields.get(&REPLY_SERIAL)? {
            Value::Number(serial) => u32::try_from(*serial).ok(),
            _ => None,
        }
    }

    pub(super) fn first_value(&self) -> Option<Value> {
        Reader { bytes: &self.body, at: 0 }.value(&mut self.text(SIGNATURE).as_bytes(), 0)
    }
}

impl Value {
    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn into_items(self) -> Vec<Self> {
        match self {
            Self::List(items) => items,
            _ => Vec::new(),
        }
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    /// A number is aligned to its own size.
    fn take<const SIZE: usize>(&mut self) -> Option<[u8; SIZE]> {
        self.at = self.at.next_multiple_of(SIZE) + SIZE;
        self.bytes.get(self.at - SIZE..)?.first_chunk().copied()
    }

    fn text(&mut self, length: usize) -> Option<&'a [u8]> {
        let text = self.bytes.get(self.at..)?.get(..length)?;
        self.at += length + 1;
        Some(text)
    }

    fn signature(&mut self) -> Option<&'a [u8]> {
        let [length] = self.take()?;
        self.text(length.into())
    }

    /// Reads a value of the first type in `signature`, and takes that type off it.
    fn value(&mut self, signature: &mut &[u8], depth: usize) -> Option<Value> {
        let (kind, inner) = take_type(signature).filter(|_| depth <= MAX_DEPTH)?.split_first()?;
        let text = |bytes| Value::Text(String::from_utf8_lossy(bytes).into());
        Some(match kind {
            b'y' => Value::Byte(self.take::<1>()?[0]),
            b'b' => Value::Flag(self.take()? != [0; 4]),
            b'n' => Value::Number(i16::from_ne_bytes(self.take()?).into()),
            b'q' => Value::Number(u16::from_ne_bytes(self.take()?).into()),
            b'i' => Value::Number(i32::from_ne_bytes(self.take()?).into()),
            b'u' | b'h' => Value::Number(u32::from_ne_bytes(self.take()?).into()),
            b'x' => Value::Number(i64::from_ne_bytes(self.take()?).into()),
            b't' => Value::Number(u64::from_ne_bytes(self.take()?).into()),
            b'd' => Value::Text(f64::from_ne_bytes(self.take()?).to_string()),
            b'g' => text(self.signature()?),
            b's' | b'o' => {
                let length = u32::from_ne_bytes(self.take()?);
                text(self.text(length as usize)?)
            }
            b'v' => {
                let mut own = self.signature()?;
                self.value(&mut own, depth + 1)?
            }
            b'a' => {
                let length = u32::from_ne_bytes(self.take()?) as usize;
                if b"xtd({".contains(inner.first()?) {
                    self.at = self.at.next_multiple_of(8);
                }
                let (end, mut items) = (self.at.checked_add(length)?, Vec::new());
                while self.at < end {
                    items.push(self.value(&mut &*inner, depth + 1)?);
                }
                Value::List(items)
            }
            b'(' | b'{' => {
                self.at = self.at.next_multiple_of(8);
                let mut members = inner.split_last()?.1;
                let mut items = vec![self.value(&mut members, depth + 1)?];
                while !members.is_empty() {
                    items.push(self.value(&mut members, depth + 1)?);
                }
                Value::List(items)
            }
            _ => return None,
        })
    }
}

/// Takes the first complete type off a signature.
fn take_type<'s>(signature: &mut &'s [u8]) -> Option<&'s [u8]> {
    let mut open = 0_i32;
    let last = signature.iter().position(|letter| {
        open += i32::from(b"({".contains(letter)) - i32::from(b")}".contains(letter));
        open == 0 && *letter != b'a'
    })?;
    signature.split_off(..=last)
}

/// In an object path, a leading digit and all but letters and digits are `_` and two hex digits.
fn escape(name: &str) -> String {
    let escaped = |(at, byte): (usize, u8)| match byte.is_ascii_alphabetic()
        || at > 0 && byte.is_ascii_digit()
    {
        true => char::from(byte).to_string(),
        false => format!("_{byte:02x}"),
    };
    name.bytes().enumerate().map(escaped).collect()
}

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
    fn unit_names_are_escaped_as_systemd_does_it() {
        let (name, label) = ("89-ds@a\\x2db_.service", "_389_2dds_40a_5cx2db_5f_2eservice");
        assert_eq!((&*escape(name), &*unescape(label)), (label, name));
    }

    #[test]
    fn a_garbled_message_is_an_error() {
        assert!(Message::read(&mut &[0xff; 64][..]).is_err());
        for filler in [0, b's', b'g', 0xff] {
            let message =
                [&[b'l', 4, 1, 1][..], &[0; 8], &16_u32.to_ne_bytes(), &[filler; 16]].concat();
            assert!(Message::read(&mut &message[..]).is_err());
        }
    }

    #[test]
    fn damaged_output_is_survived() {
        let sample = "l\x04\x01\x01\x04\0\0\0\x01\0\0\0\x17\0\0\0\x01\x01o\0\x07\0\0\0/a_2eb_\0\x08\x01g\0\x01u\0\0\x07\0\0\0";
        crate::fuzz::survives(sample, |text| {
            drop((Message::read(&mut text.as_bytes()).map(|it| it.first_value()), unescape(text)))
        });
        crate::fuzz::survives("a{sv}(a(yy)v)\x01v\0\x01v\0", |text| {
            drop(Reader { bytes: text.as_bytes(), at: 0 }.value(&mut text.as_bytes(), 0))
        });
    }
}
