//! The tutorial and the guides work as typed on the real Argo CD.

use aicr::Target;

use crate::harness::world::{Setup, World};
use crate::harness::{Loop, argocd};
use crate::support::manual::Reader;
use crate::support::server::Server;
use crate::support::text;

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
    // As a Git webhook would, so that no push waits minutes for the next poll.
    let (api, remote, mut seen) = (world.api.clone(), git.path().join("tutorial.git/refs/heads/main"), String::new());
    let _webhook = Loop::start(move || {
        let tip = std::fs::read_to_string(&remote).unwrap_or_default();
        if std::mem::replace(&mut seen, tip) != seen {
            for application in api.list(argocd::APPLICATIONS) {
                argocd::refresh(&api, text(&application["metadata"]["name"]));
            }
        }
    });
    reader.follow("docs/tutorial.md");
    assert!(world.api.exists("/apis/cert-manager.io/v1/clusterissuers/self-signed"));
    for guide in ["tenants", "secrets", "kubernetes-upgrade", "hotfix", "remove-component"] {
        reader.follow(&format!("docs/guides/{guide}.md"));
    }
    assert!(!world.api.exists("/apis/apps/v1/namespaces/cert-manager/deployments/cert-manager"));
    assert!(world.api.exists("/api/v1/namespaces/team-vision/resourcequotas/gpus"));
}
