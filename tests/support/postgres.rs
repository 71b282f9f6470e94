//! A PostgreSQL of the test's own, on loopback. Its programs are in `BILLET_POSTGRES`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// It refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    folder: tempfile::TempDir,
    pub port: u16,
    user: Option<u32>,
}

impl Postgres {
    pub fn start() -> Self {
        Self::with("", &[])
    }

    /// `files` go into its data folder. Billet's role is not a superuser.
    pub fn with(settings: &str, files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let user = (fs::metadata(&folder).unwrap().uid() == 0).then_some(NOBODY);
        chown(&folder, user, user).unwrap();
        let it = Self { folder, port: crate::ports::free_port(), user };
        it.run("initdb", "-D data -U postgres -A trust -E UTF8 --no-locale --no-sync");
        let own = format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = ''\nshared_buffers = 16MB\n{settings}",
            it.port
        );
        for (name, content) in files.iter().chain(&[("postgresql.conf", own.as_str())]) {
            let path = it.folder.path().join("data").join(name);
            fs::write(&path, content).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
            chown(&path, user, user).unwrap();
        }
        it.boot();
        it.psql("postgres", "CREATE ROLE billet LOGIN PASSWORD 'p@ss?word'");
        it.psql("postgres", "CREATE DATABASE billet OWNER billet");
        it
    }

    pub fn url(&self) -> String {
        format!("postgres://billet@127.0.0.1:{}/billet", self.port)
    }

    fn command(&self, program: &str) -> Command {
        let programs = std::env::var("BILLET_POSTGRES")
            .expect("BILLET_POSTGRES names the folder that has initdb");
        let mut command = Command::new(Path::new(&programs).join(program));
        command.current_dir(&self.folder).env_clear();
        self.user.into_iter().for_each(|user| _ = command.uid(user).gid(user));
        command
    }

    #[track_caller]
    fn output(&self, command: &mut Command) -> String {
        let output = command.output().unwrap();
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        assert!(
            output.status.success(),
            "{command:?}: {}{log}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn run(&self, program: &str, words: &str) -> String {
        self.output(self.command(program).args(words.split(' ')))
    }

    pub fn boot(&self) {
        self.run("pg_ctl", "start -D data -l log -w");
    }

    /// With no checkpoint, so that it has to recover when it starts.
    pub fn crash(&self) {
        self.run("pg_ctl", "stop -D data -m immediate -w");
    }

    fn psql(&self, user: &str, sql: &str) -> String {
        let script: PathBuf = self.folder.path().join(format!("{}.sql", fastrand::u64(..)));
        fs::write(&script, sql).unwrap();
        let url = format!("postgres://{user}@127.0.0.1:{}/{user}", self.port);
        self.output(
            self.command("psql")
                .args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", &url, "-f"])
                .arg(script),
        )
    }

    /// Whether psql gets in by `url`, from a folder.
    #[allow(dead_code, reason = "the store's own tests share this file")]
    pub fn admits_psql(&self, url: &str, folder: &Path) -> bool {
        let psql = self.command("psql").get_program().to_owned();
        let mut command = Command::new(psql);
        command.env_clear().current_dir(folder).args(["-Xw", "-c", "SELECT 1", "-d", url]);
        command.output().unwrap().status.success()
    }

    /// As Billet's role.
    pub fn sql(&self, sql: &str) -> String {
        self.psql("billet", sql)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self.command("pg_ctl").args(["stop", "-D", "data", "-m", "immediate"]).output();
    }
}
