//! Sorts every document at a path into hosts and layers, before any host is resolved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashMapExt};

use super::inputs::UncertainPaths;
use super::options::Options;
use super::root::{find_fleet, parent};
use super::secrets::EncryptedFiles;
use crate::content::{ContentStore, JinjaSetup};
use crate::diagnostic::{Diagnostic, Diagnostics, nearest, quoted};
use crate::documents::files::{self, ParsedFile};
use crate::documents::{Document, Reference, discover};
use crate::expand::LayerDocument;
use crate::facts::SampleLog;
use crate::fleet::{Fleet, FleetDocument, Host, HostList, Layer, vars};
use crate::jinja::Renderer;
use crate::types::{Extensions, Kind};
use crate::yaml::Node;

/// The manifests at a path. A catalog can produce the [`crate::Manifest`] of any host.
pub struct Catalog {
    pub(crate) options: Options,
    pub(crate) store: Arc<ContentStore>,
    /// The path as messages show it.
    pub(crate) shown: String,
    /// The directory of the Fleet document, relative to the path.
    pub(super) root: PathBuf,
    pub(super) files: Vec<PathBuf>,
    pub(super) uncertain_paths: UncertainPaths,
    pub(super) samples_used: SampleLog,
    pub(crate) fleet: Option<Arc<Fleet>>,
    pub(crate) hosts: Arc<BTreeMap<String, FleetDocument>>,
    /// Whether any Host has a `pattern`.
    pub(super) has_pools: bool,
    pub(super) encrypted: OnceLock<EncryptedFiles>,
    pub(super) jinja: JinjaSetup,
    /// The variables of the command line.
    pub(crate) overrides: Option<Node>,
    pub(crate) extensions: Extensions,
    pub(crate) layers: Vec<Layer>,
    /// Each entry holds the documents of one reference, from the lowest precedence up.
    pub(crate) resources: Vec<Vec<Arc<LayerDocument>>>,
    /// The documents that have to be expanded for each host. They are not in `resources`.
    pub(crate) dynamic: Vec<Arc<LayerDocument>>,
    /// Each entry lists where one layer's documents are in `resources`, so that resolving a host
    /// visits only the documents that it gets.
    pub(crate) members: Vec<Vec<(usize, usize)>>,
    /// Errors in the files themselves, which stop every host.
    pub(crate) errors: Vec<Diagnostic>,
    /// Whether the type and name of every document could be read. If not, errors about missing
    /// documents are left out, because they may only follow from the first error.
    pub(crate) complete: bool,
}

impl Catalog {
    /// Reads a file, or the files below a directory. Errors in them are reported when a host is
    /// resolved.
    pub fn read(path: &Path, options: &Options) -> Result<Self, Diagnostics> {
        let shown = options.shown_as.as_deref().unwrap_or(path);
        let unreadable = |error: std::io::Error| {
            Diagnostic::in_file(
                &shown.display().to_string(),
                format!("can't read the manifests: {error}"),
            )
            .with_help("give the path of a manifest file, or of a directory of them")
        };
        let mut errors = Vec::new();
        path.metadata().map_err(unreadable)?;
        let (directory, file) = discover::directory_and_file(path);
        let shown_directory = if file.is_some() { parent(shown) } else { shown };
        let mut parsed = match file {
            None => files::parse_directory(path, shown, &mut errors)?,
            Some(file) => files::parse_all(directory, shown_directory, vec![file.into()])?,
        };
        let (root, fleet) = find_fleet(&mut parsed, &mut errors);
        let store = ContentStore::new(
            &directory.join(&root),
            &shown_directory.join(&root),
            options.max_source_size,
        );
        let jinja = JinjaSetup {
            renderer: Renderer::new(options.template_worker.clone()).into(),
            dialect: fleet.as_ref().map(|fleet| fleet.dialect).unwrap_or_default(),
            hosts: None,
        };
        let overrides = vars::of_overrides(&options.vars, &mut errors);
        let mut catalog = Self {
            options: options.clone(),
            store: store.map_err(unreadable)?.into(),
            shown: shown.display().to_string(),
            root,
            files: Vec::new(),
            uncertain_paths: UncertainPaths::default(),
            samples_used: SampleLog::default(),
            fleet: fleet.map(Arc::new),
            hosts: Arc::default(),
            has_pools: false,
            encrypted: OnceLock::new(),
            jinja,
            overrides,
            extensions: Extensions::default(),
            layers: Vec::new(),
            resources: Vec::new(),
            dynamic: Vec::new(),
            members: Vec::new(),
            complete: errors.is_empty(),
            errors,
        };
        catalog.sort(parsed);
        let hosts = catalog.fleet.as_ref().map(|fleet| HostList::new(fleet, &catalog.hosts));
        catalog.jinja.hosts = hosts.map(Arc::new);
        Ok(catalog)
    }

