//! Renders a template, and the templates that it includes.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::{Error, Value};

use super::environment;
use super::errors::{self, Scene};
use super::header::Header;
use super::python::invalid;
use super::translate::{self, Place, Translation};
use crate::fleet::Dialect;
use crate::jinja::job::{Inputs, MAIN, RenderError, Request};

const MAX_OUTPUT_BYTES: usize = 16 << 20;

pub(crate) struct Rendered {
    pub(crate) text: String,
    pub(crate) steps: u64,
}

/// Translates templates as MiniJinja asks for them, and remembers them for errors.
struct Loader {
    header: Header,
    dialect: Dialect,
    place: Place,
    /// The source of each template, by name. One with a syntax error has no translation.
    loaded: Mutex<BTreeMap<String, (String, Option<Translation>)>>,
}

/// Renders a template. `root` holds the names that the template can read.
pub(crate) fn render(
    text: &str,
    dialect: Dialect,
    root: &Value,
    inputs: &Inputs,
) -> Result<Rendered, RenderError> {
    render_at(Place::Template, text, dialect, root, inputs)
}

pub(super) fn render_at(
    place: Place,
    text: &str,
    dialect: Dialect,
    root: &Value,
    inputs: &Inputs,
) -> Result<Rendered, RenderError> {
    let header = Header::read(text, dialect)?;
    let loader = Arc::new(Loader { header, dialect, place, loaded: Mutex::default() });
    let mut environment = environment::of(dialect).clone();
    let (includes, inputs) = (Arc::clone(&loader), Arc::clone(inputs));
    environment.set_loader(move |name| {
        let found = inputs(Request::Template(name.into())).map_err(invalid)?;
        found.and_then(|data| Some(includes.load(name, data.as_text()?))).transpose()
    });
    let mut attempt = || -> Result<_, Error> {
        environment.add_template_owned(MAIN, loader.load(MAIN, text)?)?;
        let mut output = BoundedOutput(Vec::new());
        let template = environment.get_template(MAIN)?;
        let levels = template.render_captured_to(root.clone(), &mut output)?.state().fuel_levels();
        let steps = levels.map_or(0, |(consumed, _)| consumed);
        Ok(Rendered { text: String::from_utf8_lossy(&output.0).into_owned(), steps })
    };
    let mut rendered = attempt().map_err(|error| loader.describe(&error, root))?;
    loader.restore_final_newlines(text, &mut rendered.text);
    Ok(rendered)
}

impl Loader {
    /// Only the main template can have a header.
    fn start_of(&self, name: &str) -> usize {
        if name == MAIN { self.header.length } else { 0 }
    }

    fn load(&self, name: &str, source: &str) -> Result<String, Error> {
        let body = &source[self.start_of(name)..];
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, kept) = loaded.entry(name.into()).or_insert((source.into(), None));
        let tree = translate::parse(body, name, &self.header)?;
        let translation = translate::template(body, &tree, &self.header, self.dialect, self.place);
        Ok(kept.insert(translation).text.clone())
    }

    fn describe(&self, error: &Error, root: &Value) -> RenderError {
        let error = errors::innermost(error);
        let loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let name = error.name().unwrap_or(MAIN);
        let (source, translation) =
            loaded.get(name).map_or(("", None), |it| (&it.0, it.1.as_ref()));
        let range = translation.map_or_else(|| error.range(), |it| it.locate(error));
        let start = self.start_of(name);
        let range = range.map(|Range { start: from, end }| from + start..end + start);
        let before = range.as_ref().and_then(|range| source.get(..range.start));
        let none = Default::default();
        let locals = translation.map_or(&none, |it| &it.locals);
        RenderError {
            template: Some(name.into()),
            line: before.map(|text| text.matches('\n').count() + 1),
            range,
            ..errors::describe(error, &Scene { dialect: self.dialect, root, locals })
        }
    }

    /// A tag at the end of the last line swallows the newline after it, and many programs ignore a
    /// last line that has none.
    fn restore_final_newlines(&self, source: &str, output: &mut String) {
        let count = |text: &str| text.len() - text.trim_end_matches('\n').len();
        let wanted = match self.dialect {
            Dialect::Ansible => count(source),
            Dialect::Datum => usize::from(source.ends_with('\n') && !output.is_empty()),
        };
        let own = if source.ends_with("\r\n") { "\r\n" } else { "\n" };
        let missing = wanted.saturating_sub(count(output));
        output.push_str(&self.header.newline.unwrap_or(own).repeat(missing));
    }
}

struct BoundedOutput(Vec<u8>);

impl io::Write for BoundedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
