//! The CI templates. Their steps run against a local remote whose main is protected, with stand-ins for the services.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::git::{clone_of, script, with_origin};
use crate::support::server::{Reply, Server, file, header};
use crate::support::{CONFIG_MAP, Project, Run, deployment, items, text};

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Review,
    Publish,
}

struct Hosted {
    service: &'static str,
    /// A developer's clone. The project is in its folder `gpu`.
    clone: Project,
    origin: String,
    api: Server,
    /// What the jobs have asked of the service.
    calls: Arc<Mutex<Vec<String>>>,
}

impl Hosted {
    fn start(service: &'static str, target: &str, branch: &str) -> Self {
        let library = Project::empty();
        library.write("settings.yaml", CONFIG_MAP);
        library.commit_all();
        let clone = Project::empty();
        clone.git("init --quiet");
        clone.write("gpu/aicr.yaml", "repository: https://git.example.com/ops.git\n");
        clone.aicr(&format!("-C gpu init --ci {service}")).ok();
        // After the workflow is written, which must not matter.
        clone.append("gpu/aicr.yaml", &format!("branch: {branch}\n"));
        let components = "{w: {files: [../app.yaml]}, lib: {files: [../library/settings.yaml]}}";
        clone.write(
            "gpu/recipes/c.yaml",
            &format!("{{kind: Cluster, name: c, kubernetes: '1.34', components: {components}}}"),
        );
        clone.write("gpu/app.yaml", &deployment("app", ""));
        clone.git(&format!("clone --quiet --bare {} ../library.git", library.root.display()));
        clone.git(&format!(
            "-c protocol.file.allow=always submodule --quiet add {}/library.git gpu/library",
            clone.home.path().display()
        ));
        clone.commit_all();
        let place = if branch == "main" { String::new() } else { format!("--branch {branch}") };
        clone.aicr(&format!("-C gpu compile --target {target} --commit {place}")).ok();
        let origin = with_origin(&clone);
        clone.git("-C ../origin.git config receive.advertisePushOptions true");
        let hook = r#"while read -r _ _ ref; do
  [ "$ref" != refs/heads/main ] || [ -n "$IS_MERGE" ] || { echo "main is protected"; exit 1; }
done
echo "$GIT_PUSH_OPTION_0" >> ../options"#;
        script(&clone, "../origin.git/hooks/pre-receive", hook);

        let calls = Arc::new(Mutex::new(Vec::new()));
        let seen = calls.clone();
        let api = Server::start(move |request, body| {
            let mut seen = seen.lock().unwrap();
            let has_commented =
                seen.iter().any(|each: &String| each.contains("aicr+diff") || each.contains("aicr%20diff"));
            seen.push(format!(
                "{} {} {} {}",
                request.method(),
                request.url(),
                header(request, "PRIVATE-TOKEN"),
                String::from_utf8_lossy(&body)
            ));
            // Someone else has quoted the comment, so often that ours is on GitLab's second page.
            let note = |id: u32, author: u32| json!({"id": id, "author": {"id": author}, "body": "<!-- aicr diff -->"});
            let notes = if request.url() == "/user" {
                json!({"id": 5})
            } else if request.url().ends_with("&page=1") {
                json!(vec![note(1, 6); 100])
            } else if has_commented {
                json!([note(7, 5)])
            } else {
                json!([])
            };
            Reply::new(200, "application/json", notes.to_string())
        });
        Self { service, clone, origin, api, calls }
    }

    fn on_origin(&self, arguments: &str) -> String {
        self.clone.git(&format!("-C ../origin.git {arguments}"))
    }

    fn merge(&self) {
        Run::of(self.clone.command("git").env("IS_MERGE", "1").args(["push", "origin", "HEAD:main"])).ok();
    }

    /// A fresh clone, with `aicr` installed and a `gh` that reports to the stand-in.
    fn runner(&self, has_submodules: bool) -> Project {
        let mut runner = clone_of(&self.origin, "");
        if has_submodules {
            runner.git("-c protocol.file.allow=always submodule --quiet update --init");
        }
        let gh = format!(
            r#"for word; do case $word in body=@*) file=${{word#body=@}} ;; esac; done
answer=$(curl -sS --data-urlencode "call=$*" ${{file:+--data-urlencode "body@$file"}} http://{}/gh)
case "$* $answer" in *--paginate*'"id":7'*) echo 7 ;; esac"#,
            self.api.address
        );
        script(&runner, "../bin/gh", &gh);
        let binary = runner.aicr_command("").get_program().to_owned();
        std::os::unix::fs::symlink(binary, runner.home.path().join("bin/aicr")).unwrap();
        let path = format!("{}/bin:{}", runner.home.path().display(), runner.environment["PATH"]);
        runner.environment.insert("PATH", path);
        runner
    }

