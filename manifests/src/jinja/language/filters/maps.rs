//! Filters that take maps apart, build them and merge them.

use indexmap::IndexMap;
use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::lists::flatten;
use super::select::{Path, fold_case};
use super::{Filter, Outcome, alone};
use crate::jinja::language::python::{
    self, Arguments, Dict, Direction, List, hashable, invalid, is_list, is_true, items, optional,
    pairs, sorted, text, tuple,
};

pub(super) const ALL: &[(&str, Filter)] = &[
    ("items", |it, rest| match python::is_undefined(it) {
        true => Ok(List::of(Vec::new())),
        false => Ok(as_tuples(pairs(alone(it, rest)?)?)),
    }),
    ("dictsort", dictsort),
    ("dict2items", to_items),
    ("items2dict", from_items),
    ("rekey_on_member", rekey),
    ("subelements", subelements),
    ("extract", extract),
    ("combine", combine),
];

fn is_map(value: &Value) -> bool {
    value.kind() == ValueKind::Map
}

fn as_tuples(pairs: Vec<(Value, Value)>) -> Value {
    List::of(pairs.into_iter().map(|(key, value)| tuple([key, value])).collect())
}

fn member(map: &Value, key: &Value) -> Outcome {
    python::present(&python::attribute(map, key, key)).cloned().map_err(|_| {
        invalid(format!("an item lacks the key {}", python::repr(key).unwrap_or_default()))
    })
}

fn values_or_items(subject: &Value) -> Result<Vec<Value>, Error> {
    if !is_map(subject) {
        return items(subject);
    }
    Ok(pairs(subject)?.into_iter().map(|(_, value)| value).collect())
}

fn dictsort(subject: &Value, arguments: Arguments) -> Outcome {
    let [case_sensitive, by, is_reversed] =
        arguments.bind(["case_sensitive", "by", "reverse"], 0)?;
    let position = ["key", "value"].iter().position(|it| by.is_none() || by.as_str() == Some(it));
    let position = position.ok_or_else(|| invalid("`by` is key or value"))?;
    let keyed = |(key, value)| {
        let pair: [Value; 2] = [key, value];
        (fold_case(pair[position].clone(), &case_sensitive), tuple(pair))
    };
    let keyed = pairs(subject)?.into_iter().map(keyed).collect();
    let sorted = sorted(keyed, Direction::reversed_if(is_true(&is_reversed)?))?;
    Ok(List::of(sorted.into_iter().map(|(_, pair)| pair).collect()))
}

fn key_and_value_names(arguments: Arguments) -> Result<[Value; 2], Error> {
    let [key, value] = arguments.bind(["key_name", "value_name"], 0)?;
    Ok([
        optional(&key, text)?.unwrap_or("key").into(),
        optional(&value, text)?.unwrap_or("value").into(),
    ])
}

fn to_items(subject: &Value, arguments: Arguments) -> Outcome {
    let names = key_and_value_names(arguments)?;
    let item = |(key, value)| Dict::of(names.clone().into_iter().zip([key, value]));
    Ok(List::of(pairs(subject)?.into_iter().map(item).collect()))
}

fn from_items(subject: &Value, arguments: Arguments) -> Outcome {
    let [key, value] = key_and_value_names(arguments)?;
    let entry = |item: &Value| Ok((hashable(&member(item, &key)?)?, member(item, &value)?));
    items(subject)?.iter().map(entry).collect::<Result<Vec<_>, Error>>().map(Dict::of)
}

fn rekey(subject: &Value, arguments: Arguments) -> Outcome {
    let [key, duplicates] = arguments.bind(["key", "duplicates"], 1)?;
    let mut rekeyed = IndexMap::new();
    for item in values_or_items(subject)? {
        let replaced = rekeyed.insert(hashable(&member(&item, &key)?)?, item);
        if replaced.is_some() && duplicates.as_str() != Some("overwrite") {
            return Err(invalid("two items have the same key"));
        }
    }
    Ok(Dict::of(rekeyed))
}

fn subelements(subject: &Value, arguments: Arguments) -> Outcome {
    let [keys, skips_missing] = arguments.bind(["subelements", "skip_missing"], 1)?;
    let path = if keys.as_str().is_some() { Path::of(&keys) } else { Path::of_keys(items(&keys)?) };
    let mut all = Vec::new();
    for element in values_or_items(subject)? {
        let list = path.get(&element);
        if python::is_undefined(&list) && is_true(&skips_missing)? {
            continue;
        }
        if !is_list(python::present(&list)?) {
            return Err(invalid(format!("expected a list, not {}", python::describe(&list))));
        }
        all.extend(items(&list)?.into_iter().map(|inner| (element.clone(), inner)));
    }
    Ok(as_tuples(all))
}

fn extract(key: &Value, arguments: Arguments) -> Outcome {
    let [container, further] = arguments.bind(["container", "morekeys"], 1)?;
    let further = match is_list(&further) {
        true => items(&further)?,
        false => Vec::from_iter(Some(further).filter(|it| !it.is_none())),
    };
    Ok(Path::of_keys([vec![key.clone()], further].concat()).get(&container))
}

fn combine(subject: &Value, mut arguments: Arguments) -> Outcome {
    let others = std::mem::take(&mut arguments.positional);
    let [is_recursive, list_merge] = arguments.bind(["recursive", "list_merge"], 0)?;
    let lists = optional(&list_merge, text)?.unwrap_or("replace");
    if !["replace", "keep", "append", "prepend", "append_rp", "prepend_rp"].contains(&lists) {
        let all = "replace, keep, append, prepend, append_rp or prepend_rp";
        return Err(invalid(format!("`list_merge` is {all}")));
    }
    let merge = Merge { is_recursive: is_true(&is_recursive)?, lists };
    let maps = flatten(&[vec![subject.clone()], others].concat().into(), 1, true)?;
    maps.iter().try_for_each(|map| python::defined(map).map(drop))?;
    // The order matters to the lists that `append_rp` and `prepend_rp` merge.
    maps.iter().rev().try_fold(Dict::of([]), |higher, lower| merge.maps(lower, &higher))
}

struct Merge<'a> {
    is_recursive: bool,
    lists: &'a str,
}

impl Merge<'_> {
    fn maps(&self, lower: &Value, higher: &Value) -> Outcome {
        // Ansible doesn't merge equal maps, so their lists are not doubled.
        if is_map(lower) && python::equal(lower, higher)? {
            return pairs(higher).map(Dict::of);
        }
        let mut merged = IndexMap::<Value, Value>::from_iter(pairs(lower)?);
        for (key, new) in pairs(higher)? {
            let value = match merged.get(&key) {
                Some(old) if self.is_recursive && is_map(old) && is_map(&new) => {
                    self.maps(old, &new)?
                }
                Some(old) if is_list(old) && is_list(&new) => self.lists(old, &new)?,
                _ => new,
            };
            merged.insert(key, value);
        }
        Ok(Dict::of(merged))
    }

    fn lists(&self, lower: &Value, higher: &Value) -> Outcome {
        let (mut old, new) = (Vec::new(), items(higher)?);
        for item in items(lower)? {
            if !(self.lists.ends_with("_rp") && python::contains(higher, &item)?) {
                old.push(item);
            }
        }
        Ok(List::of(match self.lists {
            "keep" => old,
            "append" | "append_rp" => [old, new].concat(),
            "prepend" | "prepend_rp" => [new, old].concat(),
            _ => new,
        }))
    }
}
