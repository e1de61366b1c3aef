//! What the release with inventory format N wrote for the project in `tests/format-N`, a file for each case.

use super::{Project, repository_root, tree};

impl Project {
    /// Writes the sources of that project, whose cluster is `lab`.
    pub fn write_released_sources(&self, format: u32) {
        for (path, text) in tree(&repository_root().join(format!("tests/format-{format}/recipes"))) {
            self.write(&format!("recipes/{path}"), &text);
        }
    }

    /// Puts one case in place of the output, as compiled for the project's own `repository`.
    pub fn write_released_output(&self, format: u32, case: &str) {
        let repository = self.yaml("aicr.yaml")["repository"].as_str().unwrap().to_owned();
        if self.exists("out") {
            self.remove("out");
        }
        let bundle =
            std::fs::read_to_string(repository_root().join(format!("tests/format-{format}/{case}.txt"))).unwrap();
        for file in bundle.split("=== ").skip(1) {
            let (path, text) = file.split_once('\n').unwrap();
            self.write(path, &text.replace("https://git.example.com/ops.git", &repository));
        }
    }
}
