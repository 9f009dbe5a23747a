//! The messages between a loading process and its template worker.
//!
//! A message is a JSON header and a body of raw bytes, each behind its length. Templates and their
//! output travel in the body, so they need no escaping. Both ends are the same program file, so
//! the format has no version.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::net::UnixStream;

use minijinja::Value;
use minijinja::value::ValueKind;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::context::{Request, Variables};
use super::engine::Outcome;

#[derive(Serialize, Deserialize)]
pub(super) enum ToWorker {
    /// The variables for every render from now on.
    Variables(FlatVariables),
    /// The body is the template's text.
    Render,
    /// Whether the requested text was found. The body is that text.
    Answer(Result<bool, String>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromWorker {
    Request(Request),
    /// The body is the output.
    Done(Outcome),
}

pub(super) struct Channel(BufReader<UnixStream>);

impl Channel {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    pub(super) fn send(&mut self, header: &impl Serialize, body: &[u8]) -> io::Result<()> {
        let mut socket = BufWriter::new(self.0.get_ref());
        for part in [&serde_json::to_vec(header)?, body] {
            socket.write_all(&(part.len() as u64).to_le_bytes())?;
            socket.write_all(part)?;
        }
        socket.flush()
    }

    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<(T, Vec<u8>)> {
        let header = serde_json::from_slice(&self.receive_part()?)?;
        Ok((header, self.receive_part()?))
    }

    fn receive_part(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 8];
        self.0.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        let mut part = Vec::new();
        part.try_reserve_exact(usize::try_from(length).unwrap_or(usize::MAX))?;
        if self.0.by_ref().take(length).read_to_end(&mut part)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(part)
    }
}

/// [`Variables`] as lists of tokens. Plain JSON would reorder keys and could round decimals.
#[derive(Serialize, Deserialize)]
pub(super) struct FlatVariables {
    host: String,
    labels: Vec<Token>,
    vars: Vec<Token>,
}

#[derive(Serialize, Deserialize)]
enum Token {
    None,
    Flag(bool),
    Integer(i64),
    FloatBits(u64),
    Text(String),
    /// This many items follow.
    List(usize),
    /// This many keys follow, each with its value.
    Map(usize),
}

impl From<&Variables> for FlatVariables {
    fn from(variables: &Variables) -> Self {
        let (mut labels, mut vars) = (Vec::new(), Vec::new());
        flatten(&variables.labels, &mut labels);
        flatten(&variables.vars, &mut vars);
        Self { host: variables.host.clone(), labels, vars }
    }
}

impl From<FlatVariables> for Variables {
    fn from(flat: FlatVariables) -> Self {
        let (labels, vars) =
            (rebuild(&mut flat.labels.into_iter()), rebuild(&mut flat.vars.into_iter()));
        Self { host: flat.host, labels, vars }
    }
}

/// The value comes from YAML, whose nesting limit bounds this recursion.
fn flatten(value: &Value, tokens: &mut Vec<Token>) {
    let items = || value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Bool => tokens.push(Token::Flag(value.is_true())),
        ValueKind::Number => tokens.push(match value.as_i64().filter(|_| value.is_integer()) {
            Some(integer) => Token::Integer(integer),
            None => Token::FloatBits(f64::try_from(value.clone()).unwrap_or(f64::NAN).to_bits()),
        }),
        ValueKind::String => tokens.push(Token::Text(value.as_str().unwrap_or_default().into())),
        ValueKind::Seq => {
            tokens.push(Token::List(items().count()));
            items().for_each(|item| flatten(&item, tokens));
        }
        ValueKind::Map => {
            tokens.push(Token::Map(items().count()));
            for key in items() {
                flatten(&key, tokens);
                flatten(&value.get_item(&key).unwrap_or_default(), tokens);
            }
        }
        _ => tokens.push(Token::None),
    }
}

fn rebuild(tokens: &mut std::vec::IntoIter<Token>) -> Value {
    match tokens.next() {
        None | Some(Token::None) => Value::from(()),
        Some(Token::Flag(flag)) => flag.into(),
        Some(Token::Integer(integer)) => integer.into(),
        Some(Token::FloatBits(bits)) => f64::from_bits(bits).into(),
        Some(Token::Text(text)) => text.into(),
        Some(Token::List(length)) => (0..length).map(|_| rebuild(tokens)).collect(),
        Some(Token::Map(length)) => {
            Value::from_pairs((0..length).map(|_| (rebuild(tokens), rebuild(tokens))))
        }
    }
}
