//! Puts sections near those that they call, and near those with which they can share calls, literals and code.
//!
//! The order is built from the front. The next section is always the one that has most in common, for its size, with
//! those that a two-byte jump from there still reaches.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// What so many sections have is near everywhere.
const MOST_HOLDERS: usize = 48;

/// Being smaller than this is hardly an advantage.
const SMALL: u64 = 64;

pub struct Item {
    pub size: u64,
    /// What it has, each once, with what it gains if a section before it has that too.
    pub tokens: Vec<(usize, u64)>,
    /// What it offers to others only.
    pub offers: Vec<usize>,
}

struct Arranger<'a> {
    items: &'a [Item],
    /// For each token, the items that gain from it, and how many near the end offer it.
    holders: Vec<Vec<(usize, u64)>>,
    offered: Vec<u32>,
    scores: Vec<u64>,
    is_placed: Vec<bool>,
    queue: BinaryHeap<(u64, Reverse<usize>)>,
}

/// The indexes of all the items, in their new order.
pub fn arrange(items: &[Item], token_count: usize, reach: u64) -> Vec<usize> {
    let mut holders = vec![Vec::new(); token_count];
    for (index, item) in items.iter().enumerate() {
        item.tokens.iter().for_each(|&(token, gain)| holders[token].push((index, gain)));
    }

    holders.iter_mut().filter(|holders| holders.len() > MOST_HOLDERS).for_each(Vec::clear);
    let (offered, scores, is_placed) = (vec![0; token_count], vec![0; items.len()], vec![false; items.len()]);
    let mut arranger = Arranger { items, holders, offered, scores, is_placed, queue: BinaryHeap::new() };
    let (mut order, mut near, mut end) = (Vec::new(), VecDeque::new(), 0);
    let mut in_old_order = 0..items.len();
    while let Some(index) = arranger.best().or_else(|| in_old_order.find(|&index| !arranger.is_placed[index])) {
        arranger.is_placed[index] = true;
        arranger.offer(index, true);
        order.push(index);
        near.push_back((index, end + items[index].size / 2));
        end += items[index].size;
        while let Some((distant, _)) = near.pop_front_if(|&mut (other, middle)| middle + reach < end && other != index)
        {
            arranger.offer(distant, false);
        }
    }
    order
}

impl Arranger<'_> {
    fn priority(&self, index: usize) -> u64 {
        (self.scores[index] << 16) / (self.items[index].size + SMALL)
    }

    fn best(&mut self) -> Option<usize> {
        while let Some((priority, Reverse(index))) = self.queue.pop() {
            let now = self.priority(index);
            if !self.is_placed[index] && now > 0 {
                if now >= priority {
                    return Some(index);
                }
                self.queue.push((now, Reverse(index)));
            }
        }
        None
    }

    fn offer(&mut self, index: usize, is_near: bool) {
        let mut raised = Vec::new();
        for &token in &self.items[index].offers {
            let before = self.offered[token];
            self.offered[token] = if is_near { before + 1 } else { before - 1 };
            if before == 0 || self.offered[token] == 0 {
                for &(holder, gain) in self.holders[token].iter().filter(|holder| !self.is_placed[holder.0]) {
                    self.scores[holder] = if is_near { self.scores[holder] + gain } else { self.scores[holder] - gain };
                    raised.extend(is_near.then_some(holder));
                }
            }
        }
        raised.sort_unstable();
        raised.dedup();
        for holder in raised {
            self.queue.push((self.priority(holder), Reverse(holder)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Item, arrange};

    #[test]
    fn a_section_follows_the_one_that_offers_what_it_wants() {
        let item = |tokens: &[_], offers: &[_]| Item { size: 100, tokens: tokens.to_vec(), offers: offers.to_vec() };
        let items = [item(&[], &[0]), item(&[], &[]), item(&[(1, 2)], &[]), item(&[(0, 2)], &[1])];
        assert_eq!(arrange(&items, 2, 1000), [0, 3, 2, 1]);
    }
}
