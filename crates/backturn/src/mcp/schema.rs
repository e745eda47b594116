//! The list of tools, as a client sees it. Clients depend on these names and fields.

use rmcp::model::{Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The tools that [`all`] describes.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ToolName {
    ListTurns,
    Diff,
    ReadFile,
    Blame,
    SaveCheckpoint,
    Label,
    PlanGoBack,
    GoBack,
}

/// What a tool does to the workspace, from which a client decides whether to ask the user.
enum Effect {
    Reads,
    Adds,
    Destroys,
}

struct Definition {
    name: &'static str,
    description: &'static str,
    effect: Effect,
    required: &'static [&'static str],
    properties: Value,
}

fn string(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

pub(super) fn all() -> Vec<Tool> {
    let path = string("A path from the project's root");
    let offset = json!({
        "type": "integer",
        "minimum": 0,
        "description": "Where the page starts, as the last page said",
    });
    let definitions = [
        Definition {
            name: "list_turns",
            description: "List the session's turns, newest first, with their prompts, labels and \
                changed files",
            effect: Effect::Reads,
            required: &[],
            properties: json!({
                "path": string("A path from the project's root, or a glob"),
                "search": string("Text in the prompt or in a command"),
                "changed_text": string("Text that the turn added to a file, or removed from one"),
                "since": string("A time such as 15:10, 2 hours ago or yesterday 18:00"),
                "all_sessions": {"type": "boolean", "description": "List every session's turns"},
                "offset": offset,
            }),
        },
        Definition {
            name: "diff",
            description: "Show what a turn changed (by default the last), or with `to` what \
                differs between two points",
            effect: Effect::Reads,
            required: &[],
            properties: json!({
                "point": string("A turn, a step or a point"),
                "to": string("A second point"),
                "path": path,
                "offset": offset,
            }),
        },
        Definition {
            name: "read_file",
            description: "Read a file, or list a folder, as it was at a point",
            effect: Effect::Reads,
            required: &["point", "path"],
            properties: json!({"point": string("A point"), "path": path, "offset": offset}),
        },
        Definition {
            name: "blame",
            description: "Say which turn, or the user, wrote each line of a file",
            effect: Effect::Reads,
            required: &["path"],
            properties: json!({"path": path, "offset": offset}),
        },
        Definition {
            name: "save_checkpoint",
            description: "Take a checkpoint now, such as before a refactoring or after the tests \
                pass",
            effect: Effect::Adds,
            required: &[],
            properties: json!({"label": string("A name to come back to it by")}),
        },
        Definition {
            name: "label",
            description: "Give an earlier point a label",
            effect: Effect::Adds,
            required: &["point", "label"],
            properties: json!({"point": string("A point"), "label": string("The label")}),
        },
        plan_go_back(),
        Definition {
            name: "go_back",
            description: "Carry out a plan of plan_go_back. This changes and deletes files; redo \
                takes it back",
            effect: Effect::Destroys,
            required: &["token"],
            properties: json!({"token": string("The plan's token")}),
        },
    ];
    definitions.into_iter().map(Definition::into_tool).collect()
}

fn plan_go_back() -> Definition {
    Definition {
        name: "plan_go_back",
        description: "Plan to take changes back; nothing changes yet. undo and revert take back \
            only the agent's changes; restore returns to a point exactly, taking the user's edits \
            too; rewind goes back to just before a turn's prompt; redo takes back the last of those",
        effect: Effect::Reads,
        required: &["action"],
        properties: json!({
            "action": {"type": "string", "enum": ["undo", "revert", "restore", "redo", "rewind"]},
            "point": string(
                "For revert, a turn, a step or a range such as 3..5; for restore, any point, such \
                as at:15:10; for rewind, a turn"
            ),
            "count": {"type": "integer", "minimum": 1, "description": "For undo, how many turns"},
            "paths": {
                "type": "array",
                "items": {"type": "string"},
                "description": "For revert and restore, only these",
            },
            "on_conflict": {"type": "string", "enum": ["keep", "revert", "markers"]},
            "diff": {"type": "boolean", "description": "Also give the lines that would change"},
            "mode": {
                "type": "string",
                "enum": ["both", "code", "conversation"],
                "description": "For rewind, what goes back. A conversation is forked into a new \
                    session, which the user must resume",
            },
        }),
    }
}

impl Definition {
    fn into_tool(mut self) -> Tool {
        self.properties["session"] = string("Another session than the current one");
        let mut schema = Map::new();
        schema.insert("type".to_owned(), json!("object"));
        schema.insert("properties".to_owned(), self.properties);
        schema.insert("required".to_owned(), json!(self.required));
        let annotations = match self.effect {
            Effect::Reads => ToolAnnotations::new().read_only(true),
            Effect::Adds => ToolAnnotations::new().read_only(false).destructive(false),
            Effect::Destroys => ToolAnnotations::new().read_only(false).destructive(true),
        };
        Tool::new(self.name, self.description, schema)
            .with_annotations(annotations.open_world(false))
    }
}
