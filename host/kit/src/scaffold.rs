//! Writes a new plugin, and the SDK that it carries.

use std::fs;
use std::path::Path;

use crate::project::{MANIFEST, check_name};
use crate::{Error, Lang, Project};

/// The name and text of each of some embedded files.
type Files = &'static [(&'static str, &'static str)];

macro_rules! files {
    ($from:literal: $($name:literal $(as $to:literal)?),*) => {
        &[$((files!(@to $name $($to)?), include_str!(concat!($from, $name)))),*]
    };
    (@to $name:literal) => { $name };
    (@to $name:literal $to:literal) => { $to };
}

/// The name that the templates are written under.
const PLACEHOLDER: &str = "my-scorer";
const WIT: Files = files!("../../../wit/": "plugin.wit");
const EVERY: Files = files!("../templates/every/":
    "basic.yaml" as "cases/basic.yaml", "policy.yaml", "gitignore" as ".gitignore");

impl Lang {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
        }
    }

    /// The first is the scorer's source.
    fn template(self) -> Files {
        match self {
            Self::Rust => files!("../templates/rust/":
                "src/lib.rs", "Cargo.toml.in" as "Cargo.toml",
                "config.toml" as ".cargo/config.toml"),
            Self::Python => files!("../templates/python/": "scorer.py"),
            Self::Js => files!("../templates/js/": "scorer.js", "package.json", "jsconfig.json"),
        }
    }

    pub fn source(self) -> &'static str {
        let (name, _) = self.template()[0];
        name
    }

    pub(crate) fn sdk_folder(self) -> &'static str {
        if self == Self::Python { "billet_sdk" } else { "billet-sdk" }
    }

    fn sdk(self) -> Files {
        match self {
            Self::Rust => files!("../../../":
                "host/kit/templates/rust/sdk-Cargo.toml.in" as "Cargo.toml",
                "sdk/rust/src/lib.rs" as "src/lib.rs",
                "sdk/rust/src/batch.rs" as "src/batch.rs",
                "sdk/rust/src/configured.rs" as "src/configured.rs",
                "sdk/rust/src/guest.rs" as "src/guest.rs",
                "sdk/rust/src/setup.rs" as "src/setup.rs"),
            Self::Python => files!("../../../sdk/python/billet_sdk/":
                "__init__.py", "_columns.py", "_config.py", "_guest.py", "_inputs.py",
                "_scorer.py", "py.typed"),
            Self::Js => files!("../../../sdk/js/":
                "build.js", "config.js", "guest.js", "index.js", "inputs.js"),
        }
    }
}

fn write(path: &Path, text: &str) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).and_then(|()| fs::write(path, text)).map_err(Error::io(path))
}

impl Project {
    /// The plugin is named after `folder`, which must be new or empty.
    pub fn create(folder: &Path, lang: Lang) -> Result<Self, Error> {
        let whole = std::path::absolute(folder).map_err(Error::io(folder))?;
        let name = whole.file_name().unwrap_or_default().to_string_lossy().into_owned();
        check_name(&name)?;
        if folder.exists()
            && !fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none())
        {
            return Err(Error::Usage(format!(
                "{} exists, and is not an empty folder",
                folder.display()
            )));
        }
        for (file, text) in EVERY.iter().chain(lang.template()) {
            write(&folder.join(file), &text.replace(PLACEHOLDER, &name))?;
        }
        write(&folder.join(MANIFEST), &format!("name: {name}\nlang: {}\n", lang.name()))?;
        let project = Self { name, lang, folder: folder.to_owned() };
        project.ensure_sdk()?;
        Ok(project)
    }

    /// An SDK that is there is left alone, so deleting its folder is how to take up a newer one.
    pub(crate) fn ensure_sdk(&self) -> Result<(), Error> {
        let sdk = self.folder.join(self.lang.sdk_folder());
        if sdk.exists() {
            return Ok(());
        }
        // Here the contract lies beside the SDK.
        for (file, text) in self.lang.sdk().iter().chain(WIT) {
            write(&sdk.join(file), &text.replace("../../wit", "plugin.wit"))?;
        }
        Ok(())
    }
}
