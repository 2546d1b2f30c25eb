//! The names of the control and status registers, from the privileged specification.

/// Runs of registers with consecutive numbers, from the first's.
const RUNS: &[(i32, &str)] = &[
    (0x001, "fflags frm fcsr"),
    (0x015, "seed"),
    (0x017, "jvt"),
    (0x100, "sstatus"),
    (0x104, "sie stvec scounteren"),
    (0x10a, "senvcfg"),
    (0x140, "sscratch sepc scause stval sip"),
    (0x14d, "stimecmp"),
    (0x15d, "stimecmph"),
    (0x180, "satp"),
    (0x300, "mstatus misa medeleg mideleg mie mtvec mcounteren"),
    (0x30a, "menvcfg"),
    (0x310, "mstatush"),
    (0x31a, "menvcfgh"),
    (0x320, "mcountinhibit"),
    (0x340, "mscratch mepc mcause mtval mip"),
    (0x34a, "mtinst mtval2"),
    (0x350, "miselect mireg"),
    (0x740, "mnscratch mnepc mncause"),
    (0x744, "mnstatus"),
    (0x747, "mseccfg"),
    (0x757, "mseccfgh"),
    (0x7a0, "tselect tdata1 tdata2 tdata3 tinfo tcontrol"),
    (0x7a8, "mcontext"),
    (0x7b0, "dcsr dpc dscratch0 dscratch1"),
    (0xb00, "mcycle"),
    (0xb02, "minstret"),
    (0xb80, "mcycleh"),
    (0xb82, "minstreth"),
    (0xc00, "cycle time instret"),
    (0xc80, "cycleh timeh instreth"),
    (0xf11, "mvendorid marchid mimpid mhartid mconfigptr"),
];

/// Registers whose name holds a number, where `#` stands.
struct Family {
    name: &'static str,
    /// What the number is added to.
    base: i32,
    numbers: std::ops::Range<i32>,
}

const FAMILIES: [Family; 7] = [
    Family { name: "pmpcfg#", base: 0x3a0, numbers: 0..16 },
    Family { name: "pmpaddr#", base: 0x3b0, numbers: 0..64 },
    Family { name: "mhpmevent#", base: 0x320, numbers: 3..32 },
    Family { name: "mhpmcounter#", base: 0xb00, numbers: 3..32 },
    Family { name: "mhpmcounter#h", base: 0xb80, numbers: 3..32 },
    Family { name: "hpmcounter#", base: 0xc00, numbers: 3..32 },
    Family { name: "hpmcounter#h", base: 0xc80, numbers: 3..32 },
];

pub fn number(name: &str) -> Option<i32> {
    let in_run = |&(first, names): &(i32, &str)| Some(first + names.split(' ').position(|known| known == name)? as i32);
    let in_family = |family: &Family| {
        let (start, end) = family.name.split_once('#')?;
        let number = name.strip_prefix(start)?.strip_suffix(end)?.parse().ok()?;
        family.numbers.contains(&number).then(|| family.base + number)
    };
    RUNS.iter().find_map(in_run).or_else(|| FAMILIES.iter().find_map(in_family))
}
