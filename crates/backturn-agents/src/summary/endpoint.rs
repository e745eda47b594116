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
use ureq::{
    Proxy,
    http::{HeaderMap, Uri},
    tls::{RootCerts, TlsConfig},
};

use super::{SummaryError, provider::origin};
use crate::reading::text_of;

/// Anthropic's API demands a limit, and every model of theirs allows this one.
const MAX_REPLY_TOKENS: u32 = 4096;

/// No model's tokens are longer than this on average, in a text of some length.
const MAX_CHARACTERS_PER_TOKEN: u64 = 6;
/// Every model can read a request with this many characters.
const ALWAYS_READ_WHOLE: u64 = 4000;

#[derive(Clone)]
pub(super) struct Endpoint {
    url: String,
    is_anthropic: bool,
    model: String,
    key: Option<String>,
}

impl Endpoint {
    /// The arguments are the values of the `summary.*` settings.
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
        let mut key = None;
        if let Some(name) = key_variable {
            key = std::env::var(&name).ok().filter(|key| !key.is_empty());
            if key.is_none() {
                let message =
                    format!("the variable {name}, which should hold the API's key, is not set");
                return Err(wrong(&message, "summary.key_variable"));
            }
        }
        Ok(Self { url: request_url(base, is_anthropic), is_anthropic, model, key })
    }

    /// The server and the model, in words for the plan.
    pub(super) fn describe(&self) -> String {
        format!("{} (model {})", origin(&self.url), self.model)
    }

    /// The request runs on a thread of its own, which is left behind once `stop` is set.
    pub(super) fn ask(
        &self,
        request: &str,
        timeout: Duration,
        stop: &AtomicBool,
    ) -> Result<String, SummaryError> {
        let (sender, receiver) = mpsc::channel();
        let endpoint = self.clone();
        let request = request.to_owned();
        std::thread::Builder::new().spawn(move || sender.send(endpoint.post(&request, timeout)))?;
        while !stop.load(Relaxed) {
            match receiver.recv_timeout(Duration::from_millis(20)) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                received => return received.map_err(io::Error::other)?,
            }
        }
        Err(io::Error::from(io::ErrorKind::Interrupted).into())
    }

    fn post(&self, request: &str, timeout: Duration) -> Result<String, SummaryError> {
        // A redirect would carry the conversation to a server that the user did not name.
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(proxy_for(&self.url)?);
        // It is deprecated for its lack of post-quantum key exchange. The provider that has that
        // takes as long to build as a seventh of backturn, for this one optional call.
        #[allow(deprecated)]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider.into())
            .build();
        let mut post = config
            .tls_config(tls)
            .build()
            .new_agent()
            .post(&self.url)
            .content_type("application/json");
        let mut body =
            json!({"model": self.model, "messages": [{"role": "user", "content": request}]});
        if self.is_anthropic {
            body["max_tokens"] = MAX_REPLY_TOKENS.into();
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
            ureq::Error::Timeout(_) => SummaryError::TimedOut,
            cause => SummaryError::Transient { message: cause.to_string(), retry_after: None },
        };
        let mut response = post.send(body.to_string()).map_err(unreachable)?;
        let text = response.body_mut().read_to_string().map_err(unreachable)?;
        let status = response.status().as_u16();
        self.parse_response(request, status, retry_after(response.headers()), &text)
    }

    fn parse_response(
        &self,
        request: &str,
        status: u16,
        retry_after: Option<Duration>,
        body: &str,
    ) -> Result<String, SummaryError> {
        let reply: Value = serde_json::from_str(body).unwrap_or_default();
        let detail = reply["error"]["message"].as_str().unwrap_or(body);
        let message = format!("HTTP {status}: {}", &detail[..detail.floor_char_boundary(300)]);
        let (content, stop_reason) = match status {
            200..300 if self.is_anthropic => (&reply["content"], &reply["stop_reason"]),
            200..300 => {
                (&reply["choices"][0]["message"]["content"], &reply["choices"][0]["finish_reason"])
            }
            // OpenAI answers this to a request that is over its limit for a whole minute.
            429 if detail.contains("Request too large") => {
                return Err(SummaryError::TooLong(message));
            }
            408 | 429 | 500.. => return Err(SummaryError::Transient { message, retry_after }),
            413 => return Err(SummaryError::TooLong(message)),
            _ => return Err(SummaryError::from_message(message)),
        };
        let choice = &reply["choices"][0];
        if let Some(why) = choice["message"]["refusal"].as_str().filter(|why| !why.is_empty()) {
            let why = &why[..why.floor_char_boundary(300)];
            return Err(SummaryError::Permanent(format!("it declined: {why}")));
        }
        if !self.is_anthropic && was_truncated(request, reply["usage"]["prompt_tokens"].as_u64()) {
            return Err(SummaryError::TooLong("it read only a part of the request".to_owned()));
        }
        match stop_reason.as_str() {
            // A gateway has sent its status before the model failed.
            Some("error") => Err(SummaryError::Transient {
                message: "it failed in the middle of its reply".to_owned(),
                retry_after,
            }),
            Some("length" | "max_tokens") => Err(SummaryError::CutOff),
            Some("model_context_window_exceeded") => Err(SummaryError::TooLong(message)),
            Some("content_filter" | "refusal") => {
                Err(SummaryError::Permanent("it declined".to_owned()))
            }
            None if content.is_null() => Err(SummaryError::Permanent(format!(
                "its reply does not fit `summary.api`: {message}"
            ))),
            _ => Ok(text_of(content)),
        }
    }
}

