//! A model behind an OpenAI-compatible or Anthropic API. This is backturn's only use of the network.

use std::{
    io,
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    time::Duration,
};

use backturn_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};
use ureq::tls::{RootCerts, TlsConfig};

use super::{Setback, provider::origin};
use crate::reading::text_of;

/// Anthropic's API demands a limit, and every model of theirs allows this one.
const LONGEST_REPLY: u32 = 4096;

#[derive(Clone)]
pub(super) struct Endpoint {
    url: String,
    is_anthropic: bool,
    model: String,
    key: Option<String>,
}

impl Endpoint {
    pub(super) fn new(
        base: &str,
        api: Option<String>,
        model: Option<String>,
        key_variable: Option<String>,
    ) -> Result<Self> {
        let wrong = |message: &str, key: &str| {
            Error::new(ErrorKind::Settings, message).with_hint(format!(
                "Nothing was changed. Correct it with `backturn config set {key} …`."
            ))
        };
        let is_anthropic = match api.as_deref() {
            None | Some("openai") => false,
            Some("anthropic") => true,
            Some(_) => {
                return Err(wrong("`summary.api` must be openai or anthropic", "summary.api"));
            }
        };
        if !base.starts_with("http://") && !base.starts_with("https://") {
            return Err(wrong("`summary.url` must start with https:// or http://", "summary.url"));
        }
        let model = model.ok_or_else(|| {
            wrong("`summary.url` is set, and `summary.model` is not", "summary.model")
        })?;
        // No key is guessed: it would go to whatever server the URL names.
        let key = key_variable.map(|name| {
            let key = std::env::var(&name).ok().filter(|key| !key.is_empty());
            key.ok_or_else(|| {
                wrong(
                    &format!("the variable {name}, which should hold the API's key, is not set"),
                    "summary.key_variable",
                )
            })
        });
        let (base, path) = (
            base.trim_end_matches('/'),
            if is_anthropic { "/messages" } else { "/chat/completions" },
        );
        let base = base.strip_suffix(path).unwrap_or(base);
        let has_version =
            if is_anthropic { base.ends_with("/v1") } else { base.matches('/').count() > 2 };
        let url = format!("{base}{}{path}", if has_version { "" } else { "/v1" });
        Ok(Self { url, is_anthropic, model, key: key.transpose()? })
    }

    /// The server and the model, in words for the plan.
    pub(super) fn describe(&self) -> String {
        format!("{} (model {})", origin(&self.url), self.model)
    }

    /// The request runs on a thread of its own, which is left behind once `stop` is set.
    pub(super) fn ask(
        &self,
        request: &str,
        limit: Duration,
        stop: &AtomicBool,
    ) -> io::Result<Result<String, Setback>> {
        let (sender, receiver) = mpsc::channel();
        let (endpoint, request) = (self.clone(), request.to_owned());
        std::thread::Builder::new().spawn(move || sender.send(endpoint.post(&request, limit)))?;
        while !stop.load(Relaxed) {
            match receiver.recv_timeout(Duration::from_millis(20)) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                received => return received.map_err(io::Error::other),
            }
        }
        Err(io::ErrorKind::Interrupted.into())
    }

    fn post(&self, request: &str, limit: Duration) -> Result<String, Setback> {
        // A redirect would carry the conversation to a server that the user did not name.
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(limit))
            .http_status_as_error(false)
            .max_redirects(0);
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let mut post = config
            .tls_config(tls)
            .build()
            .new_agent()
            .post(&self.url)
            .content_type("application/json");
        let mut body =
            json!({"model": self.model, "messages": [{"role": "user", "content": request}]});
        if self.is_anthropic {
            body["max_tokens"] = LONGEST_REPLY.into();
            post = post.header("anthropic-version", "2023-06-01");
        }
        if let Some(key) = &self.key {
            post = if self.is_anthropic {
                post.header("x-api-key", key)
            } else {
                post.header("authorization", format!("Bearer {key}"))
            };
        }
        let unreachable = |cause| match cause {
            ureq::Error::Timeout(_) => Setback::TimedOut,
            cause => Setback::Passing(cause.to_string(), None),
        };
        let mut response = post.send(body.to_string()).map_err(unreachable)?;
        let text = response.body_mut().read_to_string().map_err(unreachable)?;
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();

        let status = response.status().as_u16();
        let said = reply["error"]["message"].as_str().unwrap_or(&text);
        let complaint = format!("HTTP {status}: {}", &said[..said.floor_char_boundary(300)]);
        let pause = || {
            Some(Duration::from_secs(
                response.headers().get("retry-after")?.to_str().ok()?.trim().parse().ok()?,
            ))
        };
        let (content, ending) = match status {
            200..300 if self.is_anthropic => (&reply["content"], &reply["stop_reason"]),
            200..300 => {
                (&reply["choices"][0]["message"]["content"], &reply["choices"][0]["finish_reason"])
            }
            408 | 429 | 500.. => return Err(Setback::Passing(complaint, pause())),
            413 => return Err(Setback::TooLong(complaint)),
            _ => return Err(Setback::of_message(complaint)),
        };
        match ending.as_str() {
            Some("length" | "max_tokens") => Err(Setback::CutOff),
            Some("model_context_window_exceeded") => Err(Setback::TooLong(complaint)),
            Some("content_filter" | "refusal") => Err(Setback::Lasting("it declined".to_owned())),
            None if content.is_null() => {
                Err(Setback::Lasting(format!("its reply does not fit `summary.api`: {complaint}")))
            }
            _ => Ok(text_of(content)),
        }
    }
}
