#!/bin/sh
# Passes a hook's event to backturn. The argument is the id of the agent's process.

# All three agents set CLAUDE_PLUGIN_ROOT, and the other two a variable of their own.
if [ -n "${COPILOT_PLUGIN_ROOT:-}" ]; then
    agent=copilot
elif [ -n "${PLUGIN_ROOT:-}" ]; then
    agent=codex
else
    agent=claude
fi

# Git Bash numbers its processes apart from Windows.
if [ "${OS:-}" = Windows_NT ]; then set --; else set -- --pid "$1"; fi

# If the name on the PATH is a launcher, as npm's is, backturn keeps a copy of itself for hooks.
for data in "$HOME/AppData/Local" "$HOME/Library/Application Support" "$HOME/.local/share"; do
    [ ! -d "$data/backturn" ] || break
done
copy=${BACKTURN_HOME:-${XDG_DATA_HOME:-$data}/backturn}/bin/backturn

if ! command -v backturn >/dev/null; then
    case $(cat) in
    *'"UserPromptSubmit"'*)
        echo '{"systemMessage": "backturn: nothing is protected, since the program backturn is not on the PATH. Its README says how to install it."}'
        ;;
    esac
elif [ -x "$copy" ]; then
    exec "$copy" hook "$agent" --plugin "$@" 2>/dev/null
else
    exec backturn hook "$agent" --plugin "$@" 2>/dev/null
fi
