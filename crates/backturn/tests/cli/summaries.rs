//! What writes a summary, and all that can go wrong with it.

use serde_json::json;

use crate::{
    model::{Request, Response, Server},
    sandbox::{Outcome, Sandbox},
};

/// Three turns, each with a long reply that ends in `END-` and its number.
fn talked(settings: &[&str]) -> Sandbox {
    let mut sandbox = Sandbox::new(
        "for n in 1 2 3; do backturn turn begin -m ask-$n; backturn turn end -m \"$(seq 700) END-$n\"; done",
    );
    sandbox.variables.push(("THE_KEY", "secret".into()));
    settings.iter().for_each(|setting| drop(sandbox.ok(&format!("config set summary.{setting}"))));
    sandbox
}

fn served(
    respond: impl Fn(usize, &Request) -> Response + Send + Sync + 'static,
    settings: &[&str],
) -> (Sandbox, Server) {
    let server = Server::new(respond);
    (talked(&[&[&format!("url {}", server.url), "model m"], settings].concat()), server)
}

fn reply(text: &str, ending: &str) -> Response {
    (
        200,
        "",
        json!({"choices": [{"message": {"content": text}, "finish_reason": ending}]}).to_string(),
    )
}

#[track_caller]
fn fails(sandbox: &Sandbox) -> Outcome {
    let before = sandbox.json("log --all");
    let failed = sandbox.run("rewind 2 --summarize --yes").expect(1).says("Nothing was changed");
    assert_eq!(sandbox.json("log --all"), before);
    failed
}

#[test]
fn without_a_model_there_is_no_summary() {
    fails(&talked(&[])).says("there is no model").says("summary.url");
    fails(&talked(&["url http://127.0.0.1:1"])).says("summary.model");
    fails(&talked(&["url http://127.0.0.1:1", "model m", "key_variable NO_SUCH"])).says("NO_SUCH");
    let project = talked(&[]);
    project.sh("printf '[summary]\\ncommand = \"touch ran; echo gist\"' > .backturn.toml");
    fails(&project).says("a project may only set");
}

#[test]
fn a_command_gets_the_part_and_the_instructions_and_the_sizes_are_reported() {
    let sandbox = talked(&["command 'cat > $HOME/asked; echo gist'"]);
    sandbox.ok("rewind 2 --summarize --dry-run");
    assert!(!sandbox.has("../home/asked"));
    let summarized =
        sandbox.json("rewind 2 --summarize -m 'keep the numbers' --yes")["summarized"].take();
    let asked = sandbox.read("../home/asked");
    assert!(
        ["keep the numbers", "ask-2", "END-3"].iter().all(|text| asked.contains(text))
            && !asked.contains("END-1")
    );
    let turn = "ask-1".len()
        + (1..=700).map(|number| format!("{number}\n").len()).sum::<usize>()
        + "END-1".len();
    assert_eq!(
        summarized,
        json!({"text": "gist", "characters_before": 3 * turn, "characters_after": turn + 4})
    );
}

