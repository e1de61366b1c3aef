//! Loopback HTTP servers that a test starts and stops.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use tiny_http::{Header, Request, Response};

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: vec![("Content-Type".into(), content_type.into())], body: body.into() }
    }
}

pub struct Server {
    server: Arc<tiny_http::Server>,
    /// `127.0.0.1:PORT`.
    pub address: String,
}

impl Server {
    pub fn start(answer: impl Fn(&Request, Vec<u8>) -> Reply + Send + Sync + 'static) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let (listening, answer) = (server.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for mut request in listening.incoming_requests() {
                let answer = answer.clone();
                std::thread::spawn(move || {
                    let mut body = Vec::new();
                    let _ = request.as_reader().read_to_end(&mut body);
                    let reply = answer(&request, body);
                    let mut response = Response::from_data(reply.body)
                        .with_status_code(reply.status)
                        .with_chunked_threshold(usize::MAX);
                    for (name, value) in &reply.headers {
                        response.add_header(Header::from_bytes(&**name, &**value).unwrap());
                    }
                    let _ = request.respond(response);
                });
            }
        });
        Self { address: server.server_addr().to_string(), server }
    }

    /// Serves the bare repositories in `git` under `/git/`, and the files in `charts` under `/charts/`.
    pub fn of_sources(git: PathBuf, charts: PathBuf) -> Self {
        Self::start(move |request, body| match request.url().strip_prefix("/git") {
            Some(rest) => git_backend(&git, rest, request, &body),
            None => file(&charts.join(request.url().trim_start_matches("/charts/"))),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

pub fn header(request: &Request, name: &'static str) -> String {
    request
        .headers()
        .iter()
        .find(|header| header.field.equiv(name))
        .map(|header| header.value.to_string())
        .unwrap_or_default()
}

pub fn file(path: &Path) -> Reply {
    std::fs::read(path).map_or(Reply::new(404, "text/plain", "no such file"), |bytes| {
        Reply::new(200, "application/octet-stream", bytes)
    })
}

fn git_backend(root: &Path, url: &str, request: &Request, body: &[u8]) -> Reply {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let mut command = Command::new("git");
    command
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("PATH_INFO", path)
        .env("QUERY_STRING", query);
    command.env("REQUEST_METHOD", request.method().as_str()).env("CONTENT_TYPE", header(request, "Content-Type"));
    command
        .env("HTTP_CONTENT_ENCODING", header(request, "Content-Encoding"))
        .env("GIT_PROTOCOL", header(request, "Git-Protocol"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(body);
    let output = child.wait_with_output().unwrap().stdout;
    let Some(end) = output.windows(4).position(|window| window == b"\r\n\r\n") else {
        return Reply::new(500, "text/plain", "");
    };
    let head = String::from_utf8_lossy(&output[..end]);
    let headers: Vec<(String, String)> = head
        .lines()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    let status =
        headers.iter().find(|(name, _)| name == "Status").map_or(200, |(_, value)| value[..3].parse().unwrap());
    Reply { status, headers, body: output[end + 4..].to_vec() }
}
