//! Whole links with a damaged linker script, version script or list of names.

#![no_main]

tsugi_fuzz::link_target!(Script);