    /// Returns the names of a fleet's hosts, or `None` for plain manifests.
    pub fn hosts(&self) -> Option<Vec<&str>> {
        self.fleet.as_ref().map(|_| self.hosts.keys().map(String::as_str).collect())
    }

    /// Returns the types that Extensions declare. It fails if a file has errors, because that file
    /// could declare more.
    pub fn extension_types(&self) -> Result<Vec<Kind>, Diagnostics> {
        match self.errors.is_empty() {
            true => Ok(self.extensions.kinds().collect()),
            false => Err(Diagnostics::new(self.errors.clone())),
        }
    }

    fn sort(&mut self, mut parsed: Vec<ParsedFile>) {
        let has_layer = |file: &&ParsedFile| {
            self.fleet.is_some() && file.fleet_documents.iter().any(|it| it.kind == "Layer")
        };
        let directories: BTreeSet<PathBuf> =
            parsed.iter().filter(has_layer).map(|file| file.directory().into()).collect();
        let base_of = |file: &ParsedFile| {
            file.directory()
                .ancestors()
                .find(|it| directories.contains(*it))
                .unwrap_or(Path::new(""))
                .into()
        };
        files::drop_content(&mut parsed, &self.store, base_of);
        self.extensions =
            files::declare_extensions(&mut parsed, &self.store, base_of, &mut self.errors);
        self.complete &= parsed.iter().all(|file| file.complete);
        self.layers.extend(self.fleet.is_none().then(Layer::plain));
        for file in &mut parsed {
            self.errors.append(&mut file.errors);
            self.files.push(file.path.clone());
            std::mem::take(&mut file.fleet_documents)
                .into_iter()
                .for_each(|document| self.add_fleet_document(document, file.directory()));
        }
        let layers: HashMap<_, _> =
            self.layers.iter().enumerate().map(|(at, it)| (it.directory.clone(), at)).collect();
        let count = parsed.iter().map(|file| file.documents.len()).sum();
        let mut positions = HashMap::with_capacity(count);
        self.resources.reserve_exact(count);
        for file in parsed {
            let layer =
                file.directory().ancestors().find_map(|directory| layers.get(directory).copied());
            file.documents
                .into_iter()
                .for_each(|document| self.place(document, layer, &mut positions));
        }
        self.members = vec![Vec::new(); self.layers.len()];
        for (position, documents) in self.resources.iter_mut().enumerate() {
            documents.sort_by_key(|placed| self.layers[placed.layer].precedence);
            for (rank, placed) in documents.iter().enumerate() {
                self.members[placed.layer].push((position, rank));
            }
        }
    }

    fn add_fleet_document(&mut self, document: FleetDocument, directory: &Path) {
        let twice = |first: &crate::diagnostic::Span, message: String, help: &str| {
            document.span.error(message).mark(first, "the first is here").with_help(help)
        };
        let layer_in =
            |test: &dyn Fn(&Layer) -> bool| self.layers.iter().find(|it| test(it))?.span.as_ref();
        let error = match document.kind {
            "Layer" if self.fleet.is_none() => match layer_in(&|_| true) {
                Some(first) => twice(
                    first,
                    "there are several Layers, but there is no Fleet here".into(),
                    "give the directory that holds the Fleet document, add one, or keep one Layer",
                ),
                None => {
                    let (layer, dialect) = Layer::read_lone(&document, &mut self.errors);
                    (self.layers, self.jinja.dialect) = (vec![layer], dialect);
                    return;
                }
            },
            _ if self.fleet.is_none() && !self.complete => return,
            kind if self.fleet.is_none() => (document
                .span
                .error(format!("a {kind} belongs to a fleet, but there is no Fleet here")))
            .with_help("give the directory that holds the Fleet document, or add one"),
            "Host" => match self.hosts.get(&document.name) {
                Some(first) => twice(
                    &first.span,
                    format!("the Host {} is declared twice", document.name),
                    "keep one",
                ),
                None => {
                    self.has_pools |= document.is_pool();
                    Arc::make_mut(&mut self.hosts).insert(document.name.clone(), document);
                    return;
                }
            },
            "Layer" => match layer_in(&|layer| &*layer.directory == directory) {
                Some(first) => twice(
                    first,
                    "there are two Layers in one directory".into(),
                    "put each Layer in a separate directory",
                ),
                None => {
                    let before = self.errors.len();
                    self.layers.push(Layer::read(&document, directory, &mut self.errors));
                    self.complete &= self.errors.len() == before;
                    return;
                }
            },
            _ => return,
        };
        self.errors.push(error);
    }

