//! The MCP server and the page.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::project::Project;

/// A backturn that runs until this is dropped.
struct Server {
    child: Child,
    lines: BufReader<ChildStdout>,
}

impl Server {
    fn start(project: &Project, line: &str) -> Self {
        let mut command = project.backturn(line);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.lines.read_line(&mut line).unwrap();
        line
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        serde_json::from_str::<Value>(&self.read_line()).unwrap()["result"].take()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn after_a_turn() -> Project {
    let project = Project::new(&[("a", "old")]);
    project.turn(|| project.write("a", "newer"));
    project
}

#[test]
fn an_agent_goes_back_over_mcp_while_a_prune_replaces_the_packs() {
    let project = after_a_turn();
    let mut server = Server::start(&project, "mcp");
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    assert_eq!(server.request("initialize", hello)["serverInfo"]["name"], "backturn");
    server.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    let plan = server.call("plan_go_back", json!({"action": "undo"}));
    project.ok("prune");
    assert_eq!(server.call("go_back", json!({"token": plan["token"]}))["applied"], true);
    assert_eq!(project.read("a"), "old");
}

#[test]
fn the_page_is_served_and_goes_back() {
    let project = after_a_turn();
    let mut server = Server::start(&project, "web");
    let line = server.read_line();
    let url = line.split_whitespace().find_map(|word| word.strip_prefix("http://")).unwrap();
    let (host, token) = url.split_once("/?token=").unwrap();
    let ask = |request: &str, body: Value| {
        let (mut stream, body) = (TcpStream::connect(host).unwrap(), body.to_string());
        let headers = format!("Host: {host}\r\nX-Backturn-Token: {token}\r\nConnection: close");
        let length = body.len();
        let message =
            format!("{request} HTTP/1.1\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}");
        stream.write_all(message.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.starts_with("HTTP/1.1 200"), "{response}");
        response.split_once("\r\n\r\n").unwrap().1.to_owned()
    };
    assert!(ask("GET /", json!({})).contains("<title>"));
    let plan: Value =
        serde_json::from_str(&ask("POST /api/plan", json!({"action": "undo"}))).unwrap();
    ask("POST /api/apply", json!({"token": plan["token"]}));
    assert_eq!(project.read("a"), "old");
}
