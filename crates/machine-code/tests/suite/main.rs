//! Checks against real tools and libraries. `TSUGI_CODE_FILES` names other files to check, separated by white space.

mod decoding;
mod editing;
mod meaning;
mod objects;
mod real_objects;
mod running;
mod shake;
mod tools;
