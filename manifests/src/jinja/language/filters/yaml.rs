//! YAML in both directions. Ansible uses libyaml, so a port of it gives the same layout.

use indexmap::IndexMap;
use libyaml_safer::{
    Emitter, Encoding, Event, EventData, MappingStyle, Parser, ScalarStyle, SequenceStyle,
};
use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::{Filter, Outcome, alone, is_true_or_unset, json};
use crate::jinja::language::python::{
    self, Arguments, Dict, Direction, List, invalid, is_true, items, optional, size, unsupported,
};
use crate::jinja::language::scalars;

pub(super) const ALL: &[(&str, Filter)] = &[
    ("to_yaml", |it, mut rest| {
        let flow = rest.take_named("default_flow_style").filter(|it| !it.is_none());
        dump(it, rest, 2, flow.map_or(Flow::Innermost, |it| Flow::everywhere_if(it.is_true())))
    }),
    ("to_nice_yaml", |it, rest| dump(it, rest, 4, Flow::Nowhere)),
    ("from_yaml", |it, rest| {
        let Some(text) = alone(it, rest)?.as_str() else { return Ok(it.clone()) };
        match &load(text)?[..] {
            [] => Ok(().into()),
            [only] => Ok(only.clone()),
            _ => Err(invalid("there are several documents; use `from_yaml_all`")),
        }
    }),
    ("from_yaml_all", |it, rest| {
        alone(it, rest)?.as_str().map_or(Ok(it.clone()), |text| load(text).map(List::of))
    }),
];

/// Which lists and maps are written on one line, in brackets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Nowhere,
    Innermost,
    Everywhere,
}

impl Flow {
    fn everywhere_if(flag: bool) -> Self {
        if flag { Self::Everywhere } else { Self::Nowhere }
    }
}

struct Dumper {
    flow: Flow,
    sorts_keys: bool,
    events: Vec<Event>,
    /// The position of each container's first event, by the container's address.
    starts: IndexMap<usize, usize>,
    anchors: usize,
}

fn dump(subject: &Value, arguments: Arguments, usual_indent: usize, flow: Flow) -> Outcome {
    let [indent, width, sorts_keys, has_start, has_end] =
        arguments.bind(["indent", "width", "sort_keys", "explicit_start", "explicit_end"], 0)?;
    let start = Event::document_start(None, &[], !is_true(&has_start)?);
    let events = vec![Event::stream_start(Encoding::Utf8), start];
    let sorts_keys = is_true_or_unset(&sorts_keys)?;
    let mut dumper = Dumper { flow, sorts_keys, events, starts: IndexMap::new(), anchors: 0 };
    dumper.add(python::defined(subject)?)?;
    dumper.events.extend([Event::document_end(!is_true(&has_end)?), Event::stream_end()]);

    let mut bytes = Vec::new();
    let mut emitter = Emitter::new();
    emitter.set_output_string(&mut bytes);
    emitter.set_unicode(true);
    emitter.set_indent(optional(&indent, size)?.unwrap_or(usual_indent) as i32);
    emitter
        .set_width(optional(&width, python::integer)?.map_or(80, |it| it.try_into().unwrap_or(-1)));
    dumper.events.into_iter().try_for_each(|event| emitter.emit(event)).map_err(invalid)?;
    String::from_utf8(bytes).map(Value::from).map_err(invalid)
}

fn is_container(value: &Value) -> bool {
    value.kind() == ValueKind::Map || python::is_list(value) || value.is_tuple()
}

