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
    use std::path::PathBuf;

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
        println!("cargo::rerun-if-changed=src/ffi");
        let mut text = Vec::new();
        // Parsing starts at the module, not the crate, so nothing else can reach the header.
        cbindgen::Builder::new()
            .with_config(config)
            .with_src("src/ffi/mod.rs")
            .generate()
            .unwrap_or_else(|error| panic!("cbindgen cannot read src/ffi: {error}"))
            .write(&mut text);
        std::fs::write(&header, lay_out(&String::from_utf8_lossy(&text))).expect("OUT_DIR");
        println!(
            "cargo::rustc-env=WANE_GENERATED_HEADER={}",
            header.display()
        );
    }

    /// cbindgen knows no sections and gives every constant five lines. Here a comment that begins
    /// with `# Title` opens a section, one that ends with a `#define` declares that macro, and a
    /// comment of one line stays one line.
    fn lay_out(generated: &str) -> String {
        let (mut lines, mut out) = (generated.lines(), String::new());
        while let Some(line) = lines.next() {
            if line != "/**" {
                out += &match line.split_once(" -") {
                    Some((name, n)) if line.starts_with("#define") && n.parse::<u8>().is_ok() => {
                        format!("{name} (-{n})\n")
                    }
                    _ => format!("{line}\n"),
                };
                continue;
            }
            let comment = lines.by_ref().take_while(|&line| line != " */");
            let mut comment: Vec<_> = comment.map(|line| line.get(3..).unwrap_or("")).collect();
            if let Some(title) = comment[0].strip_prefix("# ") {
                out += &format!("/* {:=<94} */\n\n", format!("==== {title} "));
                comment.remove(0);
            }
            let code = comment.iter().position(|line| line.starts_with("#define"));
            let (words, code) = comment.split_at(code.unwrap_or(comment.len()));
            out += &format!("/** {} */\n", words.join("\n * ").replace(" * \n", " *\n"));
            out.extend(code.iter().flat_map(|line| [line, "\n"]));
        }
        // Constants of one section stand together.
        out.split("\n\n").fold(String::new(), |text, item| {
            let is_constant = |item: &str| {
                item.lines().last().is_some_and(|line| {
                    line.starts_with("#define WANE_") && line != "#define WANE_H"
                })
            };
            let gap = match () {
                () if text.is_empty() => "",
                () if is_constant(&text) && is_constant(item) && !item.starts_with("/* ") => "\n",
                () => "\n\n",
            };
            text + gap + item
        })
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
