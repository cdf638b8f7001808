//! Top-k sampling from logits, most of which a grammar has masked with `-inf`.

mod common;

use cubefold_kernels::prelude::*;

const VOCABULARY: usize = 50_257;
const K: usize = 5;

fn main() -> anyhow::Result<()> {
    let client = common::client()?;
    // Only three tokens are allowed, which is fewer than k.
    let mut logits = vec![f32::NEG_INFINITY; VOCABULARY];
    (logits[11], logits[4000], logits[50_256]) = (1.0, 3.0, 2.0);
    let logits = upload(&client, &logits, [1, VOCABULARY])?;

    let (best, tokens) = reduce(TopK::largest(K)).axis(-1).run(&client, &logits)?;
    let normaliser = reduce(LogSumExp).axis(-1).run(&client, &best)?;
    let normaliser = download::<f32>(&client, &normaliser)?[0];
    let tokens = download::<u32>(&client, &tokens)?;
    let chances: Vec<_> =
        download::<f32>(&client, &best)?.iter().map(|logit| (logit - normaliser).exp()).collect();
    println!("candidates {tokens:?}, with chances {chances:?}");
    // The masked candidates are real tokens too, in order, and have no chance.
    assert_eq!(tokens, [4000, 50_256, 11, 0, 1]);
    common::assert_close(&chances, &[0.665_241, 0.244_728_5, 0.090_030_57, 0.0, 0.0]);

    let mut draw = 0.7;
    let drawn = chances.iter().position(|chance| {
        draw -= chance;
        draw < 0.0
    });
    let token = tokens[drawn.unwrap_or(0)];
    println!("a draw of 0.7 gives token {token}");
    assert_eq!(token, 50_256);
    Ok(())
}