impl Dumper {
    fn add(&mut self, value: &Value) -> Result<(), Error> {
        if !is_container(value) {
            self.events.push(scalar(value)?);
            return Ok(());
        }
        if let Some(alias) = self.alias_of(value) {
            self.events.push(alias);
            return Ok(());
        }
        let is_map = value.kind() == ValueKind::Map;
        let children = if is_map { self.keys_and_values(value)? } else { items(value)? };
        let is_flow = self.flow == Flow::Everywhere
            || (self.flow == Flow::Innermost && !children.iter().any(is_container));
        self.events.push(match (is_map, is_flow) {
            (true, true) => Event::mapping_start(None, None, true, MappingStyle::Flow),
            (true, false) => Event::mapping_start(None, None, true, MappingStyle::Block),
            (false, true) => Event::sequence_start(None, None, true, SequenceStyle::Flow),
            (false, false) => Event::sequence_start(None, None, true, SequenceStyle::Block),
        });
        children.iter().try_for_each(|child| self.add(child))?;
        self.events.push(if is_map { Event::mapping_end() } else { Event::sequence_end() });
        Ok(())
    }

    /// Keys that can't be compared with each other keep their order.
    fn keys_and_values(&self, map: &Value) -> Result<Vec<Value>, Error> {
        let pairs = python::pairs(map)?;
        let sorted = self.sorts_keys.then(|| python::sorted(pairs.clone(), Direction::Ascending));
        let pairs = sorted.and_then(Result::ok).unwrap_or(pairs);
        Ok(pairs.into_iter().flat_map(|(key, value)| [key, value]).collect())
    }

    /// A list or a map that appears twice is written once, with an anchor.
    fn alias_of(&mut self, value: &Value) -> Option<Event> {
        let start = *self.starts.entry(python::address(value)?).or_insert(self.events.len());
        let (EventData::MappingStart { anchor, .. } | EventData::SequenceStart { anchor, .. }) =
            &mut self.events.get_mut(start)?.data
        else {
            return None;
        };
        self.anchors += usize::from(anchor.is_none());
        Some(Event::alias(anchor.get_or_insert(format!("id{:03}", self.anchors))))
    }
}

fn scalar(value: &Value) -> Result<Event, Error> {
    let Some(text) = value.as_str() else {
        let mut text = json::scalar(value)?;
        // YAML 1.1 reads a number with an exponent only if it also has a point.
        if text.contains("e+") || text.contains("e-") {
            text = if text.contains('.') { text } else { text.replace('e', ".0e") };
        }
        return Ok(Event::scalar(None, None, &text, true, false, ScalarStyle::Plain));
    };
    let reads_as_text = scalars::resolve(text).is_some_and(|it| it.as_str().is_some());
    Ok(Event::scalar(None, None, text, reads_as_text, true, ScalarStyle::Plain))
}

fn load(text: &str) -> Result<Vec<Value>, Error> {
    let mut parser = Parser::new();
    parser.set_input(text.as_bytes());
    // The values of the open containers, from the outermost in. The first holds the documents.
    let (mut outer, mut values) = (Vec::new(), Vec::new());
    for event in parser {
        let finished = match event.map_err(invalid)?.data {
            EventData::Alias { .. }
            | EventData::Scalar { tag: Some(_), .. }
            | EventData::SequenceStart { tag: Some(_), .. }
            | EventData::MappingStart { tag: Some(_), .. } => {
                return Err(unsupported("an alias or a tag"));
            }
            EventData::Scalar { value, style: ScalarStyle::Plain, .. } => {
                let resolved = scalars::resolve(&value);
                values.push(resolved.ok_or_else(|| unsupported("an unquoted date, time or `<<`"))?);
                continue;
            }
            EventData::Scalar { value, .. } => {
                values.push(value.into());
                continue;
            }
            EventData::SequenceStart { .. } | EventData::MappingStart { .. } => {
                outer.push(std::mem::take(&mut values));
                continue;
            }
            EventData::SequenceEnd => List::of(values),
            EventData::MappingEnd => {
                let entry = |[key, value]: &[Value; 2]| Ok((python::hashable(key)?, value.clone()));
                Dict::of(values.as_chunks().0.iter().map(entry).collect::<Result<Vec<_>, Error>>()?)
            }
            _ => continue,
        };
        values = outer.pop().unwrap_or_default();
        values.push(finished);
    }
    Ok(values)
}
