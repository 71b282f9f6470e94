//! Build tasks. Run them with `cargo xtask`.

mod dist;
mod image;
mod plugins;
mod toolchain;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Rebuild the components in plugins/dist with the pinned toolchain
    Plugins {
        /// Change nothing; fail if a component differs from its source
        #[arg(long)]
        check: bool,
    },
    /// Build the release archive, and print its path
    Dist {
        /// Pack the debug build, to check the packing quickly
        #[arg(long)]
        debug: bool,
    },
    /// Build the OCI image without a container engine, and print its folder
    Image {
        /// Pack the debug build, to check the packing quickly
        #[arg(long)]
        debug: bool,
    },
    /// Install the pinned toolchain if it is missing, and print its folder
    Toolchain,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Plugins { check } => plugins::rebuild(check)?,
        Task::Dist { debug } => println!("{}", dist::build(debug)?.display()),
        Task::Image { debug } => println!("{}", image::build(debug)?.display()),
        Task::Toolchain => println!("{}", toolchain::ensure()?.display()),
    }
    Ok(())
}
