//! Functions of the C library and of the compiler's runtime that are known by their names.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ordinary,
    /// Like `memcpy`. Followed call by call, because through its code every source would reach every destination.
    Copies,
    /// Like `memset`.
    Fills,
    /// Each call makes an object of its own.
    Allocates,
    Reallocates {
        argument: u8,
    },
    Frees,
    /// Cortex-M has no register for it, so the library keeps it in a variable.
    ReadsThreadPointer,
    /// Like `printf`, `sscanf` or `strcpy`: the bytes that it moves are text, and it calls no variadic argument.
    HandlesText,
    /// Its first argument comes out at a landing pad.
    Throws,
    ReturnsTwice,
    /// It loads the stack pointer, but only ever that of a frame further up.
    Unwinds,
    /// It jumps through the table that follows the call.
    Switches {
        width: u8,
        is_signed: bool,
    },
    /// It sets the first stack pointer, also when a reset handler calls it.
    StartsUp,
}

pub fn of(name: &[u8]) -> Role {
    let switches = |width, is_signed| Role::Switches { width, is_signed };
    // `--wrap` puts these in the place of the library's own, as pico-sdk does to reach those of its ROM.
    if let Some(role @ (Role::Copies | Role::Fills)) =
        name.strip_prefix(b"__wrap_").filter(|it| !it.starts_with(b"__wrap_")).map(of)
    {
        return role;
    }
    match name {
        b"memcpy" | b"memmove" | b"__aeabi_memcpy" | b"__aeabi_memcpy4" | b"__aeabi_memcpy8" | b"__aeabi_memmove"
        | b"__aeabi_memmove4" | b"__aeabi_memmove8" => Role::Copies,
        b"memset" | b"__aeabi_memset" | b"__aeabi_memset4" | b"__aeabi_memset8" | b"__aeabi_memclr"
        | b"__aeabi_memclr4" | b"__aeabi_memclr8" => Role::Fills,
        b"malloc" | b"calloc" | b"_malloc_r" | b"_calloc_r" | b"pvPortMalloc" | b"_Znwj" | b"_Znwm" | b"_Znaj"
        | b"_Znam" => Role::Allocates,
        b"realloc" => Role::Reallocates { argument: 0 },
        b"_realloc_r" => Role::Reallocates { argument: 1 },
        b"free" | b"_free_r" | b"vPortFree" | b"_ZdlPv" | b"_ZdlPvj" | b"_ZdlPvm" | b"_ZdaPv" | b"_ZdaPvj"
        | b"_ZdaPvm" => Role::Frees,
        b"__aeabi_read_tp" => Role::ReadsThreadPointer,
        b"setjmp" | b"_setjmp" | b"sigsetjmp" | b"__sigsetjmp" => Role::ReturnsTwice,
        b"longjmp" | b"_longjmp" | b"__restore_core_regs" => Role::Unwinds,
        b"__gnu_thumb1_case_uqi" => switches(1, false),
        b"__gnu_thumb1_case_sqi" => switches(1, true),
        b"__gnu_thumb1_case_uhi" => switches(2, false),
        b"__gnu_thumb1_case_shi" => switches(2, true),
        b"__gnu_thumb1_case_si" => switches(4, true),
        b"_start" | b"_mainCRTStartup" => Role::StartsUp,
        b"__cxa_throw" | b"_Unwind_RaiseException" => Role::Throws,
        _ if handles_text(name) => Role::HandlesText,
        _ => Role::Ordinary,
    }
}

/// Libraries have many forms of each, such as `_svfiprintf_r`, `__d_vfprintf` and `_printf_i`.
fn handles_text(name: &[u8]) -> bool {
    const PLAIN: &[&str] = &[
        "strcpy", "strncpy", "strcat", "strncat", "strlcpy", "strlcat", "stpcpy", "strdup", "strftime", "puts",
        "fputs", "dtoa", "cvt", "exponent",
    ];
    let name = str::from_utf8(name).unwrap_or_default().split('.').next().unwrap_or_default();
    let is_reserved = name.starts_with('_') && !name.starts_with("_Z") && !name.starts_with("_R");
    let is_formatter = |word: &str| {
        let prefix = word.strip_suffix("printf").or_else(|| word.strip_suffix("scanf"));
        prefix.is_some_and(|prefix| prefix.chars().all(|letter| "adfinsvw".contains(letter)))
    };
    let is_known = |word| is_formatter(word) || PLAIN.contains(&word);
    if is_reserved { name.split('_').any(is_known) } else { is_known(name) }
}

pub fn is_of_rust(name: &[u8]) -> bool {
    name.starts_with(b"_R") || name.starts_with(b"_ZN") && name.ends_with(b"E")
}

/// By LLVM, or by `--shrink`.
pub fn is_outlined(name: &[u8]) -> bool {
    let prefixes = ["OUTLINED_FUNCTION_", "__shared_piece_", "__shared_tail_", "__shared_springboard_"];
    prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}
