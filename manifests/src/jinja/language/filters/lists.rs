//! Filters that order, group and combine the items of lists.

use std::cmp::Ordering;

use minijinja::{Error, Value};

use super::select::{Path, fold_case};
use super::{Filter, Outcome, alone, is_true_or_unset};
use crate::jinja::language::python::{
    self, Arguments, Direction, List, MAX_DEPTH, MAX_ITEMS, Operator, invalid, is_true, items,
    optional, size, sorted, str, too_large, tuple,
};

pub(super) const ALL: &[(&str, Filter)] = &[
    ("list", |it, rest| items(alone(it, rest)?).map(List::of)),
    ("length", length),
    ("count", length),
    ("first", |it, rest| Ok(items(alone(it, rest)?)?.into_iter().next().unwrap_or_default())),
    ("last", |it, rest| Ok(items(alone(it, rest)?)?.pop().unwrap_or_default())),
    ("reverse", reverse),
    ("join", join),
    ("sum", sum),
    ("min", |it, rest| extreme(it, rest, Ordering::Less)),
    ("max", |it, rest| extreme(it, rest, Ordering::Greater)),
    ("sort", sort),
    ("groupby", groupby),
    ("batch", batch),
    ("slice", slice),
    ("flatten", |it, rest| {
        let [levels, skips_nulls] = rest.bind(["levels", "skip_nulls"], 0)?;
        let levels = optional(&levels, size)?.unwrap_or(usize::MAX);
        flatten(it, levels, is_true_or_unset(&skips_nulls)?).map(List::of)
    }),
    ("zip", |it, rest| zip(it, rest, None)),
    ("zip_longest", |it, mut rest| {
        let filler = rest.take_named("fillvalue").unwrap_or(().into());
        zip(it, rest, Some(filler))
    }),
    ("product", product),
    ("permutations", |it, rest| arrangements(it, rest, |chosen, next| !chosen.contains(&next))),
    ("combinations", |it, rest| arrangements(it, rest, |chosen, next| chosen.last() < Some(&next))),
];

fn length(subject: &Value, arguments: Arguments) -> Outcome {
    let known = alone(subject, arguments)?.len();
    known.map_or_else(|| items(subject).map(|all| all.len()), Ok).map(Value::from)
}

fn reverse(subject: &Value, arguments: Arguments) -> Outcome {
    Ok(match alone(subject, arguments)?.as_str() {
        Some(text) => String::from_iter(text.chars().rev()).into(),
        None => List::of(items(subject)?.into_iter().rev().collect()),
    })
}

fn join(subject: &Value, arguments: Arguments) -> Outcome {
    let has_separator = arguments.has("d", 0);
    let [separator, attribute] = arguments.bind(["d", "attribute"], 0)?;
    let path = Path::of(&attribute);
    let parts = items(subject)?.into_iter().map(|item| str(&path.get(&item)).map(Value::from));
    let parts = Value::from(parts.collect::<Result<Vec<_>, _>>()?);
    let separator = if has_separator { str(&separator)? } else { String::new() };
    python::call_method(&separator.into(), "join", Arguments::of([parts]))
}

fn sum(subject: &Value, arguments: Arguments) -> Outcome {
    let [attribute, start] = arguments.bind(["attribute", "start"], 0)?;
    let (path, start) = (Path::of(&attribute), if start.is_none() { 0.into() } else { start });
    items(subject)?.iter().try_fold(start, |sum, item| Operator::Add.apply(&sum, &path.get(item)))
}

fn extreme(subject: &Value, arguments: Arguments, better: Ordering) -> Outcome {
    let [case_sensitive, attribute] = arguments.bind(["case_sensitive", "attribute"], 0)?;
    let (path, mut all) = (Path::of(&attribute), items(subject)?.into_iter());
    let key = |item: &Value| path.key(item, &case_sensitive);
    let first = all.next().unwrap_or_default();
    all.try_fold(first, |best, item| {
        Ok(if python::compare(&key(&item), &key(&best))? == better { item } else { best })
    })
}

fn sort(subject: &Value, arguments: Arguments) -> Outcome {
    let [is_reversed, case_sensitive, attribute] =
        arguments.bind(["reverse", "case_sensitive", "attribute"], 0)?;
    let paths = match attribute.as_str() {
        Some(several) => several.split(',').map(|one| Path::of(&one.into())).collect(),
        None => vec![Path::of(&attribute)],
    };
    let keys = |item: &Value| tuple(paths.iter().map(|path| path.key(item, &case_sensitive)));
    let keyed = items(subject)?.into_iter().map(|item| (keys(&item), item)).collect();
    let sorted = sorted(keyed, Direction::reversed_if(is_true(&is_reversed)?))?;
    Ok(List::of(sorted.into_iter().map(|(_, item)| item).collect()))
}