    fn place(
        &mut self,
        mut document: Document,
        layer: Option<usize>,
        positions: &mut HashMap<Reference, usize>,
    ) {
        let Some(layer) = layer else {
            let help = "move it into a Layer's directory, or add a Layer document to this directory or one above";
            let error = document
                .span
                .error(format!("{} belongs to no Layer", document.reference))
                .with_help(help);
            return self.errors.extend(self.complete.then_some(error));
        };
        document.base = self.layers[layer].directory.clone();
        document.locals.layer = self.layers[layer].name.as_str().into();
        let placed = |document| Arc::new(LayerDocument::new(layer, document));
        if document.dynamic.is_some() {
            return self.dynamic.push(placed(document));
        }
        let position = *positions.entry(document.reference.clone()).or_insert(self.resources.len());
        match self.resources.get_mut(position) {
            None => self.resources.push(vec![placed(document)]),
            Some(others) => match others.iter().find(|other| other.layer == layer) {
                None => others.push(placed(document)),
                Some(first) => self.errors.push(
                    (document.span.error(format!("{} is declared twice", document.reference)))
                        .mark(&first.document.span, "first declared here")
                        .with_help("merge the two documents, or rename one of them"),
                ),
            },
        }
    }

    /// Returns the host that the options name. The host of a fleet is never guessed.
    pub(crate) fn selected_host(&self) -> Result<Host, Vec<Diagnostic>> {
        let needs_a_name = self.fleet.is_some() && !self.options.host_is_named;
        if needs_a_name && self.options.host_may_match_pattern {
            self.check_machine_name(&self.options.host)?;
        } else if needs_a_name {
            let error = Diagnostic::in_file(
                &self.shown,
                "these manifests are a fleet, and no host is named",
            );
            return Err(vec![error.with_help("give `--host NAME`, or set `host:` in agent.yaml")]);
        }
        self.host(&self.options.host)
    }

    pub(crate) fn host(&self, name: &str) -> Result<Host, Vec<Diagnostic>> {
        self.with_layer_vars(self.host_as_written(name)?)
    }

    /// Returns a host with only its own `vars`, before the layers' vars are merged in.
    pub(crate) fn host_as_written(&self, name: &str) -> Result<Host, Vec<Diagnostic>> {
        let Some(fleet) = &self.fleet else {
            return Ok(Host { name: name.into(), ..Host::default() });
        };
        let own = self.hosts.get(name);
        let Some(document) = own.map_or_else(|| self.pool_of(name), |own| Ok(Some(own)))? else {
            let help = match nearest(name, self.hosts.keys().map(String::as_str)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "add a Host document with that name".into(),
            };
            let error = Diagnostic::in_file(
                &self.shown,
                format!("this fleet has no Host named {}", quoted(name)),
            );
            return Err(Vec::from_iter(self.complete.then(|| error.with_help(help))));
        };
        Ok(Host { name: name.into(), ..Host::read(document, fleet)? })
    }

    pub(crate) fn with_layer_vars(&self, mut host: Host) -> Result<Host, Vec<Diagnostic>> {
        let layers = self.layers.iter().filter(|it| it.vars.is_some() && it.matches(&host.labels));
        host.vars = vars::merged(layers.collect(), host.vars.iter().chain(&self.overrides))?;
        Ok(host)
    }
}
