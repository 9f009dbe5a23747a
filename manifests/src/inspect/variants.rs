//! Lets the hosts of a fleet share what they have in common, which is most of their resources.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::content::{HostContext, Record};
use crate::documents::Reference;
use crate::expand::{Expansion, LayerDocument};
use crate::limits::MAX_GENERATED_BYTES;
use crate::load::Catalog;
use crate::resolve::Resolved;

/// A document has at most this many variants in the cache, because each one has to be compared.
const MAX_VARIANTS: usize = 32;

/// Identifies a document. Every document that has a key in the cache outlives the cache, or is held
/// by it, so no address is used twice.
type Address = usize;

fn address(document: &Arc<LayerDocument>) -> Address {
    Arc::as_ptr(document).addr()
}

/// A resolved resource, and the addresses of the documents that it was merged from.
type Variant = (Vec<Address>, Arc<Resolved>);

/// The expansions and resources that one thread has made.
pub(super) struct VariantCache<'a> {
    catalog: &'a Catalog,
    expansions: HashMap<Address, Vec<Arc<Expansion>>>,
    /// The variants of each group, under its first document.
    resources: HashMap<Address, Vec<Variant>>,
    /// The estimated memory of the variants. It is capped at the limit for one host.
    bytes: usize,
    /// Every reference that an expansion has made.
    pub(super) expanded_references: HashSet<Reference>,
}

impl<'a> VariantCache<'a> {
    pub(super) fn new(catalog: &'a Catalog) -> Self {
        let documents = catalog.resources.iter().flatten();
        Self {
            catalog,
            expansions: HashMap::default(),
            resources: documents.map(|document| (address(document), Vec::new())).collect(),
            bytes: 0,
            expanded_references: HashSet::default(),
        }
    }

    pub(super) fn expand(
        &mut self,
        written: &Arc<LayerDocument>,
        context: &HostContext<'_>,
    ) -> Arc<Expansion> {
        let variants = self.expansions.entry(address(written)).or_default();
        if let Some(known) = variants.iter().find(|it| fits(&it.record, context)) {
            return Arc::clone(known);
        }
        let expansion = self.catalog.expand(written, context);
        let documents = expansion.documents.iter();
        self.expanded_references.extend(documents.clone().map(|it| it.document.reference.clone()));
        if variants.len() < MAX_VARIANTS && reserve(&mut self.bytes, &expansion.record) {
            self.resources.extend(documents.map(|document| (address(document), Vec::new())));
            variants.push(Arc::clone(&expansion));
        }
        expansion
    }

    pub(super) fn resolve(
        &mut self,
        group: &[&Arc<LayerDocument>],
        context: &HostContext<'_>,
    ) -> Arc<Resolved> {
        let addresses = || group.iter().copied().map(address);
        let mut variants = self.resources.get(&address(group[0])).into_iter().flatten().rev();
        let known = variants.find(|(from, resolved)| {
            from.iter().copied().eq(addresses()) && fits(&resolved.record, context)
        });
        if let Some((_, known)) = known {
            return Arc::clone(known);
        }
        let resolved = Arc::new(self.catalog.resolve(group, context));
        if addresses().all(|it| self.resources.contains_key(&it))
            && let Some(variants) = self.resources.get_mut(&address(group[0]))
            && reserve(&mut self.bytes, &resolved.record)
        {
            // Similar hosts come one after another, so the oldest variant is the least useful.
            if variants.len() == MAX_VARIANTS {
                self.bytes -= variants.remove(0).1.record.cost.size_in_memory();
            }
            variants.push((addresses().collect(), Arc::clone(&resolved)));
        }
        resolved
    }
}

fn fits(record: &Record, context: &HostContext<'_>) -> bool {
    record.lookups.iter().all(|lookup| lookup.holds_for(context))
}

/// Adds a result to the cache's `bytes`, if it fits and another host could use it.
fn reserve(bytes: &mut usize, record: &Record) -> bool {
    let total = bytes.saturating_add(record.cost.size_in_memory());
    let is_kept = total <= MAX_GENERATED_BYTES && !record.lookups.iter().any(|it| it.is_unique());
    if is_kept {
        *bytes = total;
    }
    is_kept
}
