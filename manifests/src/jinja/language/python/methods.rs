//! Finds and calls a value's method. The methods of lists and dicts are here too.

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::arguments::{Arguments, integer, optional};
use super::{
    AsTyped, Dict, Direction, List, MAX_ITEMS, View, describe, equal, hashable, invalid, is,
    is_list, items, pairs, sorted, text, text_methods, too_large, tuple,
};

const OF_A_TUPLE: &str = "count index";
const OF_A_LIST: &str = "append clear copy count extend index insert pop remove reverse sort";
const OF_A_DICT: &str = "clear copy fromkeys get items keys pop popitem setdefault update values";
const CHANGING: &str =
    "append clear extend insert pop popitem remove reverse setdefault sort update";

/// Returns the names of the methods that Python has for this value.
pub(crate) fn method_names(value: &Value) -> impl Iterator<Item = &'static str> + use<> {
    let names = match value.kind() {
        ValueKind::String => text_methods::NAMES,
        _ if is::<AsTyped>(value) => text_methods::NAMES,
        ValueKind::Map => OF_A_DICT,
        _ if value.is_tuple() => OF_A_TUPLE,
        _ if is_list(value) => OF_A_LIST,
        _ => "",
    };
    names.split_ascii_whitespace()
}

pub(crate) fn call_method(this: &Value, name: &str, arguments: Arguments) -> Result<Value, Error> {
    let result = match text(this).ok() {
        Some(text) => text_methods::call(text, name, arguments)?,
        None if CHANGING.split(' ').any(|it| it == name) => {
            match (this.downcast_object_ref::<List>(), this.downcast_object_ref::<Dict>()) {
                (Some(list), _) => change_list(this, list, name, arguments)?,
                (_, Some(dict)) => change_dict(dict, name, arguments)?,
                _ => {
                    return Err(invalid(format!(
                        "`{name}` can't change this; use `.copy()` first"
                    )));
                }
            }
        }
        None if this.kind() == ValueKind::Map => read_dict(this, name, arguments)?,
        None => read_list(this, name, arguments)?,
    };
    result.ok_or_else(|| {
        invalid(format!("the method `{name}` is not supported for {}", describe(this)))
    })
}

fn positions(list: &Value, wanted: &Value) -> Result<Vec<usize>, Error> {
    let test = |(position, item)| equal(&item, wanted).map(|it| it.then_some(position)).transpose();
    items(list)?.into_iter().enumerate().filter_map(test).collect()
}

fn first_position(list: &Value, arguments: Arguments) -> Result<usize, Error> {
    let [wanted] = arguments.bind(["value"], 1)?;
    positions(list, &wanted)?.first().copied().ok_or_else(|| invalid("the list has no such item"))
}

fn read_list(this: &Value, name: &str, arguments: Arguments) -> Result<Option<Value>, Error> {
    Ok(Some(match name {
        "index" => first_position(this, arguments)?.into(),
        "count" => positions(this, &arguments.bind(["value"], 1)?[0])?.len().into(),
        "copy" => arguments.bind([], 0).and_then(|[]| items(this)).map(List::of)?,
        _ => return Ok(None),
    }))
}

