//! Atomics. With the A extension they follow the psABI's mapping, and otherwise each is a call such as
//! `__atomic_fetch_add_4`.
//!
//! A loop around `lr.w` and `sc.w` goes as a statement of assembly, since a spill inside it could make it fail for ever.

use smallvec::smallvec;
use tsugi_base::Result;

use super::{Legaliser, Words};
use crate::control::{Operand, Test};
use crate::ir::Signedness::{self, Unsigned};
use crate::ir::{Access, Ordering, TypeId, Update, ValueId};
use crate::isa::Standard;
use crate::unsupported;
use crate::words::{Known, Op, Statement, Word, ZERO};

const ACQUIRE: Ordering = 2;
const RELEASE: Ordering = 3;
const SEQUENTIAL: Ordering = 5;

const READS: i32 = 2;
const WRITES: i32 = 1;
const MEMORY: i32 = READS | WRITES;
/// Memory and devices.
const EVERYTHING: i32 = 15;

/// A byte, a halfword or a word, within the aligned word that holds it.
struct Lane {
    address: Word,
    shift: Word,
    mask: Word,
}

fn acquires(ordering: Ordering) -> bool {
    ordering != 0 && ordering != RELEASE
}

/// What follows `lr.w` and `sc.w`.
fn loop_suffixes(ordering: Ordering) -> [&'static str; 2] {
    let load = match ordering {
        SEQUENTIAL => ".aqrl",
        _ if acquires(ordering) => ".aq",
        _ => "",
    };
    [load, if ordering >= RELEASE { ".rl" } else { "" }]
}

