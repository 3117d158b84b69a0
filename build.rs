//! With the `capi` feature: generates the C header into `OUT_DIR`, and names the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "capi")]
    {
        capi::generate_header();
        capi::name_shared_library();
    }
}

#[cfg(feature = "capi")]
mod capi {
    use std::env;
    use std::path::{Path, PathBuf};

    /// The ABI only grows, so this stays the same whatever the crate's version.
    const SONAME: &str = "libwane.so.0";

    fn var(name: &str) -> String {
        env::var(name).unwrap_or_else(|error| panic!("cargo should set {name}: {error}"))
    }

    fn out_dir() -> PathBuf {
        env::var_os("OUT_DIR").expect("cargo sets OUT_DIR").into()
    }

    /// `make header` and the drift test find the result through `WANE_GENERATED_HEADER`.
    pub fn generate_header() {
        println!("cargo::rerun-if-changed=cbindgen.toml");
        let mut config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml");
        config.after_includes = Some(version_macros());

        let header = out_dir().join("wane.h");
        let mut builder = cbindgen::Builder::new().with_config(config);
        if Path::new("src/ffi/mod.rs").exists() {
            println!("cargo::rerun-if-changed=src/ffi");
            // Parsing starts at the module, not the crate, so nothing else can reach the header.
            builder = builder.with_src("src/ffi/mod.rs");
        } else {
            println!("cargo::rerun-if-changed=src");
        }
        builder
            .generate()
            .unwrap_or_else(|error| panic!("cbindgen cannot read src/ffi: {error}"))
            .write_to_file(&header);
        println!(
            "cargo::rustc-env=WANE_GENERATED_HEADER={}",
            header.display()
        );
    }

    fn version_macros() -> String {
        format!(
            "
/* The version of this header. */
#define WANE_VERSION_MAJOR {}
#define WANE_VERSION_MINOR {}
#define WANE_VERSION_PATCH {}
#define WANE_VERSION_STRING \"{}\"
#define WANE_VERSION_NUMBER \\
  (WANE_VERSION_MAJOR * 1000000 + WANE_VERSION_MINOR * 1000 + WANE_VERSION_PATCH)",
            var("CARGO_PKG_VERSION_MAJOR"),
            var("CARGO_PKG_VERSION_MINOR"),
            var("CARGO_PKG_VERSION_PATCH"),
            var("CARGO_PKG_VERSION"),
        )
    }

    pub fn name_shared_library() {
        if var("CARGO_CFG_TARGET_OS") != "linux" {
            return;
        }
        // Not `rustc-link-arg-cdylib`: cargo passes that on to the shared libraries of dependent
        // crates, which would then all be called libwane.
        println!("cargo::rustc-link-arg=-Wl,-soname,{SONAME}");
        // Thread-local destructors outlive `dlclose`, so the code must stay mapped.
        println!("cargo::rustc-link-arg=-Wl,-z,nodelete");

        // The loader looks for the SONAME, and cargo makes no file of that name. With this link a
        // program runs straight against `target/release`. It is a convenience (and exists already
        // on a second run), so failing to make it does not fail the build.
        #[cfg(unix)]
        if option_env!("CARGO_PRIMARY_PACKAGE").is_some()
            && let Some(build) = out_dir().ancestors().find(|dir| dir.ends_with("build"))
        {
            let _ = std::os::unix::fs::symlink("libwane.so", build.with_file_name(SONAME));
        }
    }
}
