//! Seeded choices. They follow Python's generator, so that a host keeps the choice that it had.

use minijinja::{Error, Value};
use rand_mt::Mt;
use sha2::{Digest as _, Sha512};

use super::{Filter, Outcome};
use crate::jinja::language::python::{
    self, Arguments, List, Number, View, integer, invalid, items, optional,
};

pub(super) const ALL: &[(&str, Filter)] = &[("random", random), ("shuffle", shuffle)];

fn unseeded() -> Error {
    invalid("give a seed, as in `seed=host`, or the result would change at every pass")
}

fn generator(seed: &Value) -> Result<Mt, Error> {
    let big_endian = match (python::present(seed)?.as_str(), Number::of(seed)) {
        (Some(text), _) => [text.as_bytes(), &Sha512::digest(text)].concat(),
        (_, Some(Number::Int(number))) => number.unsigned_abs().to_be_bytes().into(),
        _ if seed.is_none() => return Err(unseeded()),
        _ => return Err(python::unsupported("a seed that is neither text nor an integer")),
    };
    let zeros = big_endian.iter().take_while(|byte| **byte == 0).count().min(big_endian.len() - 1);
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u32::from(byte));
    Ok(Mt::new_with_key(Vec::from_iter(big_endian[zeros..].rchunks(4).map(word))))
}

/// Draws as many bits as `count` has, until the number is small enough.
fn below(generator: &mut Mt, count: usize) -> Result<usize, Error> {
    let count = u32::try_from(count).ok().filter(|count| *count > 0);
    let count = count.ok_or_else(|| invalid("there must be from 1 to 4 billion choices"))?;
    loop {
        let drawn = generator.next_u32() >> count.leading_zeros();
        if drawn < count {
            return Ok(drawn as usize);
        }
    }
}

fn random(subject: &Value, arguments: Arguments) -> Outcome {
    let [start, step, seed] = arguments.bind(["start", "step", "seed"], 0)?;
    let choices = match Number::of(subject) {
        Some(_) => Value::from_object(View::Range {
            start: optional(&start, integer)?.unwrap_or(0),
            stop: integer(subject)?,
            step: optional(&step, integer)?.filter(|step| *step != 0).unwrap_or(1),
        }),
        None => items(subject)?.into(),
    };
    choices.get_item_by_index(below(&mut generator(&seed)?, choices.len().unwrap_or(0))?)
}

fn shuffle(subject: &Value, arguments: Arguments) -> Outcome {
    let [seed] = arguments.bind(["seed"], 0)?;
    if !python::is_true(&seed)? {
        return Err(unseeded());
    }
    let (mut generator, mut all) = (generator(&seed)?, items(subject)?);
    for last in (1..all.len()).rev() {
        all.swap(last, below(&mut generator, last + 1)?);
    }
    Ok(List::of(all))
}
