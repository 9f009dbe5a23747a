//! Reads units' properties from systemd's socket, in the words of `systemctl show`.
//!
//! `systemctl show` asks for each unit's four hundred properties, whichever it is told to print, and
//! waits for one unit before it asks for the next. That was half of a pass with nothing to do.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::bus::{Bus, Message, Value};

/// The properties that every unit has. They come in one reply, so they are of one moment.
pub(super) const OF_EVERY_UNIT: &str = "Id,Job,LoadState,LoadError,ActiveState,SubState,\
    UnitFileState,InvocationID,ActiveEnterTimestampMonotonic,CanReload,NeedDaemonReload,\
    ConditionResult,ConditionTimestampMonotonic,TriggeredBy,ConsistsOf,SourcePath,FragmentPath,\
    DropInPaths,Requires";
/// The properties of a service. Other types of unit have some of them.
pub(super) const OF_SOME_UNITS: &str =
    "Result,NRestarts,Type,RemainAfterExit,ExecMainCode,ExecMainStatus";
/// systemd holds the replies in its own memory until they are read, so this many units go at once.
const UNITS_AT_ONCE: usize = 64;

pub(super) type Properties = HashMap<String, String>;

pub(super) fn read(units: &[&str], timeout: Duration) -> io::Result<Vec<Properties>> {
    let deadline = Instant::now() + timeout;
    let (mut bus, mut all) = (Bus::connect(timeout)?, vec![Properties::new(); units.len()]);
    for (units, found) in units.chunks(UNITS_AT_ONCE).zip(all.chunks_mut(UNITS_AT_ONCE)) {
        let mut awaited = HashMap::new();
        for (at, unit) in units.iter().enumerate() {
            let serial = bus.ask_unit(unit, "GetAll", &["org.freedesktop.systemd1.Unit"]);
            awaited.insert(serial, (at, None));
            let interface = interface_of(unit);
            for name in OF_SOME_UNITS.split(',') {
                awaited.insert(bus.ask_unit(unit, "Get", &[&interface, name]), (at, Some(name)));
            }
        }
        while !awaited.is_empty() {
            let reply = receive(&mut bus, deadline)?;
            if let Some((at, name)) = reply.answers().and_then(|serial| awaited.remove(&serial)) {
                add(&reply, name, &mut found[at]).ok_or(io::ErrorKind::InvalidData)?;
            }
        }
    }
    Ok(all)
}

/// Returns the directories in which systemd looks for units, in its order.
pub(super) fn search_path(timeout: Duration) -> io::Result<Vec<PathBuf>> {
    let (deadline, mut bus) = (Instant::now() + timeout, Bus::connect(timeout)?);
    let serial = bus.ask_manager("UnitPath");
    let directories = list_in_reply(&mut bus, serial, deadline)?;
    Ok(directories.iter().filter_map(Value::text).map(PathBuf::from).collect())
}

/// Returns the ids of those units that are loaded and inactive, and have no job.
pub(super) fn inactive(units: &[&str], timeout: Duration) -> io::Result<HashSet<String>> {
    let (deadline, mut bus) = (Instant::now() + timeout, Bus::connect(timeout)?);
    let mut inactive = HashSet::new();
    for units in units.chunks(UNITS_AT_ONCE) {
        let serial = bus.ask_for_listing(units);
        for row in list_in_reply(&mut bus, serial, deadline)? {
            if let [id, _, load_state, active_state, _, _, _, job, ..] = &row.into_items()[..]
                && (load_state.text(), active_state.text()) == (Some("loaded"), Some("inactive"))
                && *job == Value::Number(0)
            {
                inactive.extend(id.text().map(String::from));
            }
        }
    }
    Ok(inactive)
}

/// Signals come on the same connection as replies, and a stream of them must not extend the wait.
fn receive(bus: &mut Bus, deadline: Instant) -> io::Result<Message> {
    let left = deadline.checked_duration_since(Instant::now()).filter(|it| !it.is_zero());
    bus.set_timeout(Some(left.ok_or(io::ErrorKind::TimedOut)?))?;
    bus.receive()
}

fn list_in_reply(bus: &mut Bus, serial: u32, deadline: Instant) -> io::Result<Vec<Value>> {
    loop {
        let reply = receive(bus, deadline)?;
        if reply.answers() == Some(serial) {
            let list = reply.first_value().filter(|_| !reply.is_error);
            return Ok(list.ok_or(io::ErrorKind::InvalidData)?.into_items());
        }
    }
}

fn interface_of(unit: &str) -> String {
    let mut kind = unit.rsplit('.').next().unwrap_or_default().chars();
    let initial = kind.next().unwrap_or_default().to_ascii_uppercase();
    format!("org.freedesktop.systemd1.{initial}{}", kind.as_str())
}

/// Adds the property that was asked for by `name`, or all the wanted ones of a reply to `GetAll`.
fn add(reply: &Message, name: Option<&str>, properties: &mut Properties) -> Option<()> {
    match (name, reply.is_error) {
        // This type of unit has no such property.
        (Some(_), true) => {}
        (Some(name), false) => {
            drop(properties.insert(name.into(), shown(name, &reply.first_value()?)))
        }
        (None, true) => return None,
        (None, false) => {
            for entry in reply.first_value()?.into_items() {
                if let Ok([Value::Text(name), value]) = <[_; 2]>::try_from(entry.into_items())
                    && OF_EVERY_UNIT.split(',').any(|wanted| wanted == name)
                {
                    let text = shown(&name, &value);
                    properties.insert(name, text);
                }
            }
        }
    }
    Some(())
}

fn shown(name: &str, value: &Value) -> String {
    match value {
        Value::Flag(flag) => if *flag { "yes" } else { "no" }.into(),
        Value::Byte(byte) => format!("{byte:02x}"),
        Value::Number(number) => number.to_string(),
        Value::Text(text) => text.clone(),
        Value::List(items) => match (name, &items[..]) {
            ("Job", [Value::Number(0), _]) => String::new(),
            ("Job", [id, _]) => shown(name, id),
            ("LoadError", [Value::Text(error), _]) if error.is_empty() => String::new(),
            ("LoadError", [Value::Text(error), Value::Text(why)]) => format!("{error} \"{why}\""),
            ("InvocationID", _) => items.iter().map(|byte| shown(name, byte)).collect(),
            _ => Vec::from_iter(items.iter().map(|it| shown(name, it).replace('\\', r"\\")))
                .join(" "),
        },
    }
}