#[test]
fn a_command_that_fails_is_silent_or_hangs_changes_nothing() {
    fails(&talked(&["command 'echo half; echo no login >&2; exit 7'"])).says("no login");
    fails(&talked(&["command 'echo'"])).says("empty");
    fails(&talked(&[r#"command 'printf "\377\376"'"#])).says("empty");
    fails(&talked(&["command 'sleep 600'", "timeout 1"])).says("summary.timeout");
    fails(&talked(&["command cat", "context 500"])).says("no shorter");
}

#[test]
fn both_apis_are_spoken() {
    let (sandbox, server) = served(|_, _| reply("gist", "stop"), &["key_variable THE_KEY"]);
    assert_eq!(sandbox.json("rewind 2 --summarize --yes")["summarized"]["text"], "gist");
    let request = server.requests().remove(0);
    assert!(
        request.path == "/v1/chat/completions"
            && request.headers.contains("Bearer secret")
            && request.body["model"] == "m"
    );

    let answer = json!({"content": [{"type": "thinking"}, {"type": "text", "text": "gist"}], "stop_reason": "end_turn"});
    let (sandbox, server) = served(
        move |_, _| (200, "", answer.to_string()),
        &["api anthropic", "key_variable THE_KEY"],
    );
    assert_eq!(sandbox.json("rewind 2 --summarize --yes")["summarized"]["text"], "gist");
    let request = server.requests().remove(0);
    assert!(
        request.path == "/v1/messages"
            && request.headers.contains("x-api-key: secret")
            && request.body["max_tokens"].is_u64()
    );
}

#[test]
fn passing_trouble_is_tried_again_and_lasting_trouble_is_named() {
    const SOON: &str = "retry-after: 0\r\n";
    let (sandbox, _) = served(
        |number, _| {
            [
                (429, SOON, String::new()),
                (503, SOON, String::new()),
                reply("half", "length"),
                reply("gist", "stop"),
            ][number]
                .clone()
        },
        &[],
    );
    assert_eq!(sandbox.json("rewind 2 --summarize --yes")["summarized"]["text"], "gist");

    let error = |status, headers, message: &str| {
        (status, headers, json!({"error": {"message": message}}).to_string())
    };
    let refusal = json!({"choices": [{"message": {"content": "half", "refusal": "not this"}}]});
    for (response, requests, cause) in [
        (error(500, SOON, "overloaded"), 4, "HTTP 500: overloaded"),
        (error(401, "", "wrong key"), 1, "HTTP 401: wrong key"),
        (error(307, "location: /elsewhere\r\n", ""), 1, "HTTP 307"),
        (reply(" ", "stop"), 2, "empty"),
        (reply("half", "length"), 2, "cut off"),
        ((200, "", "<html>".to_owned()), 1, "summary.api"),
        ((200, SOON, reply("half", "error").2), 4, "in the middle of its reply"),
        ((200, "", refusal.to_string()), 1, "it declined: not this"),
    ] {
        let (sandbox, server) = served(move |_, _| response.clone(), &[]);
        fails(&sandbox).says(cause);
        assert_eq!(server.requests().len(), requests, "{cause}");
    }
    let hang = |_, _: &Request| loop {
        std::thread::park()
    };
    fails(&served(hang, &["timeout 1"]).0).says("within 1 s");
}

#[test]
fn more_than_the_context_is_summarized_in_parts_whether_the_limit_is_set_or_found() {
    for settings in [&["context 1000"][..], &[]] {
        let respond = |_, request: &Request| {
            let asked = &request.messages()[0].1;
            let marks: Vec<&str> =
                asked.split_whitespace().filter(|word| word.starts_with("END-")).collect();
            if asked.len() > 3000 {
                (400, "", "the prompt is too long".to_owned())
            } else {
                reply(&format!("saw {}", marks.join(" ")), "stop")
            }
        };
        let (sandbox, server) = served(respond, settings);
        assert_eq!(
            sandbox.json("rewind 1 --summarize --yes")["summarized"]["text"],
            "saw END-1 END-2 END-3"
        );
        assert_eq!(
            server.requests().iter().all(|request| request.messages()[0].1.len() <= 3000),
            !settings.is_empty()
        );
    }
}

#[test]
fn a_request_that_was_cut_or_is_too_large_for_the_rate_limit_is_sent_in_parts() {
    let too_large = json!({"error": {"message": "Request too large for m on tokens per min"}});
    let cut = json!({
        "choices": [{"message": {"content": "saw a part"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 512},
    });
    for (status, body) in [(429, too_large), (200, cut)] {
        let respond = move |_, request: &Request| {
            let asked = &request.messages()[0].1;
            if asked.len() > 4000 {
                return (status, "", body.to_string());
            }
            let marks: Vec<&str> =
                asked.split_whitespace().filter(|word| word.starts_with("END-")).collect();
            reply(&format!("saw {}", marks.join(" ")), "stop")
        };
        let (sandbox, _server) = served(respond, &[]);
        let summarized = sandbox.json("rewind 1 --summarize --yes")["summarized"].take();
        assert_eq!(summarized["text"], "saw END-1 END-2 END-3");
    }
}

#[test]
fn a_query_stays_in_the_url_and_plain_http_passes_by_the_https_proxy() {
    let server = Server::new(|_, _| reply("gist", "stop"));
    let proxy = Server::new(|_, _| (502, "retry-after: 0\r\n", String::new()));
    let mut sandbox = talked(&[&format!("url {}/v1?api-version=1", server.url), "model m"]);
    sandbox.variables.push(("HTTPS_PROXY", proxy.url.clone()));
    sandbox.ok("rewind 2 --summarize --yes");
    assert_eq!(server.requests()[0].path, "/v1/chat/completions?api-version=1");
    assert!(proxy.requests().is_empty());
}

#[test]
fn an_https_server_that_speaks_no_tls_is_an_error_and_gets_nothing() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("url https://{}", listener.local_addr().unwrap());
    // The connection waits in the listener's queue, so the handshake begins and gets no answer.
    fails(&talked(&[&url, "model m", "timeout 1"])).says("within 1 s");
    let mut sent = Vec::new();
    std::io::Read::read_to_end(&mut listener.accept().unwrap().0, &mut sent).unwrap();
    const TLS_HANDSHAKE: u8 = 22;
    assert_eq!(sent[0], TLS_HANDSHAKE);
    assert!(!String::from_utf8_lossy(&sent).contains("ask-2"));
}
