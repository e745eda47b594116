//! The calls that the server answers, each with JSON arguments and a JSON answer.

use backturn_core::{
    Workspace,
    internal::{ReviewExt, WorkspaceExt},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    advice::with_notices,
    files::Files,
    history::History,
    plans::{self, Plans},
    summaries, views,
};
use crate::{
    context::Opener,
    failure::{Failure, Result},
};

pub(super) struct Api {
    opener: Opener,
    history: History,
    files: Files,
    plans: Plans,
}

/// The arguments of the calls that have no type of their own for them.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    session: Option<String>,
    limit: Option<usize>,
    /// An entry by its index, which holds only until the history changes.
    entry: usize,
    /// An entry by its key, which lasts.
    key: String,
    keys: Vec<String>,
    step: Option<u32>,
    page: usize,
    point: String,
    to: String,
    path: String,
    text: String,
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|cause| {
        Failure::usage(format!("the request does not fit: {cause}"), "Reload the page.")
    })
}

impl Api {
    pub(super) fn new(opener: Opener) -> Self {
        Self {
            opener,
            history: History::default(),
            files: Files::default(),
            plans: Plans::default(),
        }
    }

    pub(super) fn give_up_summary(&self) {
        self.plans.give_up_summary();
    }

    pub(super) fn call(&self, name: &str, body: &[u8]) -> Result<Value> {
        let Arguments { session, limit, entry, key, keys, step, page, point, to, path, text } =
            parse(body)?;
        let open = || Ok(self.opener.open(session.as_deref())?.as_bystander());
        let workspace: Workspace = open()?;
        let history = &self.history;
        match name {
            "revision" => Ok(workspace.revision().into()),

            "outline" => history.outline(workspace),
            "sizes" => history.sizes(workspace, &keys),
            "entry" => history.entry(open, &key, step),
            "search" => history.search(workspace, &text),
            "map" => history.map(workspace, page),

            "file" => self.files.describe(&workspace, &parse(body)?),
            "lines" => self.files.lines(&workspace, &parse(body)?),

            "difference" => views::difference(&workspace, &point, &to),
            "authors" => views::authors(&workspace, &parse(body)?),
            "deleted" => views::deleted(&workspace),
            "forks" => views::forks(&workspace),

            "label" => {
                with_notices(&workspace, || Ok(json!({"id": workspace.label_once(&point, &text)?})))
            }
            "unlabel" => Ok(json!({"id": workspace.remove_label(&point, &text)?})),
            "rewinds" => plans::rewinds(&workspace, &point),
            "plan" => with_notices(&workspace, || {
                self.plans.plan(&workspace, &self.files, parse(body)?, || parse(body))
            }),
            "apply" => with_notices(&workspace, || self.plans.apply(&workspace, &parse(body)?)),
            "give_up" => {
                self.give_up_summary();
                Ok(json!({}))
            }

            "timeline" => with_notices(&workspace, || summaries::timeline(&workspace, limit)),
            "changes" => summaries::changes(&workspace, entry, step),
            "compare" => summaries::compare(&workspace, &point, &to),
            "blame" => summaries::blame(&workspace, &path),
            _ => Err(Failure::usage(format!("there is no call `{name}`"), "Reload the page.")),
        }
    }
}
