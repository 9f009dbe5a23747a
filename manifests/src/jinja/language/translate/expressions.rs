//! Writes out expressions, with filters in the place of operators.

use minijinja::machinery::Span;
use minijinja::machinery::ast::{
    BinOp, BinOpKind, Call, CallArg, CallType, CompareOpKind, Expr, IfExpr, Slice, Spanned,
    UnaryOp, UnaryOpKind,
};

use super::Translator;

/// How tightly an expression binds. Parentheses are written only where they are needed, because the
/// parser limits their depth.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    If,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Concatenation,
    Product,
    Power,
    Filter,
    Negation,
    Lookup,
}

/// These filters and tests accept a value whose parent is missing too.
const ACCEPT_UNDEFINED: [&str; 5] = ["default", "d", "mandatory", "defined", "undefined"];

impl Translator<'_> {
    pub(super) fn expression(&mut self, expression: &Expr<'_>) -> &mut Self {
        self.write_expression(expression);
        self
    }

    /// Writes an expression, in parentheses if it binds less tightly than `needed`.
    pub(super) fn operand(&mut self, expression: &Expr<'_>, needed: Level) -> &mut Self {
        // A space keeps the parenthesis's place, so that no mark has to move.
        let start = self.out.text.len();
        if self.write(" ").write_expression(expression) < needed {
            self.out.text.replace_range(start..=start, "(");
            self.write(")");
        }
        self
    }

    /// Writes an expression whose value MiniJinja itself looks at, and which must be defined.
    pub(super) fn present(&mut self, expression: &Expr<'_>, needed: Level) -> &mut Self {
        match self.is_ansible() && !matches!(expression, Expr::Test(_) | Expr::Const(_)) {
            true => self.operand(expression, Level::Filter).operation("present", expression.span()),
            false => self.operand(expression, needed),
        }
    }

    pub(super) fn operation(&mut self, name: &str, span: Span) -> &mut Self {
        self.write("|").mark(span).write("__").write(name)
    }

    pub(super) fn arguments(&mut self, arguments: &[CallArg<'_>]) -> &mut Self {
        self.separated(arguments, |this, argument| {
            match argument {
                CallArg::Pos(value) => this.expression(value),
                CallArg::Kwarg(name, value) => this.write(name).write("=").expression(value),
                CallArg::PosSplat(value) => this.write("*").present(value, Level::Lookup),
                CallArg::KwargSplat(value) => this.write("**").present(value, Level::Lookup),
            };
        })
    }

    fn write_expression(&mut self, expression: &Expr<'_>) -> Level {
        let span = expression.span();
        self.mark(span);
        match expression {
            Expr::Const(it) => _ = self.constant(it),
            Expr::Var(it) if self.is_ansible() => {
                self.write(it.id).operation("name", span).write("(").quoted(it.id).write(")");
                return Level::Filter;
            }
            Expr::Var(it) => _ = self.write(it.id),
            Expr::GetAttr(_) | Expr::GetItem(_) if self.is_ansible() => {
                self.lookup(expression);
                return Level::Filter;
            }
            Expr::GetAttr(it) => {
                _ = self.operand(&it.expr, Level::Lookup).write(".").write(it.name)
            }
            Expr::GetItem(it) => {
                self.operand(&it.expr, Level::Lookup).write("[");
                self.expression(&it.subscript_expr).write("]");
            }
            Expr::Slice(it) => return self.slice(it),
            Expr::UnaryOp(it) => return self.unary(it),
            Expr::BinOp(it) => return self.binary(it),
            Expr::Compare(it) => {
                let others = it.ops.iter().map(|it| (comparison_symbol(it.op), &it.expr));
                return self.comparison(&it.expr, &Vec::from_iter(others), span);
            }
            Expr::IfExpr(it) => return self.choice(it),
            Expr::Filter(it) => {
                it.expr.iter().for_each(|subject| _ = self.subject(subject, it.name).write("|"));
                self.mark(span).write(short_name(it.name));
                self.write("(").arguments(&it.args).write(")");
                return Level::Filter;
            }
            Expr::Test(it) => {
                self.subject(&it.expr, it.name).write(" is ").mark(span).write(short_name(it.name));
                self.write("(").arguments(&it.args).write(")");
                return Level::Filter;
            }
            Expr::Call(it) => return self.call(it),
            Expr::Tuple(it) => {
                self.write("(").separated(&it.items, |this, item| _ = this.expression(item));
                self.write(if it.items.len() == 1 { ",)" } else { ")" });
            }
            Expr::List(it) => {
                self.write("[").separated(&it.items, |this, item| _ = this.expression(item));
                return self.write("]").changeable("list", span);
            }
            Expr::Map(it) => {
                let pairs = Vec::from_iter(it.keys.iter().zip(&it.values));
                self.write(" {").separated(&pairs, |this, (key, value)| {
                    this.expression(key).write(": ").expression(value);
                });
                return self.write(" } ").changeable("dict", span);
            }
        }
        Level::Lookup
    }

    /// Python's lists and dicts have methods that change them, and MiniJinja's don't.
    fn changeable(&mut self, operation: &str, span: Span) -> Level {
        if !self.is_ansible() {
            return Level::Lookup;
        }
        self.operation(operation, span);
        Level::Filter
    }

    /// Writes what a filter or a test is applied to.
    fn subject(&mut self, subject: &Expr<'_>, name: &str) -> &mut Self {
        match subject {
            Expr::GetAttr(_) | Expr::GetItem(_) if ACCEPT_UNDEFINED.contains(&name) => {
                self.lookup(subject);
                self
            }
            // The first filter of a `filter` block has no subject, and can't be in parentheses.
            Expr::Filter(_) => self.expression(subject),
            _ => self.operand(subject, Level::Filter),
        }
    }

    /// Writes `a.b[c]` so that a missing parent is no error. Returns how an error would name it.
    fn lookup(&mut self, expression: &Expr<'_>) -> String {
        const MAX_NAME_BYTES: usize = 200;
        let (parent, key) = match expression {
            Expr::GetAttr(it) => (&it.expr, format!(".{}", it.name)),
            Expr::GetItem(it) => (&it.expr, format!("[{}]", self.as_written(&it.subscript_expr))),
            other => {
                self.operand(other, Level::Filter);
                return self.as_written(other).into();
            }
        };
        let mut written = self.lookup(parent) + &key;
        written.truncate(written.floor_char_boundary(MAX_NAME_BYTES));
        self.operation("attribute", expression.span()).write("(");
        match expression {
            Expr::GetItem(it) => _ = self.expression(&it.subscript_expr),
            _ => _ = self.quoted(&key[1..]),
        }
        self.write(", ").quoted(&written).write(")");
        written
    }

    /// The parser gives exact positions only for names and constants.
    fn as_written(&self, expression: &Expr<'_>) -> &str {
        let span = expression.span();
        let exact = self.source.get(span.start_offset as usize..span.end_offset as usize);
        exact.filter(|_| matches!(expression, Expr::Var(_) | Expr::Const(_))).unwrap_or("...")
    }

    fn slice(&mut self, it: &Spanned<Slice<'_>>) -> Level {
        let bounds = [&it.start, &it.stop, &it.step];
        if self.is_ansible() {
            self.operand(&it.expr, Level::Filter).operation("slice", it.span()).write("(");
            self.separated(&bounds, |this, bound| match bound {
                Some(bound) => _ = this.expression(bound),
                None => _ = this.write("none"),
            });
            self.write(")");
            return Level::Filter;
        }
        self.operand(&it.expr, Level::Lookup);
        for (before, bound) in ["[", ":", ":"].into_iter().zip(bounds) {
            self.write(before);
            bound.iter().for_each(|bound| _ = self.expression(bound));
        }
        self.write("]");
        Level::Lookup
    }

    fn unary(&mut self, it: &Spanned<UnaryOp<'_>>) -> Level {
        match it.op {
            UnaryOpKind::Not => {
                self.write("not ").present(&it.expr, Level::Not);
                Level::Not
            }
            UnaryOpKind::Neg if self.is_ansible() => {
                self.operand(&it.expr, Level::Filter).operation("negate", it.span());
                Level::Filter
            }
            UnaryOpKind::Neg => {
                self.write(" -").operand(&it.expr, Level::Lookup);
                Level::Negation
            }
        }
    }

    fn binary(&mut self, it: &Spanned<BinOp<'_>>) -> Level {
        let (left, right, span) = (&it.left, &it.right, it.span());
        let mut compare = |kind| self.comparison(left, &[(comparison_symbol(kind), right)], span);
        let (symbol, name, level, next) = match it.op {
            BinOpKind::Eq => return compare(CompareOpKind::Eq),
            BinOpKind::Ne => return compare(CompareOpKind::Ne),
            BinOpKind::Lt => return compare(CompareOpKind::Lt),
            BinOpKind::Lte => return compare(CompareOpKind::Lte),
            BinOpKind::Gt => return compare(CompareOpKind::Gt),
            BinOpKind::Gte => return compare(CompareOpKind::Gte),
            BinOpKind::In => return compare(CompareOpKind::In),
            BinOpKind::ScOr => return self.logical(it, " or ", Level::Or, Level::And),
            BinOpKind::ScAnd => return self.logical(it, " and ", Level::And, Level::Not),
            BinOpKind::Add => (" + ", "add", Level::Sum, Level::Concatenation),
            BinOpKind::Sub => (" - ", "subtract", Level::Sum, Level::Concatenation),
            BinOpKind::Concat => (" ~ ", "concatenate", Level::Concatenation, Level::Product),
            BinOpKind::Mul => (" * ", "multiply", Level::Product, Level::Power),
            BinOpKind::Div => (" / ", "divide", Level::Product, Level::Power),
            BinOpKind::FloorDiv => (" // ", "floor_divide", Level::Product, Level::Power),
            BinOpKind::Rem => (" % ", "remainder", Level::Product, Level::Power),
            BinOpKind::Pow => (" ** ", "power", Level::Power, Level::Filter),
        };
        let is_format = matches!(it.op, BinOpKind::Rem)
            && matches!(left, Expr::Const(it) if it.value.as_str().is_some());
        if self.is_ansible() || is_format {
            self.operand(left, Level::Filter).operation(name, span);
            self.write("(").expression(right).write(")");
            return Level::Filter;
        }
        let side = |this: &mut Self, side: &Expr<'_>, needed| match (it.op, side) {
            // MiniJinja would repeat a variable such as `0.50`, which is kept as text.
            (
                BinOpKind::Mul,
                Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) | Expr::Filter(_),
            ) => {
                this.operand(side, Level::Filter).operation("factor", span);
            }
            _ => _ = this.operand(side, needed),
        };
        side(self, left, level);
        side(self.write(symbol), right, next);
        level
    }

    fn logical(&mut self, it: &BinOp<'_>, word: &str, level: Level, next: Level) -> Level {
        let is_same =
            |left: &BinOp<'_>| std::mem::discriminant(&left.op) == std::mem::discriminant(&it.op);
        match &it.left {
            // Every operand but the last is tested for truth, so a chain needs no parentheses.
            Expr::BinOp(left) if is_same(left) && self.is_ansible() => {
                self.logical(left, word, level, Level::Filter);
                self.operation("present", left.right.span());
            }
            left => _ = self.present(left, level),
        }
        self.write(word).operand(&it.right, next);
        level
    }

    fn comparison(&mut self, first: &Expr<'_>, others: &[(&str, &Expr<'_>)], span: Span) -> Level {
        if self.is_ansible() || others.iter().all(|(symbol, _)| symbol.starts_with(['<', '>'])) {
            self.operand(first, Level::Filter).operation("compare", span).write("(");
            self.separated(others, |this, (symbol, other)| {
                this.quoted(symbol).write(", ").expression(other);
            });
            self.write(")");
            return Level::Filter;
        }
        self.operand(first, Level::Sum);
        for (symbol, other) in others {
            self.write(" ").write(symbol).operand(other, Level::Sum);
        }
        Level::Comparison
    }

    fn choice(&mut self, it: &IfExpr<'_>) -> Level {
        self.operand(&it.true_expr, Level::Or).write(" if ").present(&it.test_expr, Level::Or);
        match &it.false_expr {
            Some(otherwise) => _ = self.write(" else ").expression(otherwise),
            None if self.is_ansible() => _ = self.write(" else none|__blank"),
            None => {}
        }
        Level::If
    }

    pub(super) fn call(&mut self, it: &Spanned<Call<'_>>) -> Level {
        match it.identify_call() {
            CallType::Method(receiver, name) if self.is_ansible() => {
                self.operand(receiver, Level::Filter).operation("method", it.span()).write("(");
                self.quoted(name).write(if it.args.is_empty() { "" } else { ", " });
                self.arguments(&it.args).write(")");
                return Level::Filter;
            }
            CallType::Method(receiver, name) => {
                self.operand(receiver, Level::Lookup).write(".").write(name);
            }
            CallType::Function(_) | CallType::Block(_) => _ = self.path(&it.expr),
            CallType::Object(callee) => _ = self.operand(callee, Level::Lookup),
        }
        self.write("(").arguments(&it.args).write(")");
        Level::Lookup
    }
}

fn short_name(name: &str) -> &str {
    name.strip_prefix("ansible.builtin.").unwrap_or(name)
}

fn comparison_symbol(kind: CompareOpKind) -> &'static str {
    match kind {
        CompareOpKind::Eq => "==",
        CompareOpKind::Ne => "!=",
        CompareOpKind::Lt => "<",
        CompareOpKind::Lte => "<=",
        CompareOpKind::Gt => ">",
        CompareOpKind::Gte => ">=",
        CompareOpKind::In => "in",
        CompareOpKind::NotIn => "not in",
    }
}