fn groupby(subject: &Value, arguments: Arguments) -> Outcome {
    let [attribute, fallback, case_sensitive] =
        arguments.bind(["attribute", "default", "case_sensitive"], 1)?;
    let path = Path::of(&attribute);
    let keyed = |item| (fold_case(path.get_or(&item, &fallback), &case_sensitive), item);
    let sorted = sorted(items(subject)?.into_iter().map(keyed).collect(), Direction::Ascending)?;
    let groups = sorted.chunk_by(|a, b| python::equal(&a.0, &b.0).unwrap_or_default());
    let group = |members: &[(Value, Value)]| {
        let members = Vec::from_iter(members.iter().map(|(_, item)| item.clone()));
        let name = members.first().map(|first| path.get_or(first, &fallback));
        tuple([name.unwrap_or_default(), List::of(members)])
    };
    Ok(List::of(groups.map(group).collect()))
}

fn count_and_filler(arguments: Arguments, name: &str) -> Result<(usize, Option<Value>), Error> {
    let [count, filler] = arguments.bind([name, "fill_with"], 1)?;
    let count = Some(size(&count)?).filter(|count| *count > 0);
    let count = count.ok_or_else(|| invalid("the count must be at least 1"))?;
    Ok((count, Some(filler).filter(|it| !it.is_none())))
}

fn batch(subject: &Value, arguments: Arguments) -> Outcome {
    let (length, filler) = count_and_filler(arguments, "linecount")?;
    let row = |row: &[Value]| {
        List::of(row.iter().chain(filler.iter().cycle()).take(length).cloned().collect())
    };
    Ok(List::of(items(subject)?.chunks(length).map(row).collect()))
}

fn slice(subject: &Value, arguments: Arguments) -> Outcome {
    let (count, filler) = count_and_filler(arguments, "slices")?;
    let mut rest = items(subject)?.into_iter();
    let (length, longer_ones) = (rest.len() / count, rest.len() % count);
    let column = |number| {
        let is_longer = number < longer_ones;
        let own = rest.by_ref().take(length + usize::from(is_longer));
        List::of(own.chain(filler.clone().filter(|_| !is_longer)).collect())
    };
    Ok(List::of((0..count).map(column).collect()))
}

pub(super) fn flatten(
    subject: &Value,
    levels: usize,
    skips_nulls: bool,
) -> Result<Vec<Value>, Error> {
    let (mut flat, mut open) = (Vec::new(), vec![items(subject)?.into_iter()]);
    while let Some(innermost) = open.last_mut() {
        let Some(item) = innermost.next() else {
            open.pop();
            continue;
        };
        let is_null =
            python::present(&item)?.is_none() || matches!(item.as_str(), Some("None" | "null"));
        if (python::is_list(&item) || item.is_tuple() || python::is_range(&item))
            && open.len() <= levels
        {
            open.push(items(&item)?.into_iter());
        } else if !(is_null && skips_nulls) {
            flat.push(item);
        }
        if open.len() > MAX_DEPTH || flat.len() > MAX_ITEMS {
            return Err(too_large());
        }
    }
    Ok(flat)
}

/// Returns the items of the subject, and of each further list among the arguments.
fn all_lists(subject: &Value, mut arguments: Arguments) -> Result<Vec<Vec<Value>>, Error> {
    let others = std::mem::take(&mut arguments.positional);
    [alone(subject, arguments)?].into_iter().chain(&others).map(items).collect()
}

/// With a filler the result is as long as the longest list, and otherwise as the shortest.
fn zip(subject: &Value, arguments: Arguments, filler: Option<Value>) -> Outcome {
    let lists = all_lists(subject, arguments)?;
    let lengths = lists.iter().map(Vec::len);
    let length = if filler.is_some() { lengths.max() } else { lengths.min() };
    let row = |at| tuple(lists.iter().filter_map(|list| list.get(at).or(filler.as_ref()).cloned()));
    Ok(List::of((0..length.unwrap_or(0)).map(row).collect()))
}

fn product(subject: &Value, mut arguments: Arguments) -> Outcome {
    let repeats = arguments.take_named("repeat").as_ref().map_or(Ok(1), size)?;
    let lists = all_lists(subject, arguments)?;
    choices(&Vec::from_iter(lists.iter().cycle().take(lists.len() * repeats)), |_, _| true)
}

fn arrangements(subject: &Value, arguments: Arguments, is_allowed: Rule) -> Outcome {
    let all = items(subject)?;
    let length = optional(&arguments.bind(["r"], 0)?[0], size)?.unwrap_or(all.len());
    choices(&vec![&all; length], is_allowed)
}

/// Says whether a position may follow the positions that have been chosen.
type Rule = fn(&[usize], usize) -> bool;

/// Returns every allowed way to choose one item from each list.
fn choices(lists: &[&Vec<Value>], is_allowed: Rule) -> Outcome {
    let mut rows = vec![Vec::new()];
    for list in lists {
        let longer = rows.iter().flat_map(|chosen| {
            let allowed = (0..list.len()).filter(|&next| is_allowed(chosen, next));
            allowed.map(|next| [&chosen[..], &[next]].concat())
        });
        rows = longer.take(MAX_ITEMS + 1).collect();
        if rows.len() > MAX_ITEMS {
            return Err(too_large());
        }
    }
    let row =
        |chosen: &Vec<usize>| tuple(lists.iter().zip(chosen).map(|(list, &at)| list[at].clone()));
    Ok(List::of(rows.iter().map(row).collect()))
}
