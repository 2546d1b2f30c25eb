//! Makes the RISC-V or Thumb code of a whole program smaller. Nothing here knows a linker or an object format.
//!
//! [`Shrunk`] says what may differ between the old code and the new.

mod outcome;

pub use outcome::{
    Exit, Form, LeftAlone, Linkage, NewRelocation, NewSection, Origin, Owner, SharedPiece, Shrunk, Technique, Why,
};
