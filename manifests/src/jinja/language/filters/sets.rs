//! Filters that treat lists as sets. The items keep the order in which they first appear.

use indexmap::IndexSet;
use minijinja::{Error, Value};

use super::select::Path;
use super::{Filter, Outcome};
use crate::jinja::language::python::{self, Arguments, List, hashable, items, unsupported};

pub(super) const ALL: &[(&str, Filter)] = &[
    ("unique", unique),
    ("union", |it, rest| combine(it, rest, |_, _| true)),
    ("intersect", |it, rest| combine(it, rest, |left, right| left && right)),
    ("difference", |it, rest| combine(it, rest, |left, right| left && !right)),
    ("symmetric_difference", |it, rest| combine(it, rest, |left, right| left != right)),
];

/// A set that can also hold lists and maps, which have to be compared one by one.
#[derive(Default)]
struct Set {
    simple: IndexSet<Value>,
    others: Vec<Value>,
}

impl Set {
    fn of(items: &[Value]) -> Result<Self, Error> {
        let mut set = Self::default();
        items.iter().try_for_each(|item| set.insert(item).map(drop))?;
        Ok(set)
    }

    fn contains(&self, item: &Value) -> Result<bool, Error> {
        if let Ok(key) = hashable(python::present(item)?) {
            return Ok(self.simple.contains(&key));
        }
        self.others.iter().try_fold(false, |found, it| Ok(found || python::equal(it, item)?))
    }

    /// Returns whether the item is new.
    fn insert(&mut self, item: &Value) -> Result<bool, Error> {
        let is_new = !self.contains(item)?;
        match hashable(item) {
            Ok(key) => _ = self.simple.insert(key),
            Err(_) => self.others.extend(is_new.then(|| item.clone())),
        }
        Ok(is_new)
    }
}

fn keep_if(items: Vec<Value>, mut test: impl FnMut(&Value) -> Result<bool, Error>) -> Outcome {
    let kept = items.into_iter().filter_map(|it| test(&it).map(|is| is.then_some(it)).transpose());
    kept.collect::<Result<_, _>>().map(List::of)
}

fn unique(subject: &Value, arguments: Arguments) -> Outcome {
    let [case_sensitive, attribute] = arguments.bind(["case_sensitive", "attribute"], 0)?;
    let (path, all, mut seen) = (Path::of(&attribute), items(subject)?, Set::default());
    // Ansible stops ignoring case as soon as one item is a list or a map.
    let has_containers = all.iter().any(|item| hashable(&path.get(item)).is_err());
    let case_sensitive = if has_containers { true.into() } else { case_sensitive };
    keep_if(all, |item| seen.insert(&path.key(item, &case_sensitive)))
}

/// `is_kept` is told whether an item is in the left list, and whether it is in the right one.
fn combine(subject: &Value, arguments: Arguments, is_kept: fn(bool, bool) -> bool) -> Outcome {
    let [other] = arguments.bind(["b"], 1)?;
    let is_fixed = |it: &Value| it.is_tuple() || python::is_range(it);
    if subject.as_str().or(other.as_str()).is_some() || (is_fixed(subject) && is_fixed(&other)) {
        return Err(unsupported("text, or a pair of tuples or ranges, in place of a list"));
    }
    let (left, right) = (items(subject)?, items(&other)?);
    let (in_left, in_right, mut seen) = (Set::of(&left)?, Set::of(&right)?, Set::default());
    keep_if([left, right].concat(), |item| {
        Ok(is_kept(in_left.contains(item)?, in_right.contains(item)?) && seen.insert(item)?)
    })
}
