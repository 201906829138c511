//! What is known of Cargo's subcommands.

/// A kind of subcommand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subcommand {
    /// `build` and `rustc`.
    Build,
    /// `check` and `clippy`.
    Check,
    /// `doc` and `rustdoc`.
    Doc,
    Run,
    Test,
    Bench,
    Fmt,
    Nextest,
    /// An alias or a plug-in, which may build any package. Even `t` can be given a new meaning.
    Other,
}

impl Subcommand {
    /// Whether it leaves programs or libraries to be used.
    pub fn makes_artifacts(self, has_no_run: bool) -> bool {
        self == Self::Build || has_no_run && matches!(self, Self::Test | Self::Bench)
    }

    pub fn of(name: &str) -> Self {
        match name {
            "build" | "rustc" => Self::Build,
            "check" | "clippy" => Self::Check,
            "doc" | "rustdoc" => Self::Doc,
            "run" => Self::Run,
            "test" => Self::Test,
            "bench" => Self::Bench,
            "fmt" => Self::Fmt,
            "nextest" => Self::Nextest,
            _ => Self::Other,
        }
    }

    /// Whether it may be a program of its own, which starts Cargo as it likes.
    pub fn is_plug_in(self) -> bool {
        matches!(self, Self::Nextest | Self::Other)
    }

    /// Whether it builds just what it is asked to, and takes Cargo's common options.
    pub fn compiles(self) -> bool {
        !self.is_plug_in() && self != Self::Fmt
    }

    /// Whether it leaves tests and dev-dependencies alone, unless an option asks for them.
    pub fn skips_tests(self) -> bool {
        matches!(self, Self::Build | Self::Check | Self::Doc | Self::Run)
    }

    /// Whether it may run what it builds.
    pub fn runs_programs(self) -> bool {
        self.is_plug_in() || matches!(self, Self::Run | Self::Test | Self::Bench)
    }
}
