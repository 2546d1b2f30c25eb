//! Random links with reserved ranges, sections in several regions, and packing.

mod fitting;
mod linked;
mod starting;