impl Legaliser<'_> {
    pub(super) fn fence(&mut self, is_between_threads: bool) -> Words {
        // Memory operations are never reordered here, which is all that a signal fence asks.
        if is_between_threads {
            self.order(EVERYTHING, EVERYTHING);
        }
        Words::new()
    }

    fn order(&mut self, before: i32, after: i32) {
        self.build.push(Statement::Plain(Standard::Fence, before << 4 | after));
    }

    /// The width of an access that instructions can make atomic.
    fn native_bits(&self, access: Access, ty: TypeId) -> Option<u32> {
        let is_native = |bits: &u32| matches!(bits, 8 | 16 | 32) && access.alignment >= bits / 8;
        self.types.scalar_bits(ty).filter(|_| self.core.has_atomics()).filter(is_native)
    }

    pub(super) fn atomic_load(&mut self, access: Access, ty: TypeId, extension: Signedness) -> Result<Words> {
        let ordering = access.atomic.unwrap_or_default();
        if self.native_bits(access, ty).is_none() {
            let address = self.pointer(access.address)?;
            return self.atomic_call("load", ty, &[&[address], &[Word::Constant(ordering)]], self.word_count(ty)?);
        }
        if ordering == SEQUENTIAL {
            self.order(MEMORY, MEMORY);
        }
        let words = self.load(Access { atomic: None, is_volatile: true, ..access }, ty, extension)?;
        if acquires(ordering) {
            self.order(READS, MEMORY);
        }
        Ok(words)
    }

    pub(super) fn atomic_store(&mut self, access: Access, value: ValueId) -> Result<()> {
        let (ordering, ty) = (access.atomic.unwrap_or_default(), self.source.value(value).ty);
        if self.native_bits(access, ty).is_none() {
            let (address, words) = (self.pointer(access.address)?, self.atomic_operand(value)?);
            return self.atomic_call("store", ty, &[&[address], &words, &[Word::Constant(ordering)]], 0).map(drop);
        }
        if ordering >= RELEASE {
            self.order(MEMORY, WRITES);
        }
        self.store(Access { atomic: None, ..access }, value)?;
        if ordering == SEQUENTIAL {
            self.order(MEMORY, MEMORY);
        }
        Ok(())
    }

    pub(super) fn atomic_modify(&mut self, access: Access, update: Update, value: ValueId) -> Result<Words> {
        let (ordering, ty) = (access.atomic.unwrap_or_default(), self.source.value(value).ty);
        let (address, words) = (self.pointer(access.address)?, self.atomic_operand(value)?);
        let name = format!("{update:?}").to_lowercase();
        let is_extreme = matches!(update, Update::Max | Update::Min | Update::Maxu | Update::Minu);
        match self.native_bits(access, ty) {
            Some(32) if update != Update::Nand => {
                let (name, operand) = match update {
                    Update::Sub => ("add", self.build.op(Op::Sub, ZERO, words[0])),
                    _ => (&name[..], words[0]),
                };
                let suffix =
                    ["", ".aq", ".rl", ".aqrl"][usize::from(acquires(ordering)) + 2 * usize::from(ordering >= RELEASE)];
                let [old] = self.sequence(format!("amo{name}.w{suffix} $0, $2, ($1)"), &[address, operand]);
                Ok(smallvec![old])
            }
            Some(bits) => Ok(smallvec![self.modify_in_loop(update, address, words[0], bits, ordering)]),
            None if is_extreme => Err(unsupported("atomic minima and maxima without the A extension")),
            None => {
                let name = if update == Update::Swap { "exchange".into() } else { format!("fetch_{name}") };
                self.atomic_call(&name, ty, &[&[address], &words, &[Word::Constant(ordering)]], words.len())
            }
        }
    }

    fn modify_in_loop(&mut self, update: Update, address: Word, value: Word, bits: u32, ordering: Ordering) -> Word {
        let Lane { address, shift, mask } = self.lane(address, bits);
        let value = self.build.op(Op::Shl, value, shift);
        // Flipping the sign bits of two numbers turns their signed order into an unsigned one.
        let is_signed = matches!(update, Update::Max | Update::Min);
        let sign = self.build.op(Op::Shl, Word::Constant(i32::from(is_signed) << (bits - 1)), shift);
        let mut inputs = vec![address, value, mask];
        let mut keep_old_if = |test: &str| {
            inputs.extend([sign, self.build.op(Op::Xor, value, sign)]);
            format!("and $1, $0, $4; xor $1, $1, $5; {test} $1, $6, 2f; mv $1, $3; j 3f; 2: mv $1, $0; 3:")
        };
        let compute = match update {
            Update::Swap => "mv $1, $3".into(),
            Update::Nand => "and $1, $0, $3; not $1, $1".into(),
            Update::Max | Update::Maxu => keep_old_if("bgeu"),
            Update::Min | Update::Minu => keep_old_if("bleu"),
            _ => format!("{update:?} $1, $0, $3").to_lowercase(),
        };
        let [load, store] = loop_suffixes(ordering);
        let template = format!(
            "1: lr.w{load} $0, ($2); {compute}; xor $1, $1, $0; and $1, $1, $4; xor $1, $1, $0; \
             sc.w{store} $1, $1, ($2); bnez $1, 1b"
        );
        let [old, _] = self.sequence(template, &inputs);
        self.build.op(Op::Shr, old, shift)
    }

    pub(super) fn compare_exchange(
        &mut self,
        access: Access,
        expected: ValueId,
        new: ValueId,
        failure: Ordering,
    ) -> Result<Words> {
        let (success, ty) = (access.atomic.unwrap_or_default(), self.source.value(new).ty);
        let (address, expected, new) =
            (self.pointer(access.address)?, self.typed(expected, ty)?, self.atomic_operand(new)?);
        let Some(bits) = self.native_bits(access, ty) else {
            let seen = self.temporary(expected.len());
            self.store_words(seen, &expected);
            let [success, failure] = [success, failure].map(Word::Constant);
            let has_succeeded =
                self.atomic_call("compare_exchange", ty, &[&[address], &[seen], &new, &[success], &[failure]], 1)?;
            let mut result = self.load_words(seen, expected.len());
            result.extend(has_succeeded);
            return Ok(result);
        };
        let load = loop_suffixes(if failure >= ACQUIRE && success != SEQUENTIAL { failure } else { success })[0];
        let store = loop_suffixes(success)[1];
        let Lane { address, shift, mask } = self.lane(address, bits);
        let expected = self.build.extend_word(expected[0], bits, Unsigned);
        let [expected, new] = [expected, new[0]].map(|word| self.build.op(Op::Shl, word, shift));
        let [old, _] = if bits == 32 {
            let template = format!("1: lr.w{load} $0, ($2); bne $0, $3, 2f; sc.w{store} $1, $4, ($2); bnez $1, 1b; 2:");
            self.sequence(template, &[address, expected, new])
        } else {
            let template = format!(
                "1: lr.w{load} $0, ($2); and $1, $0, $5; bne $1, $3, 2f; xor $1, $1, $0; or $1, $1, $4; \
                 sc.w{store} $1, $1, ($2); bnez $1, 1b; 2:"
            );
            self.sequence(template, &[address, expected, new, mask])
        };
        let seen = self.build.op(Op::And, old, mask);
        Ok(smallvec![self.build.op(Op::Shr, seen, shift), self.build.test(Test::Eq, seen, expected)])
    }

    fn lane(&mut self, address: Word, bits: u32) -> Lane {
        let ones = Word::Constant((!0u32 >> (32 - bits)) as i32);
        if bits == 32 {
            return Lane { address, shift: ZERO, mask: ones };
        }
        let shift = self.build.op_constant(Op::Shl, address, 3);
        Lane { address: self.build.op_constant(Op::And, address, -4), shift, mask: self.build.op(Op::Shl, ones, shift) }
    }

    /// A statement of assembly whose operands are `N` outputs and then the inputs.
    fn sequence<const N: usize>(&mut self, template: String, inputs: &[Word]) -> [Word; N] {
        let outputs = [(); N].map(|()| Word::Node(self.build.opaque(Known::NOTHING)));
        let operands = outputs.iter().map(|&word| Operand::Output(word, None));
        let operands = operands.chain(inputs.iter().map(|&word| Operand::Input(word, None))).collect();
        // Labels of its own, which the numbered ones of the user's statements cannot meet.
        let labels = ["1", "2", "3"].into_iter().fold(template, |text, number| {
            let name = format!(".Latomic${{:uid}}_{number}");
            let text = text.replace(&format!("{number}:"), &format!("{name}:"));
            text.replace(&format!(" {number}b"), &format!(" {name}"))
                .replace(&format!(" {number}f"), &format!(" {name}"))
        });
        self.push_assembly(labels, operands, 0);
        outputs
    }

    fn atomic_operand(&mut self, value: ValueId) -> Result<Words> {
        let words = self.words(value)?;
        Ok(match self.types.scalar_bits(self.source.value(value).ty) {
            Some(bits) => self.extend(&words, bits, Unsigned),
            None => smallvec![],
        })
    }

    fn atomic_call(&mut self, name: &str, ty: TypeId, arguments: &[&[Word]], result_words: usize) -> Result<Words> {
        match self.types.scalar_bits(ty) {
            Some(bits @ (8 | 16 | 32 | 64)) => {
                Ok(self.library(&format!("__atomic_{name}_{}", bits / 8), arguments, result_words))
            }
            _ => Err(unsupported(format!("atomic operations on {}", self.types.name(ty)))),
        }
    }
}
