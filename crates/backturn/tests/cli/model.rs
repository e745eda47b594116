//! A scripted model on loopback, which speaks the agents' APIs.
//!
//! A prompt carries its own script, as in `T1 {write a.txt one} {edit a.txt one two} {sh rm b}`. The
//! model makes those calls one by one, and then says `DONE-T1`. So it keeps no state, and a forked
//! conversation needs nothing special.
//!
//! `{call Tool 'field':'value'}` calls any tool. In its input, `<` and `>` stand for braces.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

pub const SUMMARY: &str = "MODEL-SUMMARY";
/// Starts the id of a call that is in no script. Qwen Code only edits a file that it has read.
const UNSCRIPTED: &str = "unscripted_";

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub headers: String,
    pub body: Value,
}

/// An HTTP status, further header lines, and the body.
pub type Response = (u16, &'static str, String);

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `respond` is also given the request's number, from 0.
    pub fn new(respond: impl Fn(usize, &Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let (requests, respond) = (server.requests.clone(), Arc::new(respond));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (requests, respond) = (requests.clone(), respond.clone());
                std::thread::spawn(move || {
                    let request = read_request(&stream)?;
                    let number = {
                        let mut requests = requests.lock().unwrap();
                        requests.push(request.clone());
                        requests.len() - 1
                    };
                    let (status, headers, body) = respond(number, &request);
                    let kind = if body.contains("data: ") {
                        "text/event-stream"
                    } else {
                        "application/json"
                    };
                    let head = format!(
                        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-type: {kind}\r\ncontent-length: {}\r\n{headers}\r\n",
                        body.len()
                    );
                    stream.write_all((head + &body).as_bytes()).ok()
                });
            }
        });
        server
    }

    /// The model that follows the prompts' scripts, for an agent at work in `project`.
    pub fn scripted(project: &Path) -> Self {
        let project = project.to_owned();
        Self::new(move |number, request| respond(&project, number, request))
    }

    /// Like [`Self::scripted`], for prompts in plain words. Each is given with its script.
    pub fn with_scripts(project: &Path, scripts: &'static [(&str, &str)]) -> Self {
        let project = project.to_owned();
        Self::new(move |number, request| {
            let mut body = request.body.to_string();
            for (prompt, script) in scripts {
                body = body.replace(prompt, script);
            }
            let body = serde_json::from_str(&body).unwrap();
            respond(&project, number, &Request { body, ..request.clone() })
        })
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The conversation that the model was sent with the prompt that has `word`.
    #[track_caller]
    pub fn heard_with(&self, word: &str) -> Vec<(String, String)> {
        let mut all =
            self.requests().into_iter().filter(Request::is_turn).map(|request| request.messages());
        all.rfind(|messages| {
            messages.iter().any(|(role, text)| role == "user" && text.contains(word))
        })
        .expect("the prompt was sent")
    }
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let (mut reader, mut headers) = (BufReader::new(stream), String::new());
    while !headers.ends_with("\r\n\r\n") {
        reader.read_line(&mut headers).ok().filter(|&length| length > 0)?;
    }
    let lower = headers.to_lowercase();
    let length =
        lower.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    Some(Request {
        path: headers.split(' ').nth(1)?.to_owned(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

impl Request {
    pub fn has_tools(&self) -> bool {
        self.body["tools"].as_array().is_some_and(|tools| {
            tools.iter().any(|tool| {
                tool["functionDeclarations"].as_array().is_none_or(|all| !all.is_empty())
            })
        })
    }

    /// Not a request for a title, a summary or a compaction.
    fn is_turn(&self) -> bool {
        let last =
            self.messages().into_iter().rfind(|(role, _)| role == "user").unwrap_or_default().1;
        let signs = [
            "<conversation>",
            "TEXT ONLY",
            "CONTEXT CHECKPOINT COMPACTION",
            "The history is being compacted",
            "<state_snapshot> XML",
        ];
        self.has_tools()
            && !self.headers.contains("thread_title")
            && !self.path.contains(":generateContent")
            && !signs.iter().any(|sign| last.contains(sign))
    }

    /// Whatever the API, as the roles `user`, `assistant`, `system`, `call` and `result`.
    pub fn messages(&self) -> Vec<(String, String)> {
        let mut messages = Vec::new();
        let items = ["messages", "input", "contents"]
            .iter()
            .filter_map(|field| self.body[field].as_array())
            .flatten();
        for item in items {
            let is_unscripted =
                |id: &Value| id.as_str().is_some_and(|id| id.starts_with(UNSCRIPTED));
            if is_unscripted(&item["tool_call_id"]) {
                continue;
            }
            let role = match item["role"].as_str().or(item["type"].as_str()).unwrap_or_default() {
                "model" => "assistant",
                "developer" => "system",
                role if role == "tool" || role.ends_with("_output") => "result",
                role if role.ends_with("_call") => "call",
                role => role,
            };
            let parts = item["content"].as_array().or(item["parts"].as_array());
            for part in parts
                .map_or(std::slice::from_ref(item), Vec::as_slice)
                .iter()
                .chain(item["tool_calls"].as_array().into_iter().flatten())
                .filter(|part| !is_unscripted(&part["id"]))
            {
                let is = |kind: &str, fields: [&str; 2]| {
                    part["type"] == kind || fields.iter().any(|field| !part[field].is_null())
                };
                let (role, text) = match part["text"].as_str().or(part["content"].as_str()) {
                    _ if role == "call" || is("tool_use", ["functionCall", "function"]) => {
                        ("call", part.to_string())
                    }
                    _ if role == "result" || is("tool_result", ["functionResponse", ""]) => {
                        ("result", part.to_string())
                    }
                    text => (role, text.unwrap_or_default().to_owned()),
                };
                // Copilot CLI puts notices and the time before each prompt.
                let text = text.rsplit("</current_datetime>").next().unwrap_or_default();
                let text = text.rsplit("\n\nMy request: ").next().unwrap_or_default().trim_start();
                messages.extend((!text.is_empty()).then(|| (role.to_owned(), text.to_owned())));
            }
        }
        messages
    }
}

enum Action {
    Say(String),
    Write(PathBuf, String),
    Edit(PathBuf, String, String),
    Shell(String),
    Call(String, Value),
}

fn choose(project: &Path, request: &Request) -> Action {
    let messages = request.messages();
    if messages
        .iter()
        .any(|(_, text)| text.contains("<conversation>") && text.contains("summary alone"))
    {
        return Action::Say(SUMMARY.to_owned());
    } else if !request.is_turn() {
        return Action::Say(
            "<summary><state_snapshot>COMPACTED</state_snapshot></summary>".to_owned(),
        );
    }
    let is_prompt = |text: &str| {
        text.trim_start_matches('"')
            .strip_prefix('T')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let Some(at) = messages.iter().rposition(|(role, text)| role == "user" && is_prompt(text))
    else {
        return Action::Say("ok".to_owned());
    };
    let prompt = messages[at].1.trim_matches('"').lines().next().unwrap();
    let done = messages[at..].iter().filter(|(role, _)| role == "result").count();
    let step = prompt
        .split('{')
        .nth(done + 1)
        .map(|step| step.split('}').next().unwrap().split_once(' ').unwrap());
    let words: Vec<String> =
        step.iter().flat_map(|(_, rest)| rest.split(' ')).map(String::from).collect();
    match step {
        Some(("write", _)) => Action::Write(project.join(&words[0]), words[1].clone()),
        Some(("edit", _)) => {
            Action::Edit(project.join(&words[0]), words[1].clone(), words[2].clone())
        }
        Some(("call", rest)) => {
            let (tool, fields) = rest.split_once(' ').unwrap_or((rest, ""));
            let fields = fields.replace('\'', "\"").replace('<', "{").replace('>', "}");
            Action::Call(tool.to_owned(), serde_json::from_str(&format!("{{{fields}}}")).unwrap())
        }
        Some((_, command)) => Action::Shell(command.to_owned()),
        None => Action::Say(format!("DONE-{}", prompt.split(' ').next().unwrap())),
    }
}

fn events(events: impl IntoIterator<Item = Value>) -> String {
    let event = |event: Value| {
        event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default()
            + &format!("data: {event}\n\n")
    };
    events.into_iter().map(event).collect()
}

fn respond(project: &Path, number: usize, request: &Request) -> Response {
    let (action, id) = (choose(project, request), format!("call_{number}"));
    let body = match request.path.split('?').next().unwrap() {
        "/v1/messages" => anthropic(action, &id),
        "/v1/responses" => responses(action, &id),
        "/v1/chat/completions" => chat(action, &id, request),
        path if path.to_lowercase().ends_with("generatecontent") => gemini(action, request),
        path if path.ends_with(":countTokens") => json!({"totalTokens": 100}).to_string(),
        _ => return (404, "", "{}".to_owned()),
    };
    (200, "", body)
}

fn anthropic(action: Action, id: &str) -> String {
    let call = |name: &str, input: Value| {
        (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        )
    };
    let (block, delta, ending) = match action {
        Action::Say(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        Action::Write(path, text) => {
            call("Write", json!({"file_path": path, "content": text + "\n"}))
        }
        Action::Edit(path, old, new) => {
            call("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
        }
        Action::Shell(command) => call("Bash", json!({"command": command})),
        Action::Call(tool, input) => call(&tool, input),
    };
    let usage = json!({"input_tokens": 100, "output_tokens": 10});
    events([
        json!({"type": "message_start", "message": {"id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": ending}, "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}

fn responses(action: Action, id: &str) -> String {
    let patch = |body: String| json!({"type": "custom_tool_call", "call_id": id, "name": "apply_patch", "input": format!("*** Begin Patch\n{body}\n*** End Patch\n")});
    let item = match action {
        Action::Say(text) => {
            json!({"type": "message", "role": "assistant", "id": format!("msg_{id}"), "content": [{"type": "output_text", "text": text}]})
        }
        Action::Write(path, text) => patch(format!("*** Add File: {}\n+{text}", path.display())),
        Action::Edit(path, old, new) => {
            patch(format!("*** Update File: {}\n@@\n-{old}\n+{new}", path.display()))
        }
        Action::Shell(command) => {
            json!({"type": "function_call", "call_id": id, "name": "exec_command", "arguments": json!({"cmd": command.replace("\\n", "\n")}).to_string()})
        }
        Action::Call(tool, input) => {
            json!({"type": "function_call", "call_id": id, "name": tool, "arguments": input.to_string()})
        }
    };
    events([
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}}}),
    ])
}

fn chat(action: Action, id: &str, request: &Request) -> String {
    // Five agents speak this API, each with tools of its own.
    let tools = request.body["tools"].to_string();
    let [is_copilot, is_pi, is_qwen] =
        ["\"file_text\"", "\"oldText\"", "\"run_shell_command\""].map(|sign| tools.contains(sign));
    let call = |name: &str, input: Value| {
        (
            json!({"tool_calls": [{"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": input.to_string()}}]}),
            "tool_calls",
        )
    };
    let (delta, ending) = match action {
        Action::Say(text) => (json!({"role": "assistant", "content": text}), "stop"),
        Action::Write(path, text) if is_copilot => {
            call("create", json!({"path": path, "file_text": text + "\n"}))
        }
        Action::Edit(path, old, new) if is_copilot => {
            call("edit", json!({"path": path, "old_str": old, "new_str": new}))
        }
        Action::Write(path, text) if is_pi => {
            call("write", json!({"path": path, "content": text + "\n"}))
        }
        Action::Edit(path, old, new) if is_pi => {
            call("edit", json!({"path": path, "edits": [{"oldText": old, "newText": new}]}))
        }
        Action::Shell(command) if is_pi => call("bash", json!({"command": command})),
        Action::Write(path, text) if is_qwen => {
            call("write_file", json!({"file_path": path, "content": text + "\n"}))
        }
        Action::Edit(path, old, new) if is_qwen => {
            let input = json!({"file_path": path, "old_string": old, "new_string": new});
            let (mut delta, ending) = call("edit", input);
            let read =
                json!({"name": "read_file", "arguments": json!({"file_path": path}).to_string()});
            let read = json!({"index": 0, "id": format!("{UNSCRIPTED}{id}"), "type": "function", "function": read});
            delta["tool_calls"][0]["index"] = 1.into();
            delta["tool_calls"].as_array_mut().unwrap().insert(0, read);
            (delta, ending)
        }
        Action::Shell(command) if is_qwen => call("run_shell_command", json!({"command": command})),
        Action::Call(tool, input) => call(&tool, input),
        Action::Write(path, text) => {
            call("write", json!({"filePath": path, "content": text + "\n"}))
        }
        Action::Edit(path, old, new) => {
            call("edit", json!({"filePath": path, "oldString": old, "newString": new}))
        }
        Action::Shell(command) => {
            call("bash", json!({"command": command, "description": "scripted"}))
        }
    };
    let usage =
        json!({"prompt_tokens": request.body.to_string().len() / 4, "completion_tokens": 1});
    if request.body["stream"] != true {
        let choice = json!({"index": 0, "message": delta, "finish_reason": ending});
        return json!({"id": id, "choices": [choice], "usage": usage}).to_string();
    }
    let last = json!({"id": id, "choices": [{"index": 0, "delta": {}, "finish_reason": ending}], "usage": usage});
    events([json!({"id": id, "choices": [{"index": 0, "delta": delta}]}), last])
        + "data: [DONE]\n\n"
}

fn gemini(action: Action, request: &Request) -> String {
    let call = |name: &str, args: Value| json!({"functionCall": {"name": name, "args": args}});
    let part = match action {
        _ if request.body["generationConfig"]["responseMimeType"] == "application/json" => {
            json!({"text": "{}"})
        }
        Action::Say(text) => json!({"text": text}),
        Action::Write(path, text) => {
            call("write_file", json!({"file_path": path, "content": text + "\n"}))
        }
        Action::Edit(path, old, new) => call(
            "replace",
            json!({"file_path": path, "old_string": old, "new_string": new, "instruction": "scripted"}),
        ),
        Action::Shell(command) => call("run_shell_command", json!({"command": command})),
        Action::Call(tool, input) => call(&tool, input),
    };
    let tokens = request.body.to_string().len() / 4;
    let reply = json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": tokens, "totalTokenCount": tokens}});
    if request.path.contains(":stream") { events([reply]) } else { reply.to_string() }
}
