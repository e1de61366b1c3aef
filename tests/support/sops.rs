//! A key of a project's own, and the real `sops`.

use super::{Project, Run};

impl Project {
    /// Makes a key on first use.
    pub fn age_key(&self) -> String {
        if !self.exists("../age.txt") {
            self.run("age-keygen", "-o ../age.txt");
        }
        self.read("../age.txt")
    }

    /// Writes a manifest with only its data encrypted.
    pub fn write_encrypted(&self, path: &str, text: &str) {
        self.encrypt(path, text, "--encrypted-regex '^(data|stringData)$'");
    }

    pub fn write_all_encrypted(&self, path: &str, text: &str) {
        self.encrypt(path, text, "");
    }

    fn encrypt(&self, path: &str, text: &str, flags: &str) {
        self.age_key();
        self.write(path, text);
        let recipient = self.run("age-keygen", "-y ../age.txt");
        self.run("sops", &format!("encrypt --in-place --age {recipient} {flags} {path}"));
    }

    pub fn decrypt(&self, path: &str) -> Run {
        Run::of(self.command("sops").args(["decrypt", path]).env("SOPS_AGE_KEY", self.age_key()))
    }
}
