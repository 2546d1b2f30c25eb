//! `--call-graph-ordering-file`: turns counts of calls into an order of functions.
//!
//! Each function starts as a cluster of its own. The calls are taken from the most frequent down, and each puts the
//! callee's cluster behind the caller's. The clusters with the most calls for each function come first.

use std::cmp::Reverse;

use bstr::ByteSlice;
use hashbrown::HashMap;
use tsugi_base::options::Value;

/// Functions that are further apart share no page anyway. It also bounds the time.
const MAX_CLUSTER: usize = 1024;

struct Call {
    caller: usize,
    callee: usize,
    count: u64,
}

#[derive(Default)]
struct Cluster {
    functions: Vec<usize>,
    calls: u64,
}

pub fn order(lines: &[Vec<u8>]) -> Result<Vec<String>, String> {
    let (mut names, mut numbers, mut calls) = (Vec::new(), HashMap::new(), Vec::new());
    for line in lines {
        let [caller, callee, count] = line.fields_with(char::is_whitespace).collect::<Vec<_>>()[..] else {
            return Err(format!("`{}` is not of the form FROM TO COUNT", line.as_bstr()));
        };
        let [caller, callee] = [caller, callee].map(|name| {
            *numbers.entry(name).or_insert_with(|| {
                names.push(name);
                names.len() - 1
            })
        });
        calls.push(Call { caller, callee, count: Value(count.into()).number()? });
    }
    calls.sort_by_key(|call| Reverse(call.count));
    let mut cluster_of: Vec<usize> = (0..names.len()).collect();
    let mut clusters: Vec<_> =
        (0..names.len()).map(|function| Cluster { functions: vec![function], calls: 0 }).collect();
    for call in calls {
        let (front, back) = (cluster_of[call.caller], cluster_of[call.callee]);
        clusters[back].calls = clusters[back].calls.saturating_add(call.count);
        if front != back && clusters[front].functions.len() + clusters[back].functions.len() <= MAX_CLUSTER {
            let moved = std::mem::take(&mut clusters[back]);
            moved.functions.iter().for_each(|&function| cluster_of[function] = front);
            clusters[front].functions.extend(moved.functions);
            clusters[front].calls = clusters[front].calls.saturating_add(moved.calls);
        }
    }
    clusters.sort_by_key(|cluster| Reverse(cluster.calls / cluster.functions.len().max(1) as u64));
    let functions = clusters.iter().flat_map(|cluster| &cluster.functions);
    Ok(functions.map(|&function| names[function].to_str_lossy().into()).collect())
}
