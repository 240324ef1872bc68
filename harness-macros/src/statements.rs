//! Has a test note which of its statements it has reached, so that a report can name that line.

use proc_macro2::{Span, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Block, Expr, Path, Stmt};

/// Puts a call before each statement of `block`, and of its loops and branches.
pub(crate) fn mark(block: &mut Block, harness: &Path) {
    for mut statement in std::mem::take(&mut block.stmts) {
        if let Some([first, last]) =
            ends(&statement).filter(|_| !matches!(statement, Stmt::Item(_)))
        {
            let [first, last] = [first, last].map(|span| quote_spanned!(span=> ::core::line!()));
            // Verbatim, since parsing is most of what the attribute costs.
            let call = Expr::Verbatim(quote!(#harness::__private::at(#first, #last)));
            block.stmts.push(Stmt::Expr(call, Some(Default::default())));
        }
        if let Stmt::Expr(expression, _) = &mut statement {
            descend(expression, harness);
        }
        block.stmts.push(statement);
    }
}

fn descend(expression: &mut Expr, harness: &Path) {
    match expression {
        Expr::Block(it) => mark(&mut it.block, harness),
        Expr::ForLoop(it) => mark(&mut it.body, harness),
        Expr::Loop(it) => mark(&mut it.body, harness),
        Expr::While(it) => mark(&mut it.body, harness),
        Expr::If(it) => {
            mark(&mut it.then_branch, harness);
            it.else_branch.iter_mut().for_each(|(_, otherwise)| descend(otherwise, harness));
        }
        Expr::Match(it) => it.arms.iter_mut().for_each(|arm| descend(&mut arm.body, harness)),
        _ => {}
    }
}

/// Where a statement begins and ends.
fn ends(statement: &Stmt) -> Option<[Span; 2]> {
    let tokens: Vec<TokenTree> = statement.to_token_stream().into_iter().collect();
    let last = match tokens.last()? {
        TokenTree::Group(group) => group.span_close(),
        other => other.span(),
    };
    Some([tokens.first()?.span(), last])
}
