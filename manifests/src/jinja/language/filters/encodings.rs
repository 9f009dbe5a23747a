//! Filters that encode, escape and hash text.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use minijinja::value::ValueKind;
use minijinja::{Error, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::Digest as _;

use super::{Filter, Outcome, alone};
use crate::jinja::language::python::{
    self, Arguments, integer, invalid, optional, str, text, unsupported,
};

pub(super) const ALL: &[(&str, Filter)] = &[
    ("b64encode", |it, rest| Ok(BASE64_STANDARD.encode(utf8(it, rest)?).into())),
    ("b64decode", from_base64),
    ("urlencode", to_url),
    ("urldecode", |it, rest| {
        let spaced = text(alone(it, rest)?)?.replace('+', " ");
        Ok(percent_decode_str(&spaced).decode_utf8_lossy().as_ref().into())
    }),
    ("escape", escape),
    ("e", escape),
    ("forceescape", |it, rest| escape(&str(it)?.into(), rest)),
    ("safe", |it, rest| str(alone(it, rest)?).map(Value::from_safe_string)),
    ("hash", |it, rest| {
        hash(it, optional(&rest.bind(["hashtype"], 0)?[0], text)?.unwrap_or("sha1"))
    }),
    ("checksum", |it, rest| hash(alone(it, rest)?, "sha1")),
    ("sha1", |it, rest| hash(alone(it, rest)?, "sha1")),
    ("md5", |it, rest| hash(alone(it, rest)?, "md5")),
    ("to_uuid", to_uuid),
    ("password_hash", password_hash),
];

fn utf8(subject: &Value, arguments: Arguments) -> Result<String, Error> {
    match optional(&arguments.bind(["encoding"], 0)?[0], text)? {
        None | Some("utf-8" | "utf8" | "UTF-8") => str(subject),
        Some(_) => Err(unsupported("an encoding other than utf-8")),
    }
}

fn from_base64(subject: &Value, arguments: Arguments) -> Outcome {
    let encoded = utf8(subject, arguments)?.replace(char::is_whitespace, "");
    let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| invalid("this is not base64"))?;
    String::from_utf8(bytes).map(Value::from).map_err(|_| unsupported("a result that is not UTF-8"))
}

fn to_url(subject: &Value, arguments: Arguments) -> Outcome {
    const IN_QUERY: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
    const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');
    let encode =
        |value: &Value, set| str(value).map(|it| utf8_percent_encode(&it, set).to_string());
    let pairs = match alone(subject, arguments)?.kind() {
        ValueKind::Map => python::pairs(subject)?,
        ValueKind::Seq | ValueKind::Iterable => python::entries(Arguments::of([subject.clone()]))?,
        _ => return encode(subject, IN_PATH).map(Value::from),
    };
    let pair =
        |(key, it): &(Value, Value)| Ok([encode(key, IN_QUERY)?, encode(it, IN_QUERY)?].join("="));
    let pairs = pairs.iter().map(pair).collect::<Result<Vec<_>, Error>>()?;
    Ok(pairs.join("&").replace("%20", "+").into())
}

fn escape(subject: &Value, arguments: Arguments) -> Outcome {
    if alone(subject, arguments)?.is_safe() {
        return Ok(subject.clone());
    }
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("'", "&#39;"), ("\"", "&#34;")];
    let escaped = entities.iter().fold(str(subject)?, |text, (c, entity)| text.replace(c, entity));
    Ok(Value::from_safe_string(escaped))
}

fn hash(subject: &Value, algorithm: &str) -> Outcome {
    let data = str(subject)?;
    Ok(Value::from(match &*algorithm.to_lowercase() {
        "md5" => hex::encode(md5::Md5::digest(data)),
        "sha1" => hex::encode(sha1::Sha1::digest(data)),
        "sha224" => hex::encode(sha2::Sha224::digest(data)),
        "sha256" => hex::encode(sha2::Sha256::digest(data)),
        "sha384" => hex::encode(sha2::Sha384::digest(data)),
        "sha512" => hex::encode(sha2::Sha512::digest(data)),
        _ => return Err(unsupported("a hash other than md5, sha1 and the four of SHA-2")),
    }))
}

/// Makes a UUID of version 5, by RFC 9562.
fn to_uuid(subject: &Value, arguments: Arguments) -> Outcome {
    const ANSIBLES_NAMESPACE: &str = "361e6d51-faec-444a-9079-341386da8e2e";
    let [namespace] = arguments.bind(["namespace"], 0)?;
    let namespace = optional(&namespace, text)?.unwrap_or(ANSIBLES_NAMESPACE).replace('-', "");
    let namespace = hex::decode(namespace).ok().filter(|bytes| bytes.len() == 16);
    let namespace = namespace.ok_or_else(|| invalid("the namespace is not a UUID"))?;
    let mut bytes = sha1::Sha1::digest([namespace, str(subject)?.into_bytes()].concat());
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x50, bytes[8] & 0x3f | 0x80);
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-").into())
}

const CRYPT_DIGITS: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

fn password_hash(subject: &Value, arguments: Arguments) -> Outcome {
    const USUAL_ROUNDS: u32 = 5000;
    let [scheme, salt, _, rounds] =
        arguments.bind(["hashtype", "salt", "salt_size", "rounds"], 0)?;
    let salt = optional(&salt, str)?.filter(|it| !it.is_empty());
    let salt =
        salt.ok_or_else(|| invalid("give a salt, or the hash would change at every pass"))?;
    if salt.len() > 16 || !salt.bytes().all(|it| CRYPT_DIGITS.contains(&it)) {
        return Err(invalid("a salt has up to 16 letters, digits, dots and slashes"));
    }
    let rounds = optional(&rounds, integer)?.map(u32::try_from).transpose().map_err(invalid)?;
    let params = sha_crypt::Params::new(rounds.unwrap_or(USUAL_ROUNDS))
        .map_err(|_| invalid("the rounds are at least 1000"))?;
    let (password, bytes) = (text(subject)?.as_bytes(), salt.as_bytes());
    let (id, digits) = match optional(&scheme, text)?.unwrap_or("sha512").trim_end_matches("_crypt")
    {
        "sha256" => (5, crypt_digits(&sha_crypt::sha256_crypt(password, bytes, params), 2)),
        "sha512" => (6, crypt_digits(&sha_crypt::sha512_crypt(password, bytes, params), 1)),
        _ => return Err(unsupported("a scheme other than sha512 and sha256")),
    };
    let rounds = rounds.map(|count| format!("rounds={count}$")).unwrap_or_default();
    Ok(format!("${id}${rounds}{salt}${digits}").into())
}

/// Writes a digest as crypt(3) does. Each group takes one byte from each third of the digest, and
/// is rotated by `turn` more than the group before.
fn crypt_digits(digest: &[u8], turn: usize) -> String {
    let third = digest.len() / 3;
    let group = |number: usize| {
        Vec::from_iter((0..3).map(|place| digest[number + third * ((place + number * turn) % 3)]))
    };
    let remainder = digest[3 * third..].iter().rev().copied().collect();
    let digits = (0..third).map(group).chain([remainder]).flat_map(|bytes| {
        let bits = bytes.iter().fold(0, |bits, &byte| bits << 8 | usize::from(byte));
        (0..=bytes.len()).map(move |place| char::from(CRYPT_DIGITS[bits >> (6 * place) & 63]))
    });
    digits.collect()
}
