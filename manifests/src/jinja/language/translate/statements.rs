//! Writes out the tags of a template. Whitespace control has already been applied to its text.

use minijinja::machinery::Span;
use minijinja::machinery::ast::{CallBlock, Expr, ForLoop, IfCond, Macro, Spanned, Stmt};

use super::expressions::Level;
use super::{Place, Translator};

impl Translator<'_> {
    pub(super) fn statement(&mut self, statement: &Stmt<'_>) {
        match statement {
            Stmt::Template(it) => _ = self.statements(&it.children),
            Stmt::EmitRaw(it) => {
                self.plain_text(self.newline_after_raw_tag(it.raw).unwrap_or_default());
                self.plain_text(it.raw);
            }
            Stmt::EmitExpr(it) => self.print(&it.expr),
            Stmt::ForLoop(it) => self.for_loop(it),
            Stmt::IfCond(it) => self.conditions(it),
            Stmt::WithBlock(it) => {
                self.tag("with", it.span()).separated(&it.assignments, |this, (name, value)| {
                    this.target(name).write(" = ").expression(value);
                });
                self.body(&it.body, "with");
            }
            Stmt::Set(it) => {
                self.tag("set", it.span()).target(&it.target).write(" = ");
                self.expression(&it.expr).write(" %}");
            }
            Stmt::SetBlock(it) => {
                self.tag("set", it.span()).target(&it.target);
                it.filter.iter().for_each(|filter| _ = self.write("|").expression(filter));
                self.body(&it.body, "set");
            }
            Stmt::AutoEscape(it) => {
                self.tag("autoescape", it.span()).operand(&it.enabled, Level::Filter);
                if self.is_ansible() {
                    self.operation("no_autoescape", it.span());
                }
                self.body(&it.body, "autoescape");
            }
            Stmt::FilterBlock(it) => {
                self.tag("filter", it.span()).expression(&it.filter).body(&it.body, "filter");
            }
            Stmt::Block(it) => {
                self.tag("block", it.span()).write(it.name);
                self.write(if it.required { " required" } else { "" }).body(&it.body, "block");
            }
            Stmt::Import(it) => {
                self.tag("import", it.span()).present(&it.expr, Level::If).write(" as ");
                self.target(&it.name).write(" %}");
            }
            Stmt::FromImport(it) => {
                self.tag("from", it.span()).present(&it.expr, Level::If).write(" import ");
                self.separated(&it.names, |this, (name, alias)| {
                    this.target(name);
                    alias.iter().for_each(|alias| _ = this.write(" as ").target(alias));
                });
                self.write(" %}");
            }
            Stmt::Extends(it) => {
                self.tag("extends", it.span()).present(&it.name, Level::If).write(" %}");
            }
            Stmt::Include(it) => {
                self.tag("include", it.span()).present(&it.name, Level::If);
                self.write(if it.ignore_missing { " ignore missing %}" } else { " %}" });
            }
            Stmt::Macro(it) => {
                self.out.locals.insert(it.name.into());
                self.tag("macro", it.span()).write(it.name).parameters(it).body(&it.body, "macro");
            }
            Stmt::CallBlock(it) => self.call_block(it),
            Stmt::Continue(it) => _ = self.tag("continue", it.span()).write("%}"),
            Stmt::Break(it) => _ = self.tag("break", it.span()).write("%}"),
            Stmt::Do(it) => {
                self.tag("if", it.span()).write("[").call(&it.call);
                self.write("] %}{% endif %}");
            }
        }
    }

    fn statements(&mut self, all: &[Stmt<'_>]) -> &mut Self {
        all.iter().for_each(|statement| self.statement(statement));
        self
    }

    /// Opens a tag on a new line, because MiniJinja gives some errors only a line.
    fn tag(&mut self, name: &str, span: Span) -> &mut Self {
        // A statement's span covers its whole body, and an error should mark only the tag.
        let span = Span { end_offset: span.start_offset + 2, ..span };
        self.mark(span).write("{%\n").write(name).write(" ")
    }

    /// Closes a tag, and writes its body and its end tag.
    fn body(&mut self, body: &[Stmt<'_>], tag: &str) {
        self.write(" %}").statements(body).write("{% end").write(tag).write(" %}");
    }

    /// MiniJinja trims the newline after `{% raw %}` as after any other tag, and Jinja doesn't.
    fn newline_after_raw_tag(&self, text: &str) -> Option<&'static str> {
        let (opening, closing) =
            self.header.filter(|_| self.is_ansible())?.syntax.block_delimiters();
        let offset = text.as_ptr().addr().checked_sub(self.source.as_ptr().addr())?;
        let line = self.source.get(..offset)?.strip_suffix('\n')?.trim_end_matches('\r');
        let before = line.strip_suffix(closing)?.trim_end().strip_suffix("raw")?;
        before.trim_end().trim_end_matches(['-', '+']).ends_with(opening).then_some("\n")
    }

    fn plain_text(&mut self, text: &str) {
        let converted = self
            .header
            .and_then(|it| it.newline)
            .filter(|newline| *newline != "\n" || text.contains('\r'));
        let converted =
            converted.map(|it| text.replace("\r\n", "\n").replace('\r', "\n").replace('\n', it));
        let text = converted.as_deref().unwrap_or(text);
        if text.ends_with('{') || ["{{", "{%", "{#"].iter().any(|start| text.contains(start)) {
            self.write("{{ ").quoted(text).write(" }}");
        } else {
            self.write(text);
        }
    }

    fn print(&mut self, value: &Expr<'_>) {
        self.is_printing = true;
        self.mark(value.span()).write("{{\n").expression(value);
        let is_variable = matches!(value, Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_));
        if is_variable && self.is_ansible() && self.place == Place::Template {
            self.operation("not_empty", value.span());
        }
        self.write(" }}").is_printing = false;
    }

    fn for_loop(&mut self, it: &Spanned<ForLoop<'_>>) {
        self.tag("for", it.span()).target(&it.target).write(" in ");
        if self.is_ansible() {
            self.operand(&it.iter, Level::Filter).operation("items", it.iter.span());
        } else {
            self.operand(&it.iter, Level::Or);
        }
        it.filter_expr.iter().for_each(|test| _ = self.write(" if ").present(test, Level::If));
        self.write(if it.recursive { " recursive" } else { "" });
        if it.else_body.is_empty() {
            return self.body(&it.body, "for");
        }
        self.write(" %}").statements(&it.body).write("{% else").body(&it.else_body, "for");
    }

    /// Writes `elif` as it was, because nested tags would reach the parser's limit on depth.
    fn conditions(&mut self, mut it: &Spanned<IfCond<'_>>) {
        self.tag("if", it.span());
        loop {
            self.present(&it.expr, Level::Or).write(" %}").statements(&it.true_body);
            match &it.false_body[..] {
                [Stmt::IfCond(next)] => it = next,
                [] => return self.out.text.push_str("{% endif %}"),
                other => return self.write("{% else").body(other, "if"),
            }
            self.tag("elif", it.span());
        }
    }

    fn call_block(&mut self, it: &Spanned<CallBlock<'_>>) {
        self.tag("call", it.span()).parameters(&it.macro_decl).write(" ").path(&it.call.expr);
        self.write("(").arguments(&it.call.args).write(")").body(&it.macro_decl.body, "call");
    }

    fn parameters(&mut self, declared: &Macro<'_>) -> &mut Self {
        let required = declared.args.len().saturating_sub(declared.defaults.len());
        let defaults =
            std::iter::repeat_n(None, required).chain(declared.defaults.iter().map(Some));
        let parameters = Vec::from_iter(declared.args.iter().zip(defaults));
        self.write("(").separated(&parameters, |this, (name, default)| {
            this.target(name);
            default.iter().for_each(|value| _ = this.write("=").expression(value));
        });
        self.write(")")
    }

    /// Writes what is assigned to: a name, an attribute of a namespace, or several of them.
    fn target(&mut self, target: &Expr<'_>) -> &mut Self {
        let items = match target {
            Expr::List(it) => &it.items,
            Expr::Tuple(it) => &it.items,
            Expr::Var(it) => {
                self.out.locals.insert(it.id.into());
                return self.write(it.id);
            }
            other => return self.path(other),
        };
        self.write("(").separated(items, |this, item| _ = this.target(item));
        self.write(if items.len() == 1 { ",)" } else { ")" })
    }

    /// Writes a dotted name as it is, where MiniJinja accepts no filter.
    pub(super) fn path(&mut self, path: &Expr<'_>) -> &mut Self {
        match path {
            Expr::Var(it) => self.mark(it.span()).write(it.id),
            Expr::GetAttr(it) => self.path(&it.expr).write(".").write(it.name),
            other => self.operand(other, Level::Lookup),
        }
    }
}
