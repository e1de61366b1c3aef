//! The tutorial and the guides work as typed, up to the commands that need a cluster.

use crate::support::manual::{GUIDES, Reader};

#[test]
#[ignore = "needs helm and the test data"]
fn real_tutorial_and_each_guide_work_as_typed() {
    let remote = tempfile::tempdir().unwrap();
    let reader = Reader::new(remote.path(), None);
    let project = &reader.project;
    reader.follow("docs/tutorial.md");
    reader.follow("docs/guides/inspect.md");
    let after_the_tutorial = project.git("rev-parse HEAD");
    for guide in GUIDES {
        reader.follow(&format!("docs/guides/{guide}.md"));
        assert_ne!(project.git("rev-parse origin/main"), after_the_tutorial, "{guide} pushes a change");
        project.git(&format!("reset --quiet --hard {after_the_tutorial}"));
        project.git("push --quiet --force");
    }
}