    fn run(&self, job: Job) -> Run {
        if job == Job::Review {
            self.clone.git("push --quiet --force origin HEAD:refs/heads/change");
        }
        if self.service == "github" { self.on_github(job) } else { self.on_gitlab(job) }
    }

    fn on_github(&self, job: Job) -> Run {
        let workflow = self.clone.yaml(".github/workflows/aicr.yaml");
        let definition = &workflow["jobs"][if job == Job::Review { "review" } else { "publish" }];
        let steps = items(&definition["steps"]);
        assert_eq!(steps[0]["with"]["fetch-depth"], 0, "this runner has only whole clones");
        let mut runner = self.runner(steps[0]["with"]["submodules"] == "recursive");
        if job == Job::Review {
            assert!(definition["permissions"]["contents"] == "read" && !definition.to_string().contains("secrets."));
            assert!(definition["environment"].is_null() && steps[0]["with"]["persist-credentials"] == false);
            runner.git("switch --quiet --detach");
            runner.git("merge --quiet --no-ff --no-edit origin/change");
        }
        let home = runner.home.path().display().to_string();
        runner.environment.extend([
            ("RUNNER_TEMP", home.clone()),
            ("GITHUB_ENV", format!("{home}/env")),
            ("GITHUB_STEP_SUMMARY", format!("{home}/summary")),
            ("GITHUB_REPOSITORY", "acme/ops".into()),
            ("GITHUB_REF_NAME", "main".into()),
            ("GITHUB_SHA", runner.git("rev-parse HEAD")),
        ]);
        runner.write("../env", "");
        let mut result = Run { status: 0, stdout: String::new(), stderr: String::new() };
        for step in steps.iter().filter(|step| step["run"].is_string()) {
            if result.status == 0 || text(&step["if"]).contains("!cancelled()") {
                let mut shell = runner.command("bash");
                shell.current_dir(runner.root.join(text(&workflow["defaults"]["run"]["working-directory"])));
                shell.envs(runner.read("../env").lines().filter_map(|line| line.split_once('='))).env("NUMBER", "3");
                let run = Run::of(shell.args(["-e", "-o", "pipefail", "-c", text(&step["run"])]));
                result = Run { status: result.status.max(run.status), stdout: result.text() + &run.text(), ..result };
            }
        }
        result
    }

    fn on_gitlab(&self, job: Job) -> Run {
        let pipeline = self.clone.yaml(".gitlab-ci.yml");
        let (shared, definition) =
            (&pipeline[".aicr"], &pipeline[if job == Job::Review { "aicr-review" } else { "aicr-publish" }]);
        assert_eq!(shared["variables"]["GIT_DEPTH"], "0", "this runner has only whole clones");
        let runner = self.runner(shared["variables"]["GIT_SUBMODULE_STRATEGY"] == "recursive");
        runner.git(&format!("switch --quiet --detach origin/{}", if job == Job::Review { "change" } else { "main" }));
        // The job's own token can only fetch.
        runner.git(&format!("config url./nowhere.pushInsteadOf {}", self.origin));
        runner.git(&format!("config url.{}.insteadOf gitlab://oauth2:pushes@host/acme/ops.git", self.origin));
        let mut shell = runner.command("bash");
        for (name, value) in shared["variables"].as_object().unwrap() {
            shell.env(name, text(value).replace("$CI_PROJECT_DIR", &runner.root.to_string_lossy()));
        }
        shell.env("CI_API_V4_URL", format!("http://{}", self.api.address));
        shell.env("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main");
        shell.envs([("CI_PROJECT_ID", "1"), ("CI_MERGE_REQUEST_IID", "3"), ("AICR_COMMENT_TOKEN", "comments")]);
        shell.envs([
            ("CI_SERVER_PROTOCOL", "gitlab"),
            ("CI_SERVER_FQDN", "host"),
            ("CI_SERVER_HOST", "host"),
            ("CI_PROJECT_PATH", "acme/ops"),
        ]);
        if definition["environment"] == "aicr" {
            assert!(job == Job::Publish);
            shell.env("AICR_PUSH_TOKEN", "pushes");
        }
        let lines =
            Vec::from_iter(items(&shared["before_script"]).iter().chain(items(&definition["script"])).map(text));
        Run::of(shell.args(["-e", "-o", "pipefail", "-c", &lines.join("\n")]))
    }