/// Ollama cuts a request down to its context, and says so only by the count of tokens that it read.
/// That count is then too small for the request, or exactly a context's size.
fn was_truncated(request: &str, tokens_read: Option<u64>) -> bool {
    let characters = request.chars().count() as u64;
    let Some(tokens) = tokens_read.filter(|&tokens| tokens > 0) else { return false };
    let fills_context = tokens >= 2048 && tokens.is_power_of_two();
    characters > ALWAYS_READ_WHOLE
        && (fills_context || characters > tokens.saturating_mul(MAX_CHARACTERS_PER_TOKEN))
}

/// The proxy that curl would use. ureq's own choice would send plain HTTP to `HTTPS_PROXY`.
fn proxy_for(url: &str) -> Result<Option<Proxy>, SummaryError> {
    let names: &[&str] = if url.starts_with("https://") {
        &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]
    } else {
        &["http_proxy", "all_proxy", "ALL_PROXY"]
    };
    let value_of = |name: &&str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let Some(address) = names.iter().find_map(value_of) else { return Ok(None) };
    let uri: Uri = url.parse().unwrap_or_default();
    if Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(&uri)) {
        return Ok(None);
    }
    Proxy::new(&address).map(Some).map_err(|_| {
        SummaryError::Permanent(format!("the proxy in {} is not a valid URL", names.join(" or ")))
    })
}

/// Completes `summary.url`, which may be a server's address, an API's base or the whole URL.
fn request_url(url: &str, is_anthropic: bool) -> String {
    let path = if is_anthropic { "/messages" } else { "/chat/completions" };
    let url = url.split('#').next().unwrap_or_default();
    let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let base = base.trim_end_matches('/');
    let base = base.strip_suffix(path).unwrap_or(base);
    let has_version =
        if is_anthropic { base.ends_with("/v1") } else { base.matches('/').count() > 2 };
    let version = if has_version { "" } else { "/v1" };
    format!("{base}{version}{path}{query}")
}

/// The header has a number of seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?.trim();
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    Some(time.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_as_seconds_or_as_a_date() {
        let wait = |value: &str| {
            let headers = [(ureq::http::header::RETRY_AFTER, value.parse().unwrap())];
            retry_after(&HeaderMap::from_iter(headers)).map(|wait| wait.as_secs())
        };
        assert_eq!(wait("7"), Some(7));
        assert_eq!(wait("Wed, 21 Oct 2015 07:28:00 GMT"), Some(0));
        assert!(wait("Fri, 01 Jan 2100 00:00:00 GMT") > Some(3600));
        assert_eq!(wait("soon"), None);
    }
}
