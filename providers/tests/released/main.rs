//! Code written for the first release of the two library crates still compiles and works.
//!
//! If a change breaks this program, keep the old item as a deprecated alias. Never edit the test.

#![allow(deprecated, reason = "the released names are the subject of this test")]

/// Fails to compile unless the type implements all of the traits.
macro_rules! implements {
    ($type:ty: $($bound:path),+) => {
        const _: fn() = || {
            fn check<T: $($bound +)+>() {}
            check::<$type>();
        };
    };
}

#[allow(dead_code, dropping_copy_types, clippy::all, reason = "this only has to compile")]
mod manifests;
mod outside;
#[allow(dead_code, dropping_copy_types, clippy::all, reason = "this only has to compile")]
mod providers;