    fn last_call(&self) -> String {
        self.calls.lock().unwrap().last().unwrap().replace('+', " ").replace("%20", " ").replace("%2F", "/")
    }
}

fn each_service_and_target(test: fn(&'static str, &str)) {
    for service in ["github", "gitlab"] {
        for target in ["argocd", "flux"] {
            test(service, target);
        }
    }
}

#[test]
#[ignore = "needs helm, curl and jq"]
fn output_on_a_deploy_branch_is_reviewed_and_published_there() {
    each_service_and_target(|service, target| {
        let hosted = Hosted::start(service, target, "deploy");
        hosted.clone.replace("gpu/app.yaml", "app: app", "app: other");
        hosted.clone.commit_all();
        hosted.run(Job::Review).exits(1);
        assert!(hosted.last_call().contains("immutable/Deployment/app"));
        hosted.clone.write("gpu/app.yaml", &deployment("app", "").replace(":1", ":2"));
        hosted.clone.commit_all();
        hosted.run(Job::Review).ok();
        let comment = hosted.last_call();
        assert!(comment.contains("/7") && comment.contains("image example.com/app"), "{comment}");

        hosted.merge();
        hosted.run(Job::Publish).ok();
        assert_eq!(hosted.on_origin("log -1 --format=%s deploy"), "Update app to 2 on c");
        assert_eq!(hosted.on_origin("ls-tree --name-only deploy:gpu/out"), target);
        assert_eq!(hosted.on_origin("rev-parse main"), hosted.clone.git("rev-parse HEAD"));

        // A branch from before that merge does not undo it.
        hosted.clone.git("reset --quiet --hard HEAD~2");
        hosted.clone.append("gpu/aicr.yaml", "# A remark\n");
        hosted.clone.commit_all();
        hosted.run(Job::Review).ok();
        assert!(hosted.last_call().contains("no changes"));
    });
}

#[test]
#[ignore = "needs helm, curl and jq"]
fn output_on_a_protected_main_is_checked_and_refreshed_by_a_pull_request() {
    each_service_and_target(|service, target| {
        let hosted = Hosted::start(service, target, "main");
        hosted.clone.replace("gpu/app.yaml", ":1", ":2");
        hosted.clone.commit_all();
        hosted.run(Job::Review).refused(&format!("out/{target} is stale"));
        assert!(hosted.last_call().contains("The generated files are stale"));
        hosted.clone.aicr("-C gpu compile --commit").ok();
        hosted.run(Job::Review).ok();
        hosted.merge();
        hosted.run(Job::Publish).ok().says("up to date");
        assert_eq!(hosted.on_origin("branch --list aicr/refresh"), "");

        hosted.clone.replace("gpu/app.yaml", ":2", ":3");
        hosted.clone.commit_all();
        hosted.merge();
        hosted.run(Job::Publish).ok();
        assert_eq!(hosted.on_origin("log --format=%s main..aicr/refresh"), "Update app to 3 on c");
        assert_eq!(hosted.on_origin("ls-tree --name-only aicr/refresh:gpu/out"), target);
        match service {
            "github" => assert!(hosted.last_call().contains("pr create --head aicr/refresh --base main")),
            _ => assert!(hosted.clone.read("../options").contains("merge_request.create")),
        }
    });
}

#[test]
#[ignore = "needs helm, curl and jq"]
fn aicr_is_built_on_request_and_the_newest_patch_of_the_locks_helm_is_installed() {
    let mut project = Project::empty();
    project.aicr("init --ci github").ok();
    project.write("aicr.lock", "format: 1\nhelm: \"9.2\"\n");
    project.git("init --quiet ../helm");
    project.git("-C ../helm commit --quiet --allow-empty --message release");
    for tag in ["v9.2.0", "v9.2.9", "v9.2.10", "v9.2.11-rc.1", "v9.20.0", "v9.3.0"] {
        project.git(&format!("-C ../helm tag {tag}"));
    }
    let (home, binary) = (project.home.path().display().to_string(), project.aicr_command("").get_program().to_owned());
    project.git(&format!("config --global url.{home}/helm.insteadOf https://github.com/helm/helm"));
    for platform in ["amd64", "arm64"] {
        script(&project, &format!("../get/linux-{platform}/helm"), "echo v9.2.10");
        let archive = format!("helm-v9.2.10-linux-{platform}.tar.gz");
        project.run(
            "sh",
            &format!(
                "-c 'cd ../get && tar -czf {archive} linux-{platform} && sha256sum {archive} > {archive}.sha256sum'"
            ),
        );
    }
    script(
        &project,
        "../bin/curl",
        &format!(r#"file={home}/get/${{2##*/}}; case $1 in *O) cp "$file" . ;; *) cat "$file" ;; esac"#),
    );
    script(
        &project,
        "../bin/cargo",
        &format!("echo cargo $*; mkdir -p $4/bin; ln -s {} $4/bin/aicr", binary.display()),
    );
    let path = format!("{home}/bin:/usr/bin:/bin");
    project.environment.extend([
        ("PATH", path),
        ("AICR_TOOLS", format!("{home}/tools")),
        ("AICR_GIT_URL", "source".into()),
        ("AICR_GIT_REV", "abc".into()),
    ]);
    let install = |project: &Project| Run::of(project.command("sh").args([".aicr/ci.sh", "install"]));
    install(&project).ok().says("--git source --rev abc aicr");
    assert_eq!(project.run(&format!("{home}/tools/bin/helm"), ""), "v9.2.10");
    project.remove("../get");
    install(&project).ok().omits("cargo");
}

#[test]
#[ignore = "needs curl"]
fn the_pinned_release_is_installed_only_if_it_is_verified() {
    let mut project = Project::empty();
    project.aicr("init --ci github").ok();
    let (home, version) = (project.home.path().to_owned(), env!("CARGO_PKG_VERSION"));
    let name = format!("aicr-{}-unknown-linux-musl", std::env::consts::ARCH);
    let folder = format!("../served/acme/aicr/releases/download/v{version}");
    script(&project, &format!("{folder}/{name}/aicr"), &format!("echo aicr {version}"));
    let pack =
        format!("cd {folder} && tar -czf {name}.tar.gz {name} && sha256sum -b {name}.tar.gz > {name}.tar.gz.sha256");
    project.run("sh", &format!("-c '{pack}'"));
    script(&project, "../bin/helm", "echo v4.2.0");
    script(&project, "../bin/gh", r#"echo "gh $*"; [ -n "$IS_ATTESTED" ]"#);
    let served = home.join("served");
    let server = Server::start(move |request, _| file(&served.join(&request.url()[1..])));
    let host = format!("http://{}", server.address);
    project.environment.insert("PATH", format!("{}/bin:/usr/bin:/bin", home.display()));
    project.environment.insert("AICR_TOOLS", format!("{}/tools", home.display()));
    let repository = ("AICR_GIT_URL", &*format!("{host}/acme/aicr.git"));
    let install = |variables: &[(&str, &str)]| {
        let run = Run::of(project.command("sh").args([".aicr/ci.sh", "install"]).envs(variables.iter().copied()));
        assert_eq!(project.exists("../tools/bin/aicr"), run.status == 0, "{}", run.text());
        run
    };

    install(&[]).says("set AICR_GIT_URL");
    install(&[repository, ("AICR_SHA256", &"0".repeat(64))]).says("FAILED");
    install(&[repository, ("GITHUB_SERVER_URL", &host)]).exits(1).says("attestation verify").says("--repo acme/aicr\n");
    install(&[repository, ("GITHUB_SERVER_URL", &host), ("IS_ATTESTED", "1")]).ok();

    // The cache has the right version, and then an older one.
    install(&[]).ok();
    script(&project, "../tools/bin/aicr", "echo aicr 0.0.1");
    install(&[repository]).ok();
    assert!(project.read("../tools/bin/aicr").contains(version));

    project.remove("../tools");
    std::fs::write(project.root.join(format!("{folder}/{name}.tar.gz")), "tampered").unwrap();
    install(&[repository]).says("FAILED");
    project.remove(&format!("{folder}/{name}.tar.gz.sha256"));
    assert_ne!(install(&[repository]).status, 0);
}
