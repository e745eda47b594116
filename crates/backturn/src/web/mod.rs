//! The web page's server. It only answers this machine, this run's token and its own page.

mod advice;
mod api;
mod assets;
mod files;
mod history;
mod lines;
mod plans;
mod summaries;
mod views;

use std::{
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};

use self::api::Api;
use crate::{
    context::Opener,
    failure::{Failure, Result},
    token,
};

pub struct Site {
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Shared {
    port: u16,
    token: String,
    /// Lets the page's own scripts and style run, and nothing else. It is also in their addresses,
    /// since a browser asks for those without the token.
    nonce: String,
    api: Api,
}

fn cannot_listen(cause: std::io::Error) -> Failure {
    Failure::io("listen on this machine", cause, "Choose another --port, or leave it out.")
}

impl Site {
    pub fn bind(opener: Opener, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(cannot_listen)?;
        let port = listener.local_addr().map_err(cannot_listen)?.port();
        let shared = Shared {
            port,
            token: token::generate()?,
            nonce: token::generate()?,
            api: Api::new(opener),
        };
        Ok(Self { listener, shared: Arc::new(shared) })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.shared.port, self.shared.token)
    }

    /// Serves until Ctrl-C. A restore that is under way then still ends in order.
    pub fn serve(self) -> Result {
        let stop = backturn_sys::signal::hold_termination();
        let shared = Arc::clone(&self.shared);
        let stopped = async move {
            while !stop.load(Relaxed) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            shared.api.give_up_summary();
        };
        let serve = async {
            self.listener.set_nonblocking(true)?;
            let routes = Router::new().fallback(answer).with_state(self.shared);
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes)
                .with_graceful_shutdown(stopped)
                .await
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.and_then(|runtime| runtime.block_on(serve)).map_err(cannot_listen)
    }
}

impl Shared {
    /// Why a request is turned away, if it is. Another site can make a browser send a request here,
    /// and read the answer by DNS rebinding.
    fn rejection(&self, uri: &Uri, headers: &HeaderMap) -> Option<&'static str> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header("host").unwrap_or_default();
        let in_url = uri
            .query()
            .and_then(|query| query.strip_prefix("token="))
            .filter(|_| uri.path() == "/");
        let has_secret = match asset_address(uri) {
            Some((nonce, _)) => is_same_secret(nonce, &self.nonce),
            None => is_same_secret(
                header("x-backturn-token").or(in_url).unwrap_or_default(),
                &self.token,
            ),
        };
        if !["127.0.0.1", "localhost"].iter().any(|name| host == format!("{name}:{}", self.port)) {
            Some("This server only answers as 127.0.0.1 or localhost.")
        } else if header("origin")
            .is_some_and(|origin| origin.strip_prefix("http://") != Some(host))
        {
            Some("This server only answers its own page.")
        } else if !has_secret {
            Some("Open the address that `backturn web` printed, with its token.")
        } else {
            None
        }
    }
}

/// The comparison takes constant time, so it does not show how much of a secret was right.
fn is_same_secret(given: &str, secret: &str) -> bool {
    let difference = given.bytes().zip(secret.bytes()).fold(0, |sum, (a, b)| sum | (a ^ b));
    given.len() == secret.len() && difference == 0
}

/// The nonce and the file's name in `/assets/NONCE/NAME`.
fn asset_address(uri: &Uri) -> Option<(&str, &str)> {
    uri.path().strip_prefix("/assets/")?.split_once('/')
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        shared.nonce
    );
    let reply = if let Some(reason) = shared.rejection(&uri, &headers) {
        Reply::text(StatusCode::FORBIDDEN, reason)
    } else if method == Method::GET && uri.path() == "/" {
        Reply::ok("text/html; charset=utf-8", assets::PAGE.replace("NONCE", &shared.nonce))
    } else if method == Method::GET
        && let Some((content_type, text)) =
            asset_address(&uri).and_then(|(_, name)| assets::find(name))
    {
        Reply::ok(content_type, text.to_owned())
    } else if method == Method::POST
        && let Some(name) = uri.path().strip_prefix("/api/")
    {
        call_api(shared, name.to_owned(), body).await
    } else {
        Reply::text(StatusCode::NOT_FOUND, "There is nothing here.")
    };
    let headers = [
        ("content-type", reply.content_type),
        ("cache-control", "no-store"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("content-security-policy", &policy),
    ];
    (reply.status, headers, reply.body).into_response()
}

async fn call_api(shared: Arc<Shared>, name: String, body: Bytes) -> Reply {
    match tokio::task::spawn_blocking(move || shared.api.call(&name, &body)).await {
        Ok(Ok(value)) => Reply::ok("application/json", value.to_string()),
        Ok(Err(failure)) => Reply::text(
            StatusCode::UNPROCESSABLE_ENTITY,
            failure.reworded(advice::for_page).lines().join("\n"),
        ),
        Err(panic) => Reply::text(StatusCode::INTERNAL_SERVER_ERROR, panic.to_string()),
    }
}

struct Reply {
    status: StatusCode,
    content_type: &'static str,
    body: String,
}

impl Reply {
    fn ok(content_type: &'static str, body: String) -> Self {
        Self { status: StatusCode::OK, content_type, body }
    }

    fn text(status: StatusCode, body: impl Into<String>) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: body.into() }
    }
}
