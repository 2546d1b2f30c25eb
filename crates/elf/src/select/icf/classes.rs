//! Finds the nodes of a graph that cannot be told apart, cycles included.

use hashbrown::HashMap;
use rayon::prelude::*;

/// For each node, the first one that has its shape and, in each position, an equivalent target.
pub fn leaders<Shape: Eq + std::hash::Hash>(shapes: &[Shape], targets: &[Vec<u32>]) -> Vec<usize> {
    let mut firsts = HashMap::with_capacity(shapes.len());
    let mut classes: Vec<usize> = (0..).zip(shapes).map(|(node, shape)| *firsts.entry(shape).or_insert(node)).collect();
    let mut sizes = vec![0; classes.len()];
    classes.iter().for_each(|&class| sizes[class] += 1);
    let mut unsure: Vec<usize> = (0..classes.len()).filter(|&node| sizes[classes[node]] > 1).collect();
    let mut users = vec![Vec::new(); classes.len()];
    for &node in &unsure {
        targets[node].iter().for_each(|&target| users[target as usize].push(node));
    }
    // Only the users of a node that has changed its class are looked at again, so a long chain takes linear time.
    while !unsure.is_empty() {
        let describe = |&node: &usize| {
            (classes[node], targets[node].iter().map(|&target| classes[target as usize]).collect::<Vec<_>>(), node)
        };
        let mut described: Vec<_> = unsure.par_iter().with_min_len(256).map(describe).collect();
        described.par_sort_unstable();
        unsure.clear();
        for members in described.chunk_by(|a, b| a.0 == b.0) {
            let mut parts: Vec<_> = members.chunk_by(|a, b| a.1 == b.1).collect();
            // The members that were not looked at keep the class. If there are none, the largest part does.
            if members.len() == sizes[members[0].0] {
                parts.sort_by_key(|part| part.len());
                parts.pop();
            }
            for part in parts {
                for &(old, _, node) in part {
                    (classes[node], sizes[old]) = (sizes.len(), sizes[old] - 1);
                    unsure.extend(&users[node]);
                }
                sizes.push(part.len());
            }
        }
        unsure.retain(|&node| sizes[classes[node]] > 1);
        unsure.sort_unstable();
        unsure.dedup();
    }
    let mut leaders = vec![None; sizes.len()];
    (0..).zip(classes).map(|(node, class)| *leaders[class].get_or_insert(node)).collect()
}

#[cfg(test)]
mod tests {
    use super::leaders;

    #[test]
    fn cycles_of_different_lengths_are_alike() {
        assert_eq!(leaders(&['a', 'a', 'a', 'b'], &[vec![1], vec![0], vec![2], vec![3]]), [0, 0, 0, 3]);
    }

    #[test]
    fn a_difference_at_the_end_of_a_chain_reaches_its_start() {
        let targets = [vec![1], vec![2], vec![], vec![4], vec![5], vec![], vec![7], vec![2]];
        assert_eq!(leaders(&['a', 'a', 'x', 'a', 'a', 'y', 'a', 'a'], &targets), [0, 1, 2, 3, 4, 5, 0, 1]);
    }
}
