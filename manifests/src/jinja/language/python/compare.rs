//! Python's `==`, `<` and `in`.

use std::cmp::Ordering;

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::{
    Blank, MAX_DEPTH, Number, Omit, View, describe, hashable, invalid, is, is_list, items, pairs,
    present, too_large,
};

/// Returns Python's `left == right`. Text never equals a number.
pub(crate) fn equal(left: &Value, right: &Value) -> Result<bool, Error> {
    equal_at(left, right, 0)
}

fn equal_at(left: &Value, right: &Value, depth: usize) -> Result<bool, Error> {
    if depth > MAX_DEPTH {
        return Err(too_large());
    }
    let kinds = (present(left)?.kind(), present(right)?.kind());
    if let (Some(left), Some(right)) = (Number::of(left), Number::of(right)) {
        return Ok(left.compare(right) == Some(Ordering::Equal));
    }
    if is::<View>(left) && is::<View>(right) {
        return Err(invalid(
            "add `| list` to each side before you compare ranges or views of a map",
        ));
    }
    if are_alike_sequences(left, right) {
        let (left, right) = (items(left)?, items(right)?);
        return Ok(left.len() == right.len() && first_difference(&left, &right, depth)?.is_none());
    }
    match kinds {
        (ValueKind::Map, ValueKind::Map) => {
            let entries = pairs(left)?;
            if Some(entries.len()) != right.len() {
                return Ok(false);
            }
            for (key, value) in entries {
                match right.as_object().and_then(|map| map.get_value(&key)) {
                    Some(other) if equal_at(&value, &other, depth + 1)? => {}
                    _ => return Ok(false),
                }
            }
            Ok(true)
        }
        (ValueKind::Seq | ValueKind::Iterable, _) => Ok(false),
        _ if is::<Omit>(left) || is::<Omit>(right) => Ok(is::<Omit>(left) && is::<Omit>(right)),
        _ => Ok(left == right),
    }
}

fn are_alike_sequences(left: &Value, right: &Value) -> bool {
    (is_list(left) && is_list(right)) || (left.is_tuple() && right.is_tuple())
}

fn first_difference<'a>(
    left: &'a [Value],
    right: &'a [Value],
    depth: usize,
) -> Result<Option<(&'a Value, &'a Value)>, Error> {
    for (left, right) in left.iter().zip(right) {
        if !equal_at(left, right, depth + 1)? {
            return Ok(Some((left, right)));
        }
    }
    Ok(None)
}

/// Orders two values as Python's `<` does. Values of different types, such as text and a number,
/// have no order.
pub(crate) fn compare(left: &Value, right: &Value) -> Result<Ordering, Error> {
    if let (Some(left), Some(right)) = (present(left)?.as_str(), present(right)?.as_str()) {
        return Ok(left.cmp(right));
    }
    if let (Some(left), Some(right)) = (Number::of(left), Number::of(right)) {
        return left.compare(right).ok_or_else(|| invalid("NaN can't be compared"));
    }
    if are_alike_sequences(left, right) {
        let (left, right) = (items(left)?, items(right)?);
        return match first_difference(&left, &right, 0)? {
            Some((left, right)) => compare(left, right),
            None => Ok(left.len().cmp(&right.len())),
        };
    }
    let is_text_and_number = |a: &Value, b| a.as_str().is_some() && Number::of(b).is_some();
    let advice = match is_text_and_number(left, right) || is_text_and_number(right, left) {
        true => "; give the text `| int` or `| float` first",
        false => "",
    };
    Err(invalid(format!("{} can't be compared with {}{advice}", describe(left), describe(right))))
}

/// Returns Python's `wanted in container`.
pub(crate) fn contains(container: &Value, wanted: &Value) -> Result<bool, Error> {
    match present(container)?.kind() {
        ValueKind::String => match (container.as_str(), present(wanted)?.as_str()) {
            (Some(text), Some(part)) => Ok(text.contains(part)),
            _ => Err(invalid(format!("`in` can't look for {} in text", describe(wanted)))),
        },
        ValueKind::Map => {
            let key = hashable(wanted)?;
            Ok(container.as_object().and_then(|map| map.get_value(&key)).is_some())
        }
        ValueKind::Seq | ValueKind::Iterable => {
            for item in items(container)? {
                if equal(&item, wanted)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        _ if is::<Blank>(container) => Ok(false),
        _ => Err(invalid(format!("`in` can't look into {}", describe(container)))),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    pub(crate) fn reversed_if(is_reversed: bool) -> Self {
        if is_reversed { Self::Descending } else { Self::Ascending }
    }
}

/// Sorts items by the keys in front of them, and keeps equal items in their order. This is a merge
/// sort, because the standard sort can't stop at an error, and may panic after one.
pub(crate) fn sorted(
    mut keyed: Vec<(Value, Value)>,
    direction: Direction,
) -> Result<Vec<(Value, Value)>, Error> {
    if keyed.len() < 2 {
        return Ok(keyed);
    }
    let out_of_order = match direction {
        Direction::Ascending => Ordering::Greater,
        Direction::Descending => Ordering::Less,
    };
    let mut right = sorted(keyed.split_off(keyed.len() / 2), direction)?.into_iter().peekable();
    let mut merged = Vec::new();
    for left in sorted(keyed, direction)? {
        while right.peek().map(|it| compare(&left.0, &it.0)).transpose()? == Some(out_of_order) {
            merged.extend(right.next());
        }
        merged.push(left);
    }
    merged.extend(right);
    Ok(merged)
}