fn change_list(
    this: &Value,
    list: &List,
    name: &str,
    mut arguments: Arguments,
) -> Result<Option<Value>, Error> {
    let length = list.lock().len();
    let position = |index: i64| {
        let distance = usize::try_from(index.unsigned_abs()).unwrap_or(usize::MAX);
        if index < 0 { length.checked_sub(distance) } else { Some(distance) }
    };
    match name {
        "append" => {
            let [item] = arguments.bind(["object"], 1)?;
            list.lock().push(item);
        }
        "extend" => {
            let added = items(&arguments.bind(["iterable"], 1)?[0])?;
            list.lock().extend(added);
        }
        "insert" => {
            let [index, item] = arguments.bind(["index", "object"], 2)?;
            let position = position(integer(&index)?).unwrap_or(0).min(length);
            list.lock().insert(position, item);
        }
        "pop" => {
            let [index] = arguments.bind(["index"], 0)?;
            let position = position(optional(&index, integer)?.unwrap_or(-1));
            let position = position.filter(|it| *it < length);
            let position = position.ok_or_else(|| invalid("the list has no item at that index"))?;
            return Ok(Some(list.lock().remove(position)));
        }
        "remove" => {
            let position = first_position(this, arguments)?;
            list.lock().remove(position);
        }
        "clear" => arguments.bind([], 0).map(|[]| list.lock().clear())?,
        "reverse" => arguments.bind([], 0).map(|[]| list.lock().reverse())?,
        "sort" => {
            let is_reversed = arguments.take_named("reverse").is_some_and(|it| it.is_true());
            arguments.bind([], 0)?;
            let keyed = items(this)?.into_iter().map(|item| (item.clone(), item)).collect();
            let sorted = sorted(keyed, Direction::reversed_if(is_reversed))?;
            *list.lock() = sorted.into_iter().map(|(_, item)| item).collect();
        }
        _ => return Ok(None),
    }
    if list.lock().len() > MAX_ITEMS { Err(too_large()) } else { Ok(Some(().into())) }
}

fn read_dict(this: &Value, name: &str, arguments: Arguments) -> Result<Option<Value>, Error> {
    if name == "get" {
        let [key, fallback] = arguments.bind(["key", "default"], 1)?;
        let key = hashable(&key)?;
        return Ok(Some(this.as_object().and_then(|map| map.get_value(&key)).unwrap_or(fallback)));
    }
    let view = |method, items| Value::from_object(View::OfDict { method, items });
    let result = match name {
        "copy" => Dict::of(pairs(this)?),
        "keys" => view("keys", items(this)?),
        "values" => view("values", pairs(this)?.into_iter().map(|(_, value)| value).collect()),
        "items" => view("items", pairs(this)?.into_iter().map(|(a, b)| tuple([a, b])).collect()),
        _ => return Ok(None),
    };
    arguments.bind([], 0).map(|[]| Some(result))
}

fn change_dict(dict: &Dict, name: &str, arguments: Arguments) -> Result<Option<Value>, Error> {
    let no_such_key = || invalid("the map has no such key");
    Ok(Some(match name {
        "update" => {
            let added = entries(arguments)?;
            dict.lock().extend(added);
            ().into()
        }
        "setdefault" => {
            let [key, fallback] = arguments.bind(["key", "default"], 1)?;
            let key = hashable(&key)?;
            dict.lock().entry(key).or_insert(fallback).clone()
        }
        "pop" => {
            let has_fallback = arguments.positional.len() > 1;
            let [key, fallback] = arguments.bind(["key", "default"], 1)?;
            let key = hashable(&key)?;
            let removed = dict.lock().shift_remove(&key);
            removed.or(has_fallback.then_some(fallback)).ok_or_else(no_such_key)?
        }
        "popitem" => {
            let last = arguments.bind([], 0).map(|[]| dict.lock().pop())?;
            last.map(|(key, value)| tuple([key, value])).ok_or_else(no_such_key)?
        }
        "clear" => arguments.bind([], 0).map(|[]| dict.lock().clear())?.into(),
        _ => return Ok(None),
    }))
}

/// Reads the arguments of `dict(...)`: a dict or a list of pairs, and then named values.
pub(crate) fn entries(arguments: Arguments) -> Result<Vec<(Value, Value)>, Error> {
    let pair = |item: &Value| match <[Value; 2]>::try_from(items(item)?) {
        Ok([key, value]) => Ok((hashable(&key)?, value)),
        Err(_) => Err(invalid("each item must be a key and a value")),
    };
    let mut entries = match &arguments.positional[..] {
        [] => Vec::new(),
        [map] if map.kind() == ValueKind::Map => pairs(map)?,
        [list] => items(list)?.iter().map(pair).collect::<Result<_, _>>()?,
        _ => return Err(invalid("there are too many arguments")),
    };
    entries.extend(arguments.named.into_iter().map(|(name, value)| (name.into(), value)));
    Ok(entries)
}
