//! LLVM's types, with the sizes and alignments that ilp32 gives them.

use tsugi_base::{Id, IdVec, Result, define_id};
use tsugi_bitcode::bail_damaged;

define_id!(pub TypeId);

/// Bit-fields in packed structs make integers much wider than any C type.
pub const MAX_INTEGER_BITS: u32 = 1024;
const MAX_NESTING: u32 = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Void,
    Integer(u32),
    /// An IEEE number of 32, 64 or 128 bits.
    Float(u32),
    Pointer,
    Array {
        count: u64,
        element: TypeId,
    },
    Struct {
        is_packed: bool,
        fields: Vec<TypeId>,
    },
    Function(Signature),
    Metadata,
    /// Named in the plural, for the message that any use of it gets.
    Unsupported(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub result: TypeId,
    pub parameters: Vec<TypeId>,
    pub is_variadic: bool,
}

#[derive(Clone, Debug)]
pub struct Layout {
    /// The distance between array elements.
    pub size: u32,
    pub alignment: u32,
    /// How many registers a value takes, when each scalar in it starts a new one.
    pub words: u32,
    field_offsets: Vec<u32>,
    nesting: u32,
}

#[derive(Default)]
pub struct Types {
    kinds: IdVec<TypeId, Type>,
    /// A type without a layout is an error only where it is used, so that the message can name the user.
    layouts: IdVec<TypeId, std::result::Result<Layout, &'static str>>,
}

impl Types {
    pub fn add(&mut self, kind: Type) -> TypeId {
        self.layouts.push(self.lay_out(&kind));
        self.kinds.push(kind)
    }

    pub fn find(&self, kind: &Type) -> Option<TypeId> {
        self.kinds.iter().position(|known| known == kind).map(TypeId::new)
    }

    pub fn find_or_add(&mut self, kind: Type) -> TypeId {
        self.find(&kind).unwrap_or_else(|| self.add(kind))
    }

    pub fn id(&self, number: u64) -> Result<TypeId> {
        if number >= self.kinds.len() as u64 {
            bail_damaged!("type {number} does not exist");
        }
        Ok(TypeId::new(number as usize))
    }

    pub fn kind(&self, id: TypeId) -> &Type {
        &self.kinds[id]
    }

    pub fn layout(&self, id: TypeId) -> Result<&Layout> {
        self.layouts[id].as_ref().map_err(crate::unsupported)
    }

    pub fn signature(&self, id: TypeId) -> Result<&Signature> {
        match &self.kinds[id] {
            Type::Function(signature) => Ok(signature),
            _ => bail_damaged!("{} is not a function type", self.name(id)),
        }
    }

    /// The width of an integer, a float or a pointer.
    pub fn scalar_bits(&self, id: TypeId) -> Option<u32> {
        match self.kinds[id] {
            Type::Integer(bits) | Type::Float(bits) => Some(bits),
            Type::Pointer => Some(32),
            _ => None,
        }
    }

    /// The type and byte offset of a struct's field or an array's element.
    pub fn member(&self, id: TypeId, index: u64) -> Result<(TypeId, u32)> {
        let layout = self.layout(id)?;
        match &self.kinds[id] {
            Type::Struct { fields, .. } if index < fields.len() as u64 => {
                Ok((fields[index as usize], layout.field_offsets[index as usize]))
            }
            &Type::Array { count, element } if index < count => {
                Ok((element, self.layout(element)?.size * index as u32))
            }
            _ => bail_damaged!("{} has no member {index}", self.name(id)),
        }
    }

    pub fn member_count(&self, id: TypeId) -> u64 {
        match &self.kinds[id] {
            Type::Struct { fields, .. } => fields.len() as u64,
            &Type::Array { count, .. } => count,
            _ => 0,
        }
    }

    /// The type as LLVM writes it, with aggregates inside aggregates left out.
    pub fn name(&self, id: TypeId) -> String {
        match &self.kinds[id] {
            Type::Array { count, element } => format!("[{count} x {}]", self.short_name(*element)),
            Type::Struct { fields, .. } if fields.len() <= 8 => {
                format!("{{{}}}", fields.iter().map(|&field| self.short_name(field)).collect::<Vec<_>>().join(", "))
            }
            _ => self.short_name(id),
        }
    }

    fn short_name(&self, id: TypeId) -> String {
        match &self.kinds[id] {
            Type::Void => "void".into(),
            Type::Integer(bits) => format!("i{bits}"),
            Type::Float(bits) => format!("f{bits}"),
            Type::Pointer => "ptr".into(),
            Type::Array { .. } => "[...]".into(),
            Type::Struct { .. } => "{...}".into(),
            Type::Function(_) => "function".into(),
            Type::Metadata => "metadata".into(),
            Type::Unsupported(what) => format!("<{what}>"),
        }
    }

    fn lay_out(&self, kind: &Type) -> std::result::Result<Layout, &'static str> {
        const TOO_LARGE: &str = "types of 2 GiB or more";
        let scalar = |bits: u32, max_alignment: u32| {
            let alignment = bits.div_ceil(8).next_power_of_two().min(max_alignment);
            (u64::from(bits.div_ceil(8)), alignment, u64::from(bits.div_ceil(32)), 0)
        };
        let mut field_offsets = Vec::new();
        let (size, alignment, words, nesting) = match *kind {
            Type::Void => (0, 1, 0, 0),
            Type::Integer(bits) => scalar(bits, 8),
            Type::Float(bits) => scalar(bits, 16),
            Type::Pointer => scalar(32, 4),
            Type::Array { count, element } => {
                let element = self.layouts[element].as_ref().map_err(|what| *what)?;
                let times = |each: u32| count.saturating_mul(each.into());
                (times(element.size), element.alignment, times(element.words), element.nesting + 1)
            }
            Type::Struct { is_packed, ref fields } => {
                let (mut size, mut alignment, mut words, mut nesting) = (0u64, 1, 0, 0);
                for &field in fields {
                    let field = self.layouts[field].as_ref().map_err(|what| *what)?;
                    let field_alignment = if is_packed { 1 } else { field.alignment };
                    size = size.next_multiple_of(field_alignment.into());
                    field_offsets.push(size as u32);
                    size += u64::from(field.size);
                    words += u64::from(field.words);
                    alignment = alignment.max(field_alignment);
                    nesting = nesting.max(field.nesting + 1);
                }
                (size, alignment, words, nesting)
            }
            Type::Function(_) | Type::Metadata => return Err("values of function or metadata type"),
            Type::Unsupported(what) => return Err(what),
        };
        if nesting > MAX_NESTING {
            return Err("types nested more than 200 deep");
        }
        let size = size.checked_next_multiple_of(alignment.into()).filter(|&size| size < 1 << 31).ok_or(TOO_LARGE)?;
        Ok(Layout { size: size as u32, alignment, words: words as u32, field_offsets, nesting })
    }
}
