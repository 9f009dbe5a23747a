//! Has the linker put the code that usually runs in one place, in a release build.
//!
//! The kernel maps a program 64 KiB or more at a time. An agent runs a fifth of datum's code, but
//! if that fifth were scattered, nearly all the code would count towards the agent's memory.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    // Whoever replaces the flags of .cargo/config.toml may use a linker that can't read the script.
    let has_our_flags = variable("CARGO_ENCODED_RUSTFLAGS") == "-C\x1fsymbol-mangling-version=v0";
    if variable("PROFILE") == "release" && has_our_flags {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", variable("CARGO_MANIFEST_DIR"));
    }
}
