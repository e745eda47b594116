// The shapes of the server's answers.

/**
 * @typedef {import("preact").ComponentChildren} Children
 *
 * @typedef {object} Path
 * @property {string} path
 * @property {number[]} [path_bytes] The path itself, if it is not UTF-8.
 *
 * @typedef {object} ChangeFields
 * @property {string} change
 * @property {string} by
 * @property {{ by: string }[]} [also_by]
 * @property {?number} added
 * @property {?number} removed
 * @property {?string} [old] The id of the content before.
 * @property {?string} [new] The id of the content afterwards.
 * @property {string} [old_path]
 * @property {string} [old_mode]
 * @property {string} [mode]
 * @property {boolean} [folder]
 * @property {boolean} [outside]
 * @property {boolean} [excluded]
 * @typedef {Path & ChangeFields} Change
 *
 * @typedef {{ path: string, message: string, reason?: string }} Remark
 * @typedef {{ size: string, lost: Remark[], git: string[], remarks: string[], files: Change[] }} Diff
 *
 * @typedef {[oldStart: number, oldEnd: number, newStart: number, newEnd: number]} Hunk Lines from 0.
 * @typedef {[text: string, classes: string][]} Pieces One line of a file.
 * @typedef {{ path: string, old?: ?string, new?: ?string, forks?: string[] }} Versions
 *
 * @typedef {object} Comparison
 * @property {"text" | "binary" | "huge"} kind
 * @property {(?number)[]} sizes
 * @property {boolean} [generated]
 * @property {Hunk[]} [hunks]
 * @property {number} [old_line_count]
 * @property {(?string)[]} [images]
 *
 * @typedef {object} Row An entry of the timeline, in short.
 * @property {string} key
 * @property {string} kind
 * @property {string} title
 * @property {number} time
 * @property {string} [name] The number of a turn, with its session if that is another.
 * @property {string} [session]
 * @property {string[]} [labels]
 * @property {string[]} [states]
 *
 * @typedef {object} EntryFields
 * @property {string} [prompt]
 * @property {string[]} interjections
 * @property {?string} reply
 * @property {?string} failure
 * @property {?number} turn
 * @property {{ step: number, tool: string, command: ?string, paths: string[] }[]} steps
 * @property {?Diff} diff
 * @typedef {Row & EntryFields} Entry
 *
 * @typedef {object} Session
 * @property {string} session
 * @property {string} short_id
 * @property {string} title
 * @property {string} started
 * @property {?string} agent
 * @property {number} turns
 * @property {boolean} live
 * @property {?{ session: string, link: string, turns: number }} parent
 *
 * @typedef {number | { last: number, fold: string }} Line The index of a row, or several ways back in one.
 * @typedef {{ workspace: string, revision: number, session?: string, sessions: Session[], rows: Row[], lines: Line[] }} Outline
 *
 * @typedef {object} Request What the user asks to take back.
 * @property {string} action
 * @property {string} [point]
 * @property {Path} [file]
 * @property {Versions & { index: number }} [hunk]
 * @property {string} [fork]
 * @property {string} [mode]
 * @property {string} [instructions]
 * @property {string} [on_conflict]
 * @property {boolean} [unclear]
 * @property {boolean} [git]
 * @property {string} [session]
 * @property {string[]} [turns]
 *
 * @typedef {{ file: number, first_line: ?number, is_conflict: boolean, may_be_users: boolean, goes_back: ?boolean }} Pick
 *
 * @typedef {object} Plan
 * @property {?string} token
 * @property {string} summary
 * @property {string} session
 * @property {string[]} turns
 * @property {Change[]} files
 * @property {?Pick[]} picks
 * @property {boolean} [has_hunk]
 * @property {string[]} conflicts
 * @property {boolean} can_write_both
 * @property {?string} refusal
 * @property {?string} conversation
 * @property {?string} summary_notice
 * @property {{ message: string, consent: string }[]} objections
 * @property {?{ included: boolean, changes: { message: string }[] }} git
 * @property {Remark[]} lost
 * @property {Remark[]} skipped
 * @property {Path[]} kept_in_files
 * @property {Path[]} unclear
 * @property {Path[]} left
 * @property {Path[]} regenerable
 * @property {string[]} warnings
 *
 * @typedef {object} Outcome
 * @property {string} verdict
 * @property {?string} session
 * @property {?string} short_session
 * @property {?string} resume
 * @property {?string} prompt
 * @property {?string} summarized
 */

export {};
