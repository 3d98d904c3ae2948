//! Parses a selector and prepares its tree.
//!
//! The API server refuses a costly selector, but a file passes no such check. The library can only interrupt a loop, so
//! each value that may be large is passed through a function that charges for its size.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::{Env, IdedExpr, extensions};

use crate::functions::{CHARGE, CHARGE_OPERAND, DOMAIN, OWN};

const MOST_LEVELS: u16 = 100;
const LONGEST_RANGE: usize = 1024;
/// The functions whose time or result can be far larger than their operands.
const COSTLY: [&str; 15] = [
    "@matches",
    "@sortByAssociatedKeys",
    "contains",
    "distinct",
    "equivalent",
    "flatten",
    "format",
    "indexOf",
    "intersects",
    "join",
    "lastIndexOf",
    "quote",
    "range",
    "replace",
    "split",
];
/// The names before a dot that belong to the name of a function.
const NAMESPACES: [&str; 5] = ["ip", "lists", "optional", "sets", "strings"];

pub(crate) static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    // Adding a library fails only if another has the same function, and the tests call one of each.
    _ = extensions::bindings(&mut environment);
    _ = extensions::network(&mut environment);
    _ = extensions::sets(&mut environment);
    _ = extensions::strings(&mut environment);
    _ = extensions::two_var_comprehensions(&mut environment);
    _ = environment.add_library(extensions::Lists::default().with_max_range_size(LONGEST_RANGE));
    Arc::new(environment)
});

#[derive(Debug, Default)]
pub(crate) struct Tree {
    pub(crate) root: IdedExpr,
    /// The number of its names, literals and operators.
    pub(crate) size: u64,
    /// Its field names and texts.
    words: BTreeSet<String>,
    /// Whether it can read an attribute without naming it.
    has_computed_names: bool,
}

impl Tree {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let parser = ENVIRONMENT.parser().enable_optional_syntax(true).max_recursion_depth(MOST_LEVELS);
        let mut root = parser.parse(text).map_err(|errors| {
            let first = errors.errors.first().map(|it| format!(" at column {}: {}", it.pos.1, it.msg));
            format!("it cannot be parsed{}", first.unwrap_or_default())
        })?;
        let mut tree = Self::default();
        tree.prepare(&mut root, 0)?;
        Ok(Self { root, ..tree })
    }

    /// Whether the result may depend on the value of an attribute or a capacity with this name.
    pub(crate) fn may_read(&self, name: &str) -> bool {
        self.has_computed_names || self.words.contains(name)
    }

    fn prepare(&mut self, node: &mut IdedExpr, level: u16) -> Result<(), String> {
        if level > MOST_LEVELS {
            return Err(format!("it has more than {MOST_LEVELS} levels of operators"));
        }
        self.note(&node.expr)?;
        children(&mut node.expr).into_iter().try_for_each(|child| self.prepare(child, level + 1))?;
        let may_grow = match &mut node.expr {
            Expr::Call(call) => prepare_call(call),
            other => matches!(other, Expr::List(_) | Expr::Map(_) | Expr::Comprehension(_)),
        };
        if may_grow {
            wrap(node, CHARGE);
        }
        Ok(())
    }

    fn note(&mut self, node: &Expr) -> Result<(), String> {
        self.size += 1;
        match node {
            Expr::Struct(_) | Expr::Unspecified => return Err("it cannot make a message".into()),
            Expr::Select(select) => _ = self.words.insert(select.field.clone()),
            Expr::Literal(LiteralValue::String(text)) => _ = self.words.insert(text.inner().into()),
            // `cel.bind` is a loop over a list that is written out.
            Expr::Comprehension(each) => self.has_computed_names |= !matches!(each.iter_range.expr, Expr::List(_)),
            Expr::Call(call) => {
                let is_index = [operators::INDEX, operators::OPT_INDEX].contains(&&*call.func_name);
                let is_literal = |key: &IdedExpr| matches!(key.expr, Expr::Literal(_));
                self.has_computed_names |=
                    call.func_name == "format" || (is_index && !call.args.last().is_some_and(is_literal));
            }
            _ => {}
        }
        Ok(())
    }
}

fn children(node: &mut Expr) -> Vec<&mut IdedExpr> {
    match node {
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) => Vec::new(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Map(map) => {
            let parts = map.entries.iter_mut().flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            });
            parts.collect()
        }
        Expr::Comprehension(each) => {
            vec![&mut each.iter_range, &mut each.accu_init, &mut each.loop_cond, &mut each.loop_step, &mut each.result]
        }
    }
}

/// Points the call at a function of ours if there is one, and says whether its result may be large.
fn prepare_call(call: &mut CallExpr) -> bool {
    let is_by_domain = |map: &IdedExpr| matches!(&map.expr, Expr::Select(it) if !it.test && ["attributes", "capacity"].contains(&&*it.field));
    if call.func_name == operators::INDEX && call.args.first().is_some_and(is_by_domain) {
        call.func_name = DOMAIN.into();
    } else if OWN.iter().any(|(name, _)| name[1..] == call.func_name) {
        call.func_name.insert(0, '@');
        call.args.splice(..0, call.target.take().map(|target| *target));
    }
    let is_costly = COSTLY.contains(&&*call.func_name);
    if is_costly {
        let is_value = |it: &&mut IdedExpr| !matches!(&it.expr, Expr::Ident(name) if NAMESPACES.contains(&&**name));
        let operands = call.target.as_deref_mut().filter(is_value).into_iter().chain(&mut call.args);
        operands.for_each(|operand| wrap(operand, CHARGE_OPERAND));
    }
    is_costly || call.func_name == operators::ADD
}

fn wrap(node: &mut IdedExpr, function: &str) {
    let inner = std::mem::take(node);
    node.id = inner.id;
    node.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args: vec![inner] });
}
