//! Where the copies of a pattern lie.
//!
//! A two-byte jump reaches 2 KiB, so a pattern that is frequent gets a copy wherever enough of its users lie together.

/// A section behind which copies may lie.
#[derive(Clone, Copy)]
pub struct Host {
    pub section: usize,
    /// The estimated position of its end.
    pub position: u64,
}

#[derive(Clone, Copy)]
pub struct User {
    pub position: u64,
    /// What it gains from a copy in reach.
    pub bonus: i64,
}

/// The users that one host serves, from a given one on.
struct Window {
    host: Host,
    end: usize,
    gain: i64,
}

pub struct Hosts<'a> {
    /// In order, and not empty.
    pub all: &'a [Host],
    pub reach: u64,
}

impl Hosts<'_> {
    /// The hosts of the copies that pay their `cost`, in order. If none does and one is needed, the best. The users come
    /// in order.
    pub fn choose(&self, users: &[User], cost: i64, needs_one: bool) -> Vec<Host> {
        let mut bonus_before = vec![0];
        users.iter().for_each(|user| bonus_before.push(bonus_before[bonus_before.len() - 1] + user.bonus));
        // `best[n]` is the most that copies can gain from the users from the nth on.
        let (mut best, mut windows) = (vec![0; users.len() + 1], Vec::with_capacity(users.len()));
        for (first, user) in users.iter().enumerate().rev() {
            let beyond = self.all.partition_point(|host| host.position <= user.position + self.reach);
            let host = self.all[beyond.saturating_sub(1)];
            let end = match host.position.abs_diff(user.position) <= self.reach {
                true => users.partition_point(|user| user.position <= host.position + self.reach),
                false => first,
            };
            let gain = bonus_before[end] - bonus_before[first] - cost;
            best[first] = best[first + 1].max(if gain > 0 { gain + best[end] } else { 0 });
            windows.push(Window { host, end, gain });
        }
        windows.reverse();
        let (mut homes, mut first) = (Vec::new(), 0);
        while let Some(window) = windows.get(first) {
            if best[first] > best[first + 1] {
                homes.push(self.central(&users[first..window.end], window.host));
                first = window.end;
            } else {
                first += 1;
            }
        }
        if homes.is_empty() && needs_one {
            let densest = windows.iter().enumerate().max_by_key(|(_, window)| window.gain);
            homes.extend(densest.map(|(first, window)| self.central(&users[first..window.end], window.host)));
        }
        homes.sort_by_key(|home| home.position);
        homes
    }

    /// The host that leaves the most room for the estimates to be wrong.
    fn central(&self, users: &[User], fallback: Host) -> Host {
        let (Some(first), Some(last)) = (users.first(), users.last()) else { return fallback };
        let middle = first.position.midpoint(last.position);
        nearest(self.all, middle, |host| host.position).map_or(fallback, |index| self.all[index])
    }
}

/// The index of the item nearest to a position, among some that are in order.
pub fn nearest<T>(items: &[T], position: u64, position_of: impl Fn(&T) -> u64) -> Option<usize> {
    let later = items.partition_point(|item| position_of(item) < position);
    (later.saturating_sub(1)..items.len().min(later + 1))
        .min_by_key(|&index| position_of(&items[index]).abs_diff(position))
}

#[cfg(test)]
mod tests {
    use super::{Host, Hosts, User};

    #[test]
    fn each_crowd_gets_a_copy_and_a_straggler_none() {
        let all: Vec<Host> = (0..40).map(|section| Host { section, position: section as u64 * 500 }).collect();
        let users = [100, 900, 1900, 9000, 15_000, 15_200, 16_900].map(|position| User { position, bonus: 2 });
        let hosts = Hosts { all: &all, reach: 2000 };
        let sections =
            |cost, needs_one| Vec::from_iter(hosts.choose(&users, cost, needs_one).iter().map(|it| it.section));
        assert_eq!(sections(4, false), [2, 32]);
        assert_eq!(sections(6, false), [0; 0]);
        assert_eq!(sections(6, true).len(), 1);
    }
}
