//! The tutorial and the guides work as typed on the real Argo CD.

use aicr::Target;

use crate::harness::world::{Setup, World};
use crate::support::manual::Reader;
use crate::support::server::Server;

#[test]
#[ignore = "needs Argo CD and the test data"]
fn real_argocd_runs_the_tutorial_and_then_each_guide() {
    let world = World::start(Setup::of(Target::ArgoCd));
    assert!(world.is_real(), "this test needs the real Argo CD");
    let git = tempfile::tempdir().unwrap();
    let server = Server::of_sources(git.path().into(), git.path().into());
    let url = format!("http://{}/git/tutorial.git", server.address);
    let mut reader = Reader::new(&git.path().join("tutorial.git"), Some(url));
    reader.project.environment.insert("KUBECONFIG", world.cluster.kubeconfig.display().to_string());
    reader.follow("docs/tutorial.md");
    assert!(world.api.exists("/apis/cert-manager.io/v1/clusterissuers/self-signed"));
    for guide in ["hotfix", "tenants", "secrets", "kubernetes-upgrade"] {
        reader.follow(&format!("docs/guides/{guide}.md"));
    }
}
